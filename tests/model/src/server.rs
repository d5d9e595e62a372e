//! Answers each request with its step, in the format that it came in.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::formats::{Answer, Events};
use crate::{Fails, Format, ModelRequest, Outage, Shared, Step, step};

const OUTPUT_TOKENS: u64 = 100;

pub async fn serve(listener: std::net::TcpListener, shared: Arc<Shared>) -> std::io::Result<()> {
    let mut routes = axum::Router::new().route("/v1/oauth/token", post(refresh));
    for format in Format::ALL {
        routes =
            routes.route(format.path(), post(move |shared, headers, body| complete(format, shared, headers, body)));
    }
    let routes = routes.layer(DefaultBodyLimit::disable()).with_state(shared);
    axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
}

/// Takes `refresh-N` once, and gives the tokens that end in the next number. The first is `refresh-0`.
async fn refresh(State(shared): State<Arc<Shared>>, token: String) -> Response {
    shared.journal.send_modify(|journal| journal.refreshes += 1);
    let number = shared.journal.borrow().refreshes;
    if token != format!("refresh-{}", number - 1) {
        return (StatusCode::BAD_REQUEST, "invalid_grant").into_response();
    }
    json!({"access": format!("access-token-{number}"), "refresh": format!("refresh-{number}")})
        .to_string()
        .into_response()
}

fn read(format: Format, headers: &HeaderMap, body: &[u8]) -> ModelRequest {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let key = headers.get("authorization").or(headers.get("x-api-key"));
    ModelRequest {
        format,
        failed: false,
        was_cut: false,
        model: request["model"].as_str().unwrap_or_default().to_owned(),
        messages: format.messages(&request),
        authorization: key.and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned(),
        body: request,
    }
}

fn refuse(Outage { status, message, retry_after }: Outage) -> Response {
    let status = StatusCode::from_u16(status).expect("an HTTP status");
    let retry_after = retry_after.map(|wait| [("retry-after", wait.as_secs().to_string())]);
    let body = json!({"error": {"message": message}}).to_string();
    (status, [("content-type", "application/json")], retry_after, body).into_response()
}

async fn complete(format: Format, State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Bytes) -> Response {
    let mut call = read(format, &headers, &body);
    for (prompt, script) in &shared.journal.borrow().assigned {
        call.messages.iter_mut().filter(|(_, text)| text.contains(prompt)).for_each(|(_, text)| text.push_str(script));
    }
    let outage = shared.journal.borrow().outage.clone();
    if let Some(outage) = outage {
        shared.journal.send_modify(|journal| journal.calls.push(ModelRequest { failed: true, ..call }));
        return refuse(outage);
    }
    let step = step::choose(&call.messages, &shared.fallback);
    let earlier = |fits: fn(&ModelRequest) -> bool| {
        shared.journal.borrow().calls.iter().filter(|call| call.format == format && fits(call)).count()
    };
    call.failed = match &step.fails {
        None => step.status.is_some(),
        Some(Fails::OnModel(failing)) => *failing == call.model,
        Some(Fails::Times(most)) => earlier(|call| call.failed) < *most,
    };
    call.was_cut = !call.failed && step.cuts.is_some_and(|most| earlier(|call| call.was_cut) < most);
    let ModelRequest { failed, was_cut, .. } = call;
    let model = call.model.clone();
    shared.journal.send_modify(|journal| journal.calls.push(call));
    if failed {
        return fail(step);
    }

    let number = shared.journal.borrow().calls.len();
    let Events { opening, closing } = format.events(&answer(&step, model, number));
    let gated = async move {
        if let Some(gate) = step.gate {
            shared.journal.send_modify(|journal| _ = journal.reached.insert(gate.clone()));
            let _ = shared.journal.subscribe().wait_for(|journal| journal.opened.contains(&gate)).await;
        }
        if was_cut { String::new() } else { closing.concat() }
    };
    let body = stream::iter(opening).chain(stream::once(gated)).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(body)).into_response()
}

fn fail(step: Step) -> Response {
    let Some(status) = step.status else {
        let error = json!({"error": {"message": "scripted: the server is overloaded", "code": 503}});
        return ([("content-type", "text/event-stream")], format!("data: {error}\n\n")).into_response();
    };
    let message = step.message.unwrap_or_else(|| format!("scripted failure {status}"));
    let body = json!({"error": {"message": message}}).to_string();
    let status = StatusCode::from_u16(status).expect("an HTTP status");
    (status, [("content-type", "application/json"), ("retry-after-ms", "1")], body).into_response()
}

fn answer(step: &Step, model: String, number: usize) -> Answer {
    let fragments = |text: &str| {
        let letters: Vec<_> = text.chars().collect();
        letters.chunks(step.fragment_bytes.unwrap_or(usize::MAX)).map(String::from_iter).collect::<Vec<_>>()
    };
    let words = (0..step.words.unwrap_or(0)).map(|word| format!("w{word} "));
    let input = step.input_tokens.unwrap_or(crate::TOKENS_PER_CALL - OUTPUT_TOKENS);
    Answer {
        model,
        number,
        thinking: step.thinking.iter().flat_map(|text| fragments(text)).collect(),
        text: step.text.iter().cloned().chain(words).collect(),
        tools: step.tools.iter().map(|(name, arguments)| (name.clone(), fragments(&arguments.to_string()))).collect(),
        finish: step.finish.clone(),
        tokens: (!step.omits_usage).then_some((input, OUTPUT_TOKENS)),
        cached_tokens: step.cached_tokens.unwrap_or(0),
    }
}
