//! The last snapshot of a session, however it came to end.

use super::Carryover;
use super::startup::STARTUP_TIMEOUT;
use super::subagents::abort_running;
use super::unsent::report_waiting_messages;
use crate::api::{Entry, Exit, ExitReason, LimitKind, Millis, Park, Snapshot, Status, TurnOutcome, limits};
use crate::text::Untrusted;

#[derive(Clone, Debug)]
pub struct Ending {
    /// `Exited` stands for any exit that nobody asked for; the code decides whether it was a crash.
    pub reason: ExitReason,
    /// What went wrong, where the supervisor knows.
    pub error: Option<Untrusted>,
    pub code: Option<i32>,
    /// What omp said on stderr.
    pub stderr: Option<Untrusted>,
}

impl From<ExitReason> for Ending {
    fn from(reason: ExitReason) -> Self {
        Self { reason, error: None, code: None, stderr: None }
    }
}

/// Also gives the transcript's last entries: the messages that were still waiting, and the end of a turn that
/// was cut off.
pub fn conclude(snapshot: &mut Snapshot, ending: &Ending, now: Millis) -> Vec<Entry> {
    let was = snapshot.status;
    let reason = match ending.reason {
        ExitReason::Exited if ending.code != Some(0) || was.is_busy() => ExitReason::Crashed,
        reason => reason,
    };
    let failure = failure(reason, was, ending);
    let outcome = if let Some(failure) = failure {
        snapshot.status = Status::Failed;
        snapshot.error = Some(Untrusted::from(failure).head(limits::ERROR));
        TurnOutcome::Error
    } else {
        snapshot.status = Status::Closed;
        TurnOutcome::Aborted
    };
    snapshot.exit = Some(Exit { code: ending.code, reason });
    snapshot.updated_at = now.max(snapshot.updated_at);
    snapshot.ended_at = Some(now);
    snapshot.parked = None;
    snapshot.question = None;
    if reason == ExitReason::OutOfMemory {
        snapshot.limit = Some(LimitKind::Memory);
    }
    let was_cut_off = matches!(reason, ExitReason::Stopped | ExitReason::Shutdown);
    snapshot.interrupted = was == Status::Running || (was == Status::Starting && was_cut_off);
    clear_work_under_way(snapshot, now);

    let mut entries = report_waiting_messages(snapshot);
    if was.is_busy() {
        snapshot.last_turn = Some(outcome);
        entries.push(Entry::TurnEnd { outcome, error: snapshot.error.clone() });
    }
    entries
}

/// The snapshot of a session that is back in the queue.
pub fn parked(running: &Snapshot, park: Park, carryover: &Carryover, now: Millis) -> Snapshot {
    let mut snapshot = running.clone();
    clear_work_under_way(&mut snapshot, now);
    snapshot.status = Status::Queued;
    snapshot.activity = Some(Untrusted::from(format!("Parked: {}", park.reason)).line(limits::ACTIVITY));
    snapshot.parked = Some(park);
    snapshot.updated_at = now.max(snapshot.updated_at);
    snapshot.waiting_messages = carryover.waiting_messages();
    snapshot.queued_follow_ups = carryover.follow_ups.len();
    snapshot
}

fn clear_work_under_way(snapshot: &mut Snapshot, now: Millis) {
    snapshot.activity = None;
    snapshot.queued_follow_ups = 0;
    snapshot.active_tools.clear();
    snapshot.pending_approvals.clear();
    abort_running(snapshot, now);
    snapshot.waiting_for = None;
    snapshot.silent_ms = None;
    snapshot.stalled = false;
}

/// `None` where the session has ended in good order.
fn failure(reason: ExitReason, was: Status, ending: &Ending) -> Option<String> {
    let how = match ending.code {
        Some(code @ 129..) => format!("was killed by signal {}", code - 128),
        Some(code) => format!("exited with status {code}"),
        None => "ended".to_owned(),
    };
    let what = match reason {
        ExitReason::Closed | ExitReason::IdleTimeout | ExitReason::Exited => return None,
        ExitReason::Shutdown if was == Status::Idle => return None,
        _ if let Some(error) = &ending.error => return Some(error.to_string()),
        ExitReason::Shutdown => return Some("the supervisor was shut down".to_owned()),
        ExitReason::OutOfMemory => {
            return Some(format!("it passed {}; the work is kept", LimitKind::Memory.in_words()));
        }
        ExitReason::Stopped => return Some("the session's supervisor died".to_owned()),
        ExitReason::StartupTimeout => format!("omp was not ready after {} s", STARTUP_TIMEOUT.as_secs()),
        ExitReason::ConnectionClosed => "omp stopped reading or writing".to_owned(),
        ExitReason::Crashed if was == Status::Starting => format!("omp {how} while starting"),
        ExitReason::Crashed => format!("omp {how}"),
    };
    match &ending.stderr {
        Some(stderr) => Some(format!("{what}: {stderr}")),
        None => Some(what),
    }
}
