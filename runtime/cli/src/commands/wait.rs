use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::api::results::{WaitEnd, Waited};
use lemon_omp_protocol::api::{Result, SessionRef, Snapshot, WaitMode, params};

use crate::progress::{self, Progress};
use crate::table::table;
use crate::{Context, Exit, Outcome, format};
use lemon_omp_client::{Client, Events};

#[derive(clap::Args)]
pub struct Wait {
    /// Session ids, or unique prefixes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<SessionRef>,
    /// Return when the first is done
    #[arg(long)]
    any: bool,
    /// Give up after this long, such as 30s or 5m; the turns go on
    #[arg(long, value_name = "TIME", value_parser = lemon_omp_settings::value::patience)]
    timeout: Option<Duration>,
}

impl Wait {
    pub async fn run(self, context: &Context) -> Outcome {
        let (client, mut events) = context.connect_with_events().await?;
        let now = client.call(params::Wait { ids: self.ids, mode: None, timeout_ms: Some(0) }).await?;
        let waited =
            gather(context, &client, &mut events, now.sessions, self.any.then_some(WaitMode::Any), self.timeout)
                .await?;
        context.screen.verdict(exit(&waited), &waited, describe)
    }
}

pub async fn gather(
    context: &Context,
    client: &Client,
    events: &mut Events,
    sessions: Vec<Arc<Snapshot>>,
    mode: Option<WaitMode>,
    timeout: Option<Duration>,
) -> Result<Waited> {
    let ids = sessions.iter().map(|session| session.id.clone().into()).collect();
    let timeout_ms = timeout.map(|timeout| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX));
    Progress::new(context.screen, client.clone(), sessions, None)
        .during(events, client.call(params::Wait { ids, mode, timeout_ms }))
        .await
}

pub fn exit(waited: &Waited) -> Exit {
    match waited.reason {
        WaitEnd::Timeout => Exit::TimedOut,
        WaitEnd::Settled => waited.sessions.iter().map(|session| Exit::after(session)).max().unwrap_or(Exit::Done),
    }
}

pub fn describe(waited: &Waited) -> String {
    let mut lines = match &waited.sessions[..] {
        [session] => {
            let headline = format!("{} {}: {}", session.id, format::state(session), format::usage(&session.usage));
            let text = [&session.activity, &session.error, &session.result]
                .into_iter()
                .flatten()
                .map(|text| text.trim_end().to_owned());
            [headline].into_iter().chain(format::caveats(session)).chain(text).collect()
        }
        sessions => {
            let rows = sessions.iter().map(|session| progress::row(session)).chain(progress::total_row(sessions));
            let caveats = sessions
                .iter()
                .flat_map(|session| format::caveats(session).into_iter().map(|text| format!("{}: {text}", session.id)));
            [table(&["ID", "STATUS", "TIME", "TOKENS", "COST", "LATEST"], rows)]
                .into_iter()
                .chain(caveats)
                .collect::<Vec<_>>()
        }
    };
    if waited.reason == WaitEnd::Timeout {
        lines.push(format::paint(format::WARN, "the wait timed out; the work goes on"));
    }
    lines.join("\n")
}
