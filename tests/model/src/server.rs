//! Chat completions, streamed as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{Fails, ModelRequest, Outage, Shared, step};

const OUTPUT_TOKENS: u64 = 100;

pub async fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let routes = axum::Router::new().route("/v1/chat/completions", post(complete)).layer(DefaultBodyLimit::disable());
    axum::serve(tokio::net::TcpListener::from_std(listener)?, routes.with_state(shared)).await
}

fn read(headers: &HeaderMap, body: &[u8]) -> ModelRequest {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let text = |content: &Value| match content {
        Value::Array(parts) => parts.iter().map(|part| string(&part["text"])).collect(),
        whole => string(whole),
    };
    let messages = request["messages"].as_array().into_iter().flatten();
    ModelRequest {
        failed: false,
        model: string(&request["model"]),
        messages: messages.map(|message| (string(&message["role"]), text(&message["content"]))).collect(),
        authorization: headers
            .get("authorization")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned(),
        body: request,
    }
}

fn refuse(Outage { status, message, retry_after }: Outage) -> Response {
    let status = StatusCode::from_u16(status).expect("an HTTP status");
    let retry_after = retry_after.map(|wait| [("retry-after", wait.as_secs().to_string())]);
    let body = json!({"error": {"message": message}}).to_string();
    (status, [("content-type", "application/json")], retry_after, body).into_response()
}

async fn complete(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Bytes) -> Response {
    let mut call = read(&headers, &body);
    for (prompt, script) in &shared.journal.borrow().assigned {
        call.messages.iter_mut().filter(|(_, text)| text.contains(prompt)).for_each(|(_, text)| text.push_str(script));
    }
    let outage = shared.journal.borrow().outage.clone();
    if let Some(outage) = outage {
        shared.journal.send_modify(|journal| journal.calls.push(ModelRequest { failed: true, ..call }));
        return refuse(outage);
    }
    let (step, model) = (step::choose(&call.messages, &shared.fallback), call.model.clone());
    call.failed = match &step.fails {
        None => step.status.is_some(),
        Some(Fails::OnModel(failing)) => *failing == model,
        Some(Fails::Times(most)) => shared.journal.borrow().calls.iter().filter(|call| call.failed).count() < *most,
    };
    let fails = call.failed;
    shared.journal.send_modify(|journal| journal.calls.push(call));
    let number = shared.journal.borrow().calls.len();
    if fails && step.status.is_none() {
        let error = json!({"error": {"message": "scripted: the server is overloaded", "code": 503}});
        return ([("content-type", "text/event-stream")], format!("data: {error}\n\n")).into_response();
    }
    if let Some(status) = step.status.filter(|_| fails).and_then(|status| StatusCode::from_u16(status).ok()) {
        let message = step.message.unwrap_or_else(|| format!("scripted failure {}", status.as_u16()));
        let body = json!({"error": {"message": message}}).to_string();
        return (status, [("content-type", "application/json"), ("retry-after-ms", "1")], body).into_response();
    }
    let input = step.input_tokens.unwrap_or(crate::TOKENS_PER_CALL - OUTPUT_TOKENS);
    let event = |delta: Value, finish: Option<&str>| {
        let usage = finish
            .map(|_| json!({"prompt_tokens": input, "completion_tokens": OUTPUT_TOKENS, "total_tokens": input + OUTPUT_TOKENS}));
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
        format!(
            "data: {}\n\n",
            json!({"id": "scripted", "object": "chat.completion.chunk", "model": model, "choices": [choice], "usage": usage})
        )
    };
    let words = (0..step.words.unwrap_or(0)).map(|word| format!("w{word} "));
    let fragments = |text: &str| {
        let letters: Vec<_> = text.chars().collect();
        letters.chunks(step.fragment_bytes.unwrap_or(usize::MAX)).map(String::from_iter).collect::<Vec<_>>()
    };
    let opening: Vec<_> = [json!({"role": "assistant"})]
        .into_iter()
        .chain(step.thinking.iter().flat_map(|text| fragments(text)).map(|text| json!({"reasoning_content": text})))
        .chain(step.text.into_iter().chain(words).map(|text| json!({"content": text})))
        .map(|delta| event(delta, None))
        .collect();
    let calls = step.tools.iter().enumerate().flat_map(|(index, (name, arguments))| {
        let delta = move |(at, part)| match at {
            0 => json!({"index": index, "id": format!("call_{number}_{index}"), "type": "function", "function": {"name": name, "arguments": part}}),
            _ => json!({"index": index, "function": {"arguments": part}}),
        };
        fragments(&arguments.to_string()).into_iter().enumerate().map(delta).map(|call| event(json!({"tool_calls": [call]}), None))
    });
    let finish = step.finish.as_deref().unwrap_or(if step.tools.is_empty() { "stop" } else { "tool_calls" });
    let closing: String = calls.chain([event(json!({}), Some(finish)), "data: [DONE]\n\n".to_owned()]).collect();
    let gated = async move {
        if let Some(gate) = step.gate {
            shared.journal.send_modify(|journal| _ = journal.reached.insert(gate.clone()));
            let _ = shared.journal.subscribe().wait_for(|journal| journal.opened.contains(&gate)).await;
        }
        closing
    };
    let body = stream::iter(opening).chain(stream::once(gated)).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(body)).into_response()
}
