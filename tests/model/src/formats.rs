//! The three ways in which providers word a request and stream an answer.

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    ChatCompletions,
    Responses,
    Anthropic,
}

/// What to stream, in deltas.
pub struct Answer {
    pub model: String,
    /// Of the call, among all that the model has got.
    pub number: usize,
    /// Only Chat Completions has it.
    pub thinking: Vec<String>,
    pub text: Vec<String>,
    pub tools: Vec<(String, Vec<String>)>,
    pub finish: Option<String>,
    /// Input and output.
    pub tokens: Option<(u64, u64)>,
    pub cached_tokens: u64,
}

/// Server-sent events: those up to the end of the text, and the rest.
pub struct Events {
    pub opening: Vec<String>,
    pub closing: Vec<String>,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::ChatCompletions, Self::Responses, Self::Anthropic];

    /// As omp's `models.yml` calls it.
    pub fn api(self) -> &'static str {
        match self {
            Self::ChatCompletions => "openai-completions",
            Self::Responses => "openai-responses",
            Self::Anthropic => "anthropic-messages",
        }
    }

    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::ChatCompletions => "/v1/chat/completions",
            Self::Responses => "/v1/responses",
            Self::Anthropic => "/v1/messages",
        }
    }

    /// Role and text.
    pub(crate) fn messages(self, request: &Value) -> Vec<(String, String)> {
        let list = if self == Self::Responses { "input" } else { "messages" };
        let mut messages: Vec<_> = request[list].as_array().into_iter().flatten().map(role_and_text).collect();
        if self == Self::Responses {
            // There an answer's text and each of its tool calls are items of their own.
            messages.dedup_by(|later, earlier| later.0 == "assistant" && earlier.0 == "assistant");
        }
        messages
    }

    pub(crate) fn events(self, answer: &Answer) -> Events {
        match self {
            Self::ChatCompletions => chat_completion(answer),
            Self::Responses => response(answer),
            Self::Anthropic => anthropic_message(answer),
        }
    }
}

fn role_and_text(message: &Value) -> (String, String) {
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let text = match &message["content"] {
        Value::Array(parts) => parts.iter().map(|part| string(&part["text"])).collect(),
        whole => string(whole),
    };
    let role = if message["type"] == "function_call" { "assistant".to_owned() } else { string(&message["role"]) };
    (role, text)
}

fn chat_completion(answer: &Answer) -> Events {
    let Answer { model, number, .. } = answer;
    let cached = json!({"cached_tokens": answer.cached_tokens});
    let event = |delta: Value, finish: Option<&str>| {
        let usage = finish.and(answer.tokens).map(
            |(input, output)| json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output, "prompt_tokens_details": cached}),
        );
        let choices = [json!({"index": 0, "delta": delta, "finish_reason": finish})];
        let chunk = json!({"id": "scripted", "object": "chat.completion.chunk", "model": model, "choices": choices, "usage": usage});
        format!("data: {chunk}\n\n")
    };
    let mut opening = vec![event(json!({"role": "assistant"}), None)];
    opening.extend(answer.thinking.iter().map(|text| event(json!({"reasoning_content": text}), None)));
    opening.extend(answer.text.iter().map(|text| event(json!({"content": text}), None)));

    let mut closing = Vec::new();
    for (index, (name, parts)) in answer.tools.iter().enumerate() {
        for (at, part) in parts.iter().enumerate() {
            let id = format!("call_{number}_{index}");
            let call = match at {
                0 => {
                    json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": part}})
                }
                _ => json!({"index": index, "function": {"arguments": part}}),
            };
            closing.push(event(json!({"tool_calls": [call]}), None));
        }
    }
    let natural_finish = if answer.tools.is_empty() { "stop" } else { "tool_calls" };
    closing.push(event(json!({}), Some(answer.finish.as_deref().unwrap_or(natural_finish))));
    closing.push("data: [DONE]\n\n".to_owned());
    Events { opening, closing }
}

