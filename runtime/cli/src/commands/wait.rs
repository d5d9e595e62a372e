use std::sync::Arc;
use std::time::Duration;

use lemon_omp_client::{Client, EventReceiver};
use lemon_omp_present::{question, task};
use lemon_omp_protocol::api::results::{WaitEnd, Waited, WatchedTasks};
use lemon_omp_protocol::api::{Result, SessionId, SessionRef, Snapshot, Task, WaitMode, params};
use serde::Serialize;

use crate::progress::{self, LiveRows};
use crate::table::{table, width_of};
use crate::{CommandContext, CommandResult, ExitStatus, format, review};

#[derive(clap::Args)]
pub struct WaitArgs {
    /// Tasks' names, session ids, or unique prefixes
    #[arg(required = true, value_name = "ID")]
    ids: Vec<SessionRef>,
    /// Return when the first is done
    #[arg(long)]
    any: bool,
    /// Give up after this long, such as 30s or 5m; the turns go on
    #[arg(long, value_name = "TIME", value_parser = lemon_omp_settings::value::wait_time)]
    timeout: Option<Duration>,
}

impl WaitArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let (client, mut events) = context.connect_with_events().await?;
        let now = client.call(params::Wait { ids: self.ids, mode: None, timeout_ms: Some(0) }).await?;
        let mode = self.any.then_some(WaitMode::Any);
        // Asked first, so that a wait for plain sessions needs nothing more of a daemon that has stopped.
        let may_be_task = |session: &&Arc<Snapshot>| session.worktree.is_some() || session.launched_at.is_none();
        let mut candidates: Vec<_> =
            now.sessions.iter().filter(may_be_task).map(|session| session.id.clone()).collect();
        let first_look = look_at(&client, &candidates).await?.filter(|watched| watched.unreachable.is_empty());
        if let Some(watched) = &first_look {
            candidates = watched.tasks.iter().map(|task| task.id.clone()).collect();
        }
        let waited = with_progress(context, &client, &mut events, now.sessions, mode, self.timeout).await?;
        let last_look = look_at(&client, &candidates).await?;
        // Where the host was silent from the start, the session's own last state has to do.
        if let Some(watched) = last_look.as_ref().filter(|_| first_look.is_some()) {
            watched.require_all_hosts()?;
        }
        let tasks = last_look.map(|watched| watched.tasks).unwrap_or_default();
        let outcome = Outcome { waited, tasks };
        context.screen.verdict(outcome.exit(), &outcome, Outcome::describe)
    }
}

async fn look_at(client: &Client, ids: &[SessionId]) -> Result<Option<WatchedTasks>> {
    if ids.is_empty() {
        return Ok(None);
    }
    let ids = ids.iter().cloned().map(SessionRef::from).collect();
    Ok(Some(client.call(params::WatchTasks { ids, seen: None }).await?))
}

/// A task is judged by its own state: its last turn may have completed, and its check failed.
#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    waited: Waited,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<Task>,
}

impl Outcome {
    fn without_tasks(&self) -> Waited {
        let mut waited = self.waited.clone();
        waited.sessions.retain(|session| !self.tasks.iter().any(|task| task.id == session.id));
        waited
    }

    fn exit(&self) -> ExitStatus {
        self.tasks.iter().map(ExitStatus::of_task).fold(exit(&self.without_tasks()), ExitStatus::max)
    }

    fn describe(&self) -> String {
        let mut parts = Vec::new();
        if !self.tasks.is_empty() {
            parts.push(review::table(&self.tasks, width_of(std::io::stdout())));
        }
        if let [task] = &self.tasks[..] {
            parts.extend(task::next_step(task));
        }
        let is_task = |session: &&Arc<Snapshot>| self.tasks.iter().any(|task| task.id == session.id);
        parts.extend(self.waited.sessions.iter().filter(is_task).filter_map(|session| question::parked(session)));
        parts.push(describe(&self.without_tasks()));
        parts.join("\n").trim_end().to_owned()
    }
}

pub async fn with_progress(
    context: &CommandContext,
    client: &Client,
    events: &mut EventReceiver,
    sessions: Vec<Arc<Snapshot>>,
    mode: Option<WaitMode>,
    timeout: Option<Duration>,
) -> Result<Waited> {
    let ids = sessions.iter().map(|session| session.id.clone().into()).collect();
    let timeout_ms = timeout.map(|timeout| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX));
    let mut rows = LiveRows::new(context.screen, client.clone(), sessions, None);
    rows.during(events, client.call(params::Wait { ids, mode, timeout_ms })).await
}

pub fn exit(waited: &Waited) -> ExitStatus {
    match waited.reason {
        WaitEnd::Timeout => ExitStatus::TimedOut,
        WaitEnd::Settled | WaitEnd::Asking => {
            waited.sessions.iter().map(|session| ExitStatus::after(session)).max().unwrap_or(ExitStatus::Done)
        }
    }
}

pub fn describe(waited: &Waited) -> String {
    let mut lines = match &waited.sessions[..] {
        [] => Vec::new(),
        [session] => describe_one(session),
        sessions => describe_many(sessions),
    };
    lines.extend(waited.sessions.iter().filter_map(|session| question::parked(session)));
    if waited.reason == WaitEnd::Timeout {
        lines.push(format::paint(format::WARN, "the wait timed out; the work goes on"));
    }
    lines.join("\n")
}

fn describe_one(session: &Snapshot) -> Vec<String> {
    let mut lines = vec![format::headline(session)];
    lines.extend(format::caveats(session));
    for text in [&session.activity, &session.error, &session.result].into_iter().flatten() {
        lines.push(text.trim_end().to_owned());
    }
    lines
}

fn describe_many(sessions: &[Arc<Snapshot>]) -> Vec<String> {
    let rows = sessions.iter().map(|session| progress::row(session)).chain(progress::total_row(sessions));
    let mut lines = vec![table(&["ID", "STATUS", "TIME", "TOKENS", "COST", "LATEST"], rows)];
    for session in sessions {
        for caveat in format::caveats(session) {
            lines.push(format!("{}: {caveat}", session.id));
        }
    }
    lines
}
