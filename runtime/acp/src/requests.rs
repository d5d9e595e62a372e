//! From a message of the editor's to the agent's method for it.

use std::sync::Arc;

use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::{Dispatch, Responder, UntypedMessage};
use lemon_omp_client::stderr;
use lemon_omp_protocol::api::{Class, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::Agent;
use crate::translate;

struct Answered {
    response: Value,
    /// The session that the request has opened.
    opened: Option<acp::SessionId>,
}

/// Each request runs in a task of its own, so none can hold up a cancel or an answer.
pub fn dispatch(agent: &Arc<Agent>, message: Dispatch) {
    match message {
        Dispatch::Notification(message) if message.method == "session/cancel" => {
            agent.threads.set_cancelled(&session_id(&message), true);
        }
        Dispatch::Request(request, responder) => {
            if request.method == "session/prompt" {
                agent.threads.set_cancelled(&session_id(&request), false);
            }
            tokio::spawn(respond(agent.clone(), request, responder));
        }
        _ => {}
    }
}

fn session_id(message: &UntypedMessage) -> acp::SessionId {
    message.params["sessionId"].as_str().unwrap_or_default().to_owned().into()
}

async fn respond(agent: Arc<Agent>, request: UntypedMessage, responder: Responder) {
    match answer(&agent, &request.method, request.params).await {
        Ok(Answered { response, opened }) => {
            send(responder, Ok(response));
            // Only now, because an editor cannot place the updates of a session whose id it has not had.
            if let Some(id) = opened {
                agent.threads.relay_updates(&id);
            }
        }
        Err(error) => send(responder, Err(error)),
    }
}

fn send(responder: Responder, result: Result<Value>) {
    if let Err(error) = responder.respond_with_result(result.map_err(translate::error)) {
        stderr::log(format!("cannot answer the editor: {error}"));
    }
}

fn read<T: DeserializeOwned>(params: Value) -> Result<T> {
    serde_json::from_value(params).map_err(|error| Class::InvalidParams.error(error))
}

async fn answer(agent: &Agent, method: &str, params: Value) -> Result<Answered> {
    let mut opened = None;
    let response = match method {
        "initialize" => json!(agent.initialize(&read(params)?)),
        "session/new" => {
            let request: acp::NewSessionRequest = read(params)?;
            let session = agent.open(&request.cwd, None, !request.mcp_servers.is_empty()).await?;
            opened = Some(session.session_id.clone());
            json!(session)
        }
        "session/load" => {
            let request: acp::LoadSessionRequest = read(params)?;
            let session = agent.open(&request.cwd, Some(request.session_id), !request.mcp_servers.is_empty()).await?;
            opened = Some(session.session_id);
            json!(acp::LoadSessionResponse::new().modes(session.modes).config_options(session.config_options))
        }
        "session/list" => json!(agent.list(read(params)?).await?),
        "session/prompt" => json!(agent.prompt(read(params)?).await?),
        "session/close" => {
            let request: acp::CloseSessionRequest = read(params)?;
            agent.close(&request.session_id).await?;
            json!({})
        }
        "session/set_mode" => {
            let request: acp::SetSessionModeRequest = read(params)?;
            agent.configure(&request.session_id, translate::MODE, &request.mode_id.0).await?;
            json!({})
        }
        "session/set_config_option" => {
            let value = params["value"].as_str().unwrap_or_default().to_owned();
            let request: acp::SetSessionConfigOptionRequest = read(params)?;
            let options = agent.configure(&request.session_id, &request.config_id.0, &value).await?;
            json!(acp::SetSessionConfigOptionResponse::new(options))
        }
        _ => json!(agent.call_script_method(method, params).await?),
    };
    Ok(Answered { response, opened })
}
