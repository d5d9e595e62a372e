use std::net::SocketAddr;
use std::num::NonZeroU16;

use lemon_omp_client::EventReceiver;
use lemon_omp_protocol::api::params::ForwardPort;
use lemon_omp_protocol::api::{Code, Event, SessionId, SessionRef};

use crate::{CommandContext, CommandResult, ExitStatus};

#[derive(clap::Args)]
pub struct PortArgs {
    /// A task's name, a session id, or a unique prefix
    id: SessionRef,
    /// The port that the worker's server listens on
    port: NonZeroU16,
    /// The port to listen on here [default: any free one]
    #[arg(long, value_name = "PORT")]
    local_port: Option<NonZeroU16>,
}

impl PortArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let (client, mut events) = context.connect_with_events().await?;
        let mut restarted = client.until_restarted();
        let mut request = ForwardPort { id: self.id, port: self.port, local_port: self.local_port };
        let opened = client.call_patiently(request.clone()).await?;
        context.screen.result(&opened, |opened| format!("http://{}/", opened.address))?;
        if !opened.forwarded {
            context.screen.remark("this worker shares the host's loopback, so there is nothing to forward");
            return Ok(ExitStatus::Done);
        }
        context.screen.remark("forwarding, on the daemon's host, until Ctrl-C or the session's end");

        // A daemon that has restarted is asked for the same address.
        request.local_port = opened.address.parse().ok().and_then(|address: SocketAddr| address.port().try_into().ok());
        loop {
            let has_restarted = tokio::select! {
                () = until_ended(&mut events, &opened.id) => false,
                is_back = restarted => is_back,
            };
            if !has_restarted {
                break;
            }
            restarted = client.until_restarted();
            match client.call_patiently(request.clone()).await {
                Ok(_) => {}
                Err(error) if error.code() == Some(Code::SessionNotRunning) => break,
                Err(error) => return Err(error.into()),
            }
        }
        context.screen.remark("the session has ended");
        Ok(ExitStatus::Done)
    }
}

/// The session, or the daemon.
async fn until_ended(events: &mut EventReceiver, id: &SessionId) {
    while let Some(event) = events.recv().await {
        if matches!(event, Event::Session(event) if event.session.id == *id && event.session.status.has_ended()) {
            return;
        }
    }
}