fn named(kind: &str, mut fields: Value) -> String {
    fields["type"] = kind.into();
    format!("event: {kind}\ndata: {fields}\n\n")
}

fn response(answer: &Answer) -> Events {
    let Answer { model, number, .. } = answer;
    let id = format!("resp_{number}");
    let mut opening = vec![named("response.created", json!({"response": {"id": id, "status": "in_progress"}}))];
    let mut closing = Vec::new();
    let mut output = Vec::new();
    if !answer.text.is_empty() {
        let item_id = format!("msg_{number}");
        let item = |content: Value| json!({"type": "message", "id": item_id, "role": "assistant", "content": content});
        let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
        opening.push(named("response.output_item.added", json!({"output_index": 0, "item": item(json!([]))})));
        opening.push(named(
            "response.content_part.added",
            json!({"output_index": 0, "item_id": item_id, "part": part("")}),
        ));
        for delta in &answer.text {
            opening.push(named(
                "response.output_text.delta",
                json!({"output_index": 0, "item_id": item_id, "delta": delta}),
            ));
        }
        let whole = item(json!([part(&answer.text.concat())]));
        closing.push(named("response.output_item.done", json!({"output_index": 0, "item": whole})));
        output.push(whole);
    }
    for (name, parts) in &answer.tools {
        let index = output.len();
        let item_id = format!("fc_{number}_{index}");
        let call_id = format!("call_{number}_{index}");
        let item = |arguments: &str| json!({"type": "function_call", "id": item_id, "call_id": call_id, "name": name, "arguments": arguments});
        closing.push(named("response.output_item.added", json!({"output_index": index, "item": item("")})));
        for delta in parts {
            let fields = json!({"output_index": index, "item_id": item_id, "delta": delta});
            closing.push(named("response.function_call_arguments.delta", fields));
        }
        let whole = item(&parts.concat());
        closing.push(named("response.output_item.done", json!({"output_index": index, "item": whole})));
        output.push(whole);
    }
    let usage = answer
        .tokens
        .map(|(input, output)| json!({"input_tokens": input, "output_tokens": output, "total_tokens": input + output}));
    let whole = json!({"id": id, "model": model, "status": "completed", "output": output, "usage": usage});
    closing.push(named("response.completed", json!({"response": whole})));
    Events { opening, closing }
}

fn anthropic_message(answer: &Answer) -> Events {
    let Answer { model, number, .. } = answer;
    let start =
        |index: usize, block: Value| named("content_block_start", json!({"index": index, "content_block": block}));
    let delta = |index: usize, delta: Value| named("content_block_delta", json!({"index": index, "delta": delta}));
    let stop = |index: usize| named("content_block_stop", json!({"index": index}));

    let usage = answer.tokens.map_or(json!({}), |(input, _)| json!({"input_tokens": input, "output_tokens": 1}));
    let id = format!("msg_{number}");
    let message =
        json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let mut opening = vec![named("message_start", json!({"message": message}))];
    let mut closing = Vec::new();
    let has_text = !answer.text.is_empty();
    if has_text {
        opening.push(start(0, json!({"type": "text", "text": ""})));
        opening.extend(answer.text.iter().map(|text| delta(0, json!({"type": "text_delta", "text": text}))));
        closing.push(stop(0));
    }
    for (index, (name, parts)) in (usize::from(has_text)..).zip(&answer.tools) {
        let id = format!("toolu_{number}_{index}");
        closing.push(start(index, json!({"type": "tool_use", "id": id, "name": name, "input": {}})));
        closing
            .extend(parts.iter().map(|part| delta(index, json!({"type": "input_json_delta", "partial_json": part}))));
        closing.push(stop(index));
    }
    let reason = if answer.tools.is_empty() { "end_turn" } else { "tool_use" };
    let usage = answer.tokens.map_or(json!({}), |(_, output)| json!({"output_tokens": output}));
    closing.push(named("message_delta", json!({"delta": {"stop_reason": reason}, "usage": usage})));
    closing.push(named("message_stop", json!({})));
    Events { opening, closing }
}
