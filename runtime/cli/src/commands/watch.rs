use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{Class, Event, SessionEvent, SessionRef, Snapshot};

use crate::{CommandContext, CommandResult, ExitStatus, format};

#[derive(clap::Args)]
pub struct WatchArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl WatchArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let (client, mut events) = context.connect_with_events().await?;
        let mut shown = client.call(Get { id: self.id }).await?.session;
        context.screen.result(&*shown, line)?;
        while shown.status.is_busy() && !shown.is_parked_on_question() {
            let closed = || Class::ControlPlaneUnavailable.error("the daemon closed the connection");
            let event = events.recv().await.ok_or_else(closed)?;
            let Event::Session(SessionEvent { session: next, .. }) = event else { continue };
            let has_changed =
                next.status != shown.status || next.activity != shown.activity || next.last_turn != shown.last_turn;
            if next.id == shown.id && next.updated_at >= shown.updated_at && has_changed {
                context.screen.result(&*next, line)?;
                shown = next;
            }
        }
        Ok(ExitStatus::after(&shown))
    }
}

fn line(session: &Snapshot) -> String {
    let elapsed = format::run_time(session);
    let usage = format::dim(format::usage(&session.usage));
    format!("{elapsed:>6}  {}  {usage}  {}", format::state(session), format::gist(session).line(200))
}
