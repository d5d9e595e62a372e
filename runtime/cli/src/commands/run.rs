use std::sync::Arc;

use futures_util::StreamExt;
use lemon_omp_client::Client;
use lemon_omp_protocol::api::params::{Get, Start};
use lemon_omp_protocol::api::{Code, Result, Snapshot};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_tokio::Signals;

use super::start::StartArgs;
use crate::turn::FollowedTurn;
use crate::{CommandContext, CommandResult, ExitStatus};

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    start: StartArgs,
    /// Leave the session open when the turn has ended
    #[arg(long)]
    keep: bool,
}

impl RunArgs {
    /// The first signal cancels the turn and closes the session. A second one leaves at once.
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let context = &self.start.options.sandbox.applied_to(context)?;
        let params = self.start.params(context).await?;
        let (client, mut events) = context.connect_with_events().await?;
        let mut signals = Signals::new([SIGINT, SIGTERM])?;

        let mut starting = std::pin::pin!(start(&client, params));
        let mut is_interrupted = false;
        // A session cannot be closed before its id is known, so even after Ctrl-C the start is seen through.
        let started = loop {
            tokio::select! {
                started = &mut starting => break started?,
                _ = signals.next() => {
                    if is_interrupted {
                        return Ok(ExitStatus::OutcomeUnknown);
                    }
                    is_interrupted = true;
                    context.screen.note("cancelling once omp has started");
                }
            }
        };

        let mut turn = FollowedTurn::new(context.screen, &client, started);
        let mut settled = None;
        if !is_interrupted {
            tokio::select! {
                followed = turn.follow(&mut events) => settled = Some(followed?),
                _ = signals.next() => {}
            }
        }
        let session = match settled {
            Some(session) if self.keep || session.is_parked_on_question() => session,
            settled => tokio::select! {
                closed = close(&mut turn, settled) => closed?,
                _ = signals.next() => return Ok(ExitStatus::OutcomeUnknown),
            },
        };
        turn.report(session).await
    }
}

async fn start(client: &Client, params: Start) -> Result<Arc<Snapshot>> {
    let error = match client.call(params).await {
        Ok(started) => return Ok(started.session),
        Err(error) => error,
    };
    match &error.details.id {
        // Follow it all the same: nobody else would close it.
        Some(id) if error.code() == Some(Code::OutcomeUnknown) => {
            Ok(client.call(Get { id: id.clone().into() }).await?.session)
        }
        _ => Err(error),
    }
}

/// `settled` is the session as its turn left it, or `None` if a signal came first.
async fn close(turn: &mut FollowedTurn<'_>, settled: Option<Arc<Snapshot>>) -> Result<Arc<Snapshot>> {
    if settled.is_none() {
        turn.cancel().await;
    }
    match (turn.close().await, settled) {
        // A daemon that is shutting down has ended the session, and may already be gone.
        (Err(_), Some(last)) if last.status.has_ended() => Ok(last),
        (closed, _) => closed,
    }
}
