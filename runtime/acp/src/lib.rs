//! An agent of the Agent Client Protocol on stdio, for editors.

mod agent;
mod editor;
mod output;
mod thread;
mod translate;

use std::sync::Arc;

use agent::Agent;
use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::{Dispatch, Error, Responder, UntypedMessage};
use editor::{Editor, refusal};
use lemon_omp_protocol::api::params::Open;
use lemon_omp_protocol::api::{Class, Result};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use lemon_omp_client::Target;
use lemon_omp_protocol::api::failure;
use lemon_omp_settings::StateDir;
use lemon_omp_settings::options::{SessionOptions, absolute_folder};

#[derive(clap::Args)]
pub struct Acp {
    #[command(flatten)]
    options: SessionOptions,
}

impl Acp {
    pub async fn run(self, state_dir: &StateDir) -> Result<()> {
        let SessionOptions { cwd, model, thinking, approval_mode, isolate, base, fallback_model, budget } =
            self.options;
        let cwd = absolute_folder(&cwd)?;
        let isolate = Some(isolate || base.is_some());
        let budget = Some((&budget).into());
        let template =
            Open { cwd, omp_session_id: None, model, thinking, approval_mode, isolate, base, budget, fallback_model };
        let target = Target::find(state_dir)?;
        let (written, (inbox, mut messages)) = (output::Progress::default(), mpsc::unbounded_channel());
        let (transport, flushed) = output::stdio(written.clone());
        let mut known = None;
        let served = agent_client_protocol::Agent
            .v1()
            .on_receive_dispatch(
                async move |message: Dispatch<UntypedMessage, UntypedMessage, _>, _| match message.into_raw() {
                    Dispatch::Response(result, router) => router.route_with_result(result),
                    message => inbox.send(message).map_err(|_| Error::internal_error()),
                },
                agent_client_protocol::on_receive_dispatch!(),
            )
            .connect_with(transport, async |connection| {
                let connection = connection.into_raw();
                let agent =
                    known.insert(Arc::new(Agent::new(target, template, Editor::new(connection.clone(), written))));
                loop {
                    tokio::select! {
                        biased;
                        Some(message) = messages.recv() => take(agent, message),
                        () = connection.incoming_closed() => return Ok(()),
                    }
                }
            })
            .await;
        if let Some(agent) = known {
            agent.close_all().await;
        }
        flushed.await;
        served.map_err(|error| failure(format!("the connection to the editor failed: {error}")))
    }
}

/// Each request runs in a task of its own, so none can hold up a cancel or an answer.
fn take(agent: &Arc<Agent>, message: Dispatch) {
    let session = |message: &UntypedMessage| {
        acp::SessionId::from(message.params["sessionId"].as_str().unwrap_or_default().to_owned())
    };
    match message {
        Dispatch::Notification(message) if message.method == "session/cancel" => {
            agent.set_cancelled(&session(&message), true)
        }
        Dispatch::Request(request, responder) => {
            if request.method == "session/prompt" {
                agent.set_cancelled(&session(&request), false);
            }
            tokio::spawn(respond(agent.clone(), request, responder));
        }
        _ => {}
    }
}

async fn respond(agent: Arc<Agent>, request: UntypedMessage, responder: Responder) {
    let answered = answer(&agent, request).await;
    let opened = answered.as_ref().ok().and_then(|(_, opened)| opened.clone());
    let _ = responder.respond_with_result(answered.map(|(response, _)| response).map_err(refusal));
    opened.inspect(|id| agent.relay(id));
}

/// Also returns the session that it has opened.
async fn answer(
    agent: &Agent,
    UntypedMessage { method, params }: UntypedMessage,
) -> Result<(Value, Option<acp::SessionId>)> {
    fn read<T: DeserializeOwned>(params: Value) -> Result<T> {
        serde_json::from_value(params).map_err(|error| Class::InvalidParams.error(error))
    }
    let response = match &*method {
        "initialize" => json!(agent.initialize(&read(params)?)),
        "session/new" => {
            let request: acp::NewSessionRequest = read(params)?;
            let opened = agent.open(&request.cwd, None, !request.mcp_servers.is_empty()).await?;
            return Ok((json!(opened), Some(opened.session_id)));
        }
        "session/load" => {
            let request: acp::LoadSessionRequest = read(params)?;
            let opened = agent.open(&request.cwd, Some(request.session_id), !request.mcp_servers.is_empty()).await?;
            let loaded = acp::LoadSessionResponse::new().modes(opened.modes).config_options(opened.config_options);
            return Ok((json!(loaded), Some(opened.session_id)));
        }
        "session/list" => json!(agent.list(read(params)?).await?),
        "session/prompt" => json!(agent.prompt(read(params)?).await?),
        "session/close" => {
            agent.close(&read::<acp::CloseSessionRequest>(params)?.session_id).await.map(|()| json!({}))?
        }
        "session/set_mode" => {
            let request: acp::SetSessionModeRequest = read(params)?;
            agent.configure(&request.session_id, translate::MODE, &request.mode_id.0).await.map(|_| json!({}))?
        }
        "session/set_config_option" => {
            let value = params["value"].as_str().unwrap_or_default().to_owned();
            let request: acp::SetSessionConfigOptionRequest = read(params)?;
            json!(acp::SetSessionConfigOptionResponse::new(
                agent.configure(&request.session_id, &request.config_id.0, &value).await?
            ))
        }
        _ => json!(agent.handle(&method, params).await?),
    };
    Ok((response, None))
}
