//! An agent of the Agent Client Protocol on stdio, for editors.

mod agent;
mod editor;
mod patience;
mod requests;
mod stdio;
mod thread;
mod threads;
mod translate;

use std::sync::Arc;

use agent::Agent;
use agent_client_protocol::{Dispatch, Error, UntypedMessage};
use editor::Editor;
use lemon_omp_client::Target;
use lemon_omp_protocol::api::params::Open;
use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings::StateDir;
use lemon_omp_settings::options::{SessionArgs, absolute_folder};
use stdio::LinesWritten;
use tokio::sync::mpsc;

#[derive(clap::Args)]
pub struct AcpArgs {
    #[command(flatten)]
    options: SessionArgs,
}

impl AcpArgs {
    pub async fn run(self, state_dir: &StateDir) -> Result<()> {
        let template = template(self.options)?;
        let target = Target::find(state_dir)?;
        let written = LinesWritten::default();
        let (inbox, mut messages) = mpsc::unbounded_channel();
        let (transport, until_flushed) = stdio::open(written.clone());
        let mut connected_agent = None;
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
                let editor = Editor::new(connection.clone(), written);
                let agent = Arc::new(Agent::new(target, template, editor));
                connected_agent = Some(agent.clone());
                loop {
                    tokio::select! {
                        biased;
                        Some(message) = messages.recv() => requests::dispatch(&agent, message),
                        () = connection.incoming_closed() => return Ok(()),
                    }
                }
            })
            .await;
        if let Some(agent) = connected_agent {
            agent.threads.close_all().await;
        }
        until_flushed.await;
        served.map_err(|error| failure(format!("the connection to the editor failed: {error}")))
    }
}

/// The options of each new session.
fn template(options: SessionArgs) -> Result<Open> {
    Ok(Open {
        cwd: absolute_folder(&options.cwd)?,
        omp_session_id: None,
        isolate: Some(options.is_isolated()),
        budget: Some(options.budget.to_budget()),
        model: options.model,
        thinking: options.thinking,
        approval_mode: options.approval_mode,
        base: options.base,
        fallback_model: options.fallback_model,
    })
}
