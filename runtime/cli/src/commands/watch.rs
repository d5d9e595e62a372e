use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{Class, Event, SessionEvent, SessionRef, Snapshot};

use crate::{Context, Exit, Outcome, format};

#[derive(clap::Args)]
pub struct Watch {
    /// A session id, or a unique prefix
    id: SessionRef,
}

impl Watch {
    pub async fn run(self, context: &Context) -> Outcome {
        let (client, mut events) = context.connect_with_events().await?;
        let mut shown = client.call(Get { id: self.id }).await?.session;
        context.screen.result(&*shown, line)?;
        while shown.status.is_busy() {
            let closed = || Class::ControlPlaneUnavailable.error("the daemon closed the connection");
            let Event::Session(SessionEvent { session: next, .. }) = events.recv().await.ok_or_else(closed)? else {
                continue;
            };
            let is_news =
                (next.status, &next.activity, next.last_turn) != (shown.status, &shown.activity, shown.last_turn);
            if next.id == shown.id && next.updated_at >= shown.updated_at && is_news {
                context.screen.result(&*next, line)?;
                shown = next;
            }
        }
        Ok(Exit::after(&shown))
    }
}

fn line(session: &Snapshot) -> String {
    let elapsed = format::duration(session.updated_at.saturating_sub(session.started_at));
    let usage = format::dim(format::usage(&session.usage));
    format!("{elapsed:>6}  {}  {usage}  {}", format::state(session), format::news(session).line(200))
}
