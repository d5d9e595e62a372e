use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lemon_omp_client::{Client, EventReceiver, RETRY_PAUSE};
use lemon_omp_protocol::api::params::{Restart, Wait};
use lemon_omp_protocol::api::results::Restarting;
use lemon_omp_protocol::api::{Awaited, Class, Error, Event, Result, SessionId, Snapshot, Status, counted, failure};
use serde::Serialize;
use tokio::sync::mpsc;

use crate::{CommandContext, CommandResult, Screen, format};

/// A session that has no slot by then is waiting for something else, such as its provider.
const SLOT_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct RestartArgs {
    /// How long to wait for model calls, tools and approvals; a turn that takes longer is interrupted [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = lemon_omp_settings::value::wait_time)]
    timeout: Option<Duration>,
}

#[derive(Serialize)]
struct Restarted {
    pid: Option<u32>,
    /// Those that were open, as they are now.
    sessions: Vec<Arc<Snapshot>>,
}

impl RestartArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let screen = context.screen;
        let (sender, mut events) = mpsc::unbounded_channel();
        let Some(client) = context.target()?.connect(Some(&sender)).await? else {
            let nothing = Restarted { pid: None, sessions: Vec::new() };
            return screen.result(&nothing, |_| "no daemon is running".to_owned());
        };
        let restarted = client.until_restarted();
        let timeout_ms = self.timeout.map(|timeout| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX));
        let restarting = client.call(Restart { timeout_ms }).await.map_err(explain_old_daemon)?;
        announce(screen, &restarting);

        let has_come_back = tokio::select! {
            has_come_back = restarted => has_come_back,
            () = tell_of_delays(screen, &restarting.sessions, &mut events) => false,
        };
        if !has_come_back {
            return Err(failure("the daemon stopped and did not come back; what was parked stays in the queue")
                .hint("unless someone ran `lemon-omp stop`, its log says why; the sessions go on under the next daemon")
                .into());
        }
        let sessions = until_going_on(&client, &restarting.sessions).await?;
        screen.result(&Restarted { pid: Some(restarting.pid), sessions }, describe)
    }
}

fn explain_old_daemon(error: Error) -> Error {
    if error.class != Class::MethodNotFound {
        return error;
    }
    failure("the running daemon is too old to restart")
        .hint("`lemon-omp stop --drain` ends it when its turns have ended")
}

fn announce(screen: Screen, restarting: &Restarting) {
    if restarting.sessions.is_empty() && restarting.merging == 0 {
        return;
    }
    let sessions = counted(restarting.sessions.len() as u64, "session");
    let timeout = format::duration(restarting.timeout_ms);
    screen.note(&format!("parking {sessions}, for at most {timeout}; the restart goes on if you leave"));
    if restarting.merging > 0 {
        screen.note(&format!("waiting for {}", counted(restarting.merging as u64, "merge")));
    }
}

/// A line each time that a session holds the restart up for another reason.
async fn tell_of_delays(screen: Screen, sessions: &[Arc<Snapshot>], events: &mut EventReceiver) {
    let mut told: BTreeMap<SessionId, Option<String>> = BTreeMap::new();
    let mut tell = |session: &Snapshot| {
        let reason = delay(session);
        let before = told.insert(session.id.clone(), reason.clone()).flatten();
        if let Some(reason) = reason.filter(|reason| Some(reason) != before.as_ref()) {
            screen.note(&format!("waiting for {}: {reason}", session.id));
        }
    };
    sessions.iter().for_each(|session| tell(session));
    while let Some(event) = events.recv().await {
        if let Event::Session(event) = event
            && sessions.iter().any(|session| session.id == event.session.id)
        {
            tell(&event.session);
        }
    }
}

fn delay(session: &Snapshot) -> Option<String> {
    if session.status == Status::Starting {
        return Some("it is still starting".to_owned());
    }
    if let Some(approval) = session.pending_approvals.first() {
        let id = &approval.id;
        let tool = approval.tool.line(40);
        return Some(format!("{tool} needs `lemon-omp approve {id}` or `lemon-omp deny {id}`"));
    }
    let reason = match session.waiting_for? {
        Awaited::Tool => {
            let names: Vec<_> = session.active_tools.iter().map(|tool| tool.name.line(40).to_string()).collect();
            return Some(format!("it is running {}", names.join(", ")));
        }
        Awaited::Model => "its model is answering",
        Awaited::Person => "it has asked a question",
        Awaited::Script => "a script is running",
        Awaited::Retry => "omp is about to try its model again",
        Awaited::Background => "it has work in the background",
    };
    Some(reason.to_owned())
}

/// So that a command which follows this one finds them ready.
async fn until_going_on(client: &Client, sessions: &[Arc<Snapshot>]) -> Result<Vec<Arc<Snapshot>>> {
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let ids = sessions.iter().map(|session| session.id.clone().into()).collect();
    let look = Wait { ids, mode: None, timeout_ms: Some(0) };
    let began = Instant::now();
    let is_on_its_way = |session: &Arc<Snapshot>| match session.status {
        Status::Queued => began.elapsed() < SLOT_PATIENCE,
        status => status == Status::Starting,
    };
    loop {
        let sessions = client.call(look.clone()).await?.sessions;
        if !sessions.iter().any(is_on_its_way) {
            return Ok(sessions);
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

fn describe(restarted: &Restarted) -> String {
    let mut lines = vec![format!("restarted the daemon (pid {})", format::or_dash(restarted.pid))];
    lines.extend(restarted.sessions.iter().flat_map(|session| fate(session)));
    lines.join("\n")
}

fn fate(session: &Snapshot) -> Vec<String> {
    let id = &session.id;
    let line = match session.status {
        _ if session.interrupted => {
            format::paint(format::WARN, format!("{id} was interrupted: {}", format::or_dash(session.error.as_ref())))
        }
        Status::Queued => format!("{id} waits in the queue: {}", format::gist(session).line(200)),
        Status::Starting | Status::Running => format!("{id} goes on"),
        Status::Idle | Status::Closed | Status::Failed => format!("{id} is {}", format::state(session)),
    };
    [Some(line), format::worktree_fate(session)].into_iter().flatten().collect()
}
