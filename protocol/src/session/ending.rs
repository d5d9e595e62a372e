//! The last snapshot of a session, however it came to end.

use super::startup::STARTUP_TIMEOUT;
use crate::api::{
    Delivery, Entry, Exit, ExitReason, LimitKind, Millis, Snapshot, Status, TurnOutcome, WaitingMessage, limits,
};
use crate::text::Untrusted;

const NOT_SENT: &str = "not sent, because the session ended";
const PROBABLY_NOT_SENT: &str = "probably not sent (outcome unknown), because the session ended";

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

/// Also gives the transcript's last entries: the messages that were still waiting, and the end of a turn that was cut off.
pub fn conclude(snapshot: &mut Snapshot, ending: &Ending, now: Millis) -> Vec<Entry> {
    let was = snapshot.status;
    let reason = match ending.reason {
        ExitReason::Exited if ending.code != Some(0) || was.is_busy() => ExitReason::Crashed,
        reason => reason,
    };
    let failure = failure(reason, was, ending);
    snapshot.status = if failure.is_some() { Status::Failed } else { Status::Closed };
    snapshot.error = failure.map(|text| Untrusted::from(text).head(limits::ERROR)).or(snapshot.error.take());
    snapshot.exit = Some(Exit { code: ending.code, reason });
    snapshot.updated_at = now.max(snapshot.updated_at);
    snapshot.ended_at = Some(now);
    snapshot.activity = None;
    snapshot.queued_follow_ups = 0;
    snapshot.active_tools.clear();
    snapshot.pending_approvals.clear();
    super::subagents::abort_running(snapshot, now);
    snapshot.waiting_for = None;
    snapshot.silent_ms = None;
    snapshot.stalled = false;
    snapshot.limit = (reason == ExitReason::OutOfMemory).then_some(LimitKind::Memory).or(snapshot.limit);
    let was_cut_off = matches!(reason, ExitReason::Stopped | ExitReason::Shutdown);
    snapshot.interrupted = was == Status::Running || (was == Status::Starting && was_cut_off);
    let outcome = if snapshot.status == Status::Failed { TurnOutcome::Error } else { TurnOutcome::Aborted };
    let mut entries = Vec::new();
    // The session reports these itself, unless it has crashed.
    for WaitingMessage { delivery, text } in std::mem::take(&mut snapshot.waiting_messages) {
        let fate = match delivery {
            Delivery::FollowUp => NOT_SENT,
            _ => PROBABLY_NOT_SENT,
        };
        entries.push(super::messages::report(snapshot, delivery, &text, fate));
    }
    if was.is_busy() {
        snapshot.last_turn = Some(outcome);
        entries.push(Entry::TurnEnd { outcome, error: snapshot.error.clone() });
    }
    entries
}

/// Keeps the prompt of a session that ended before omp had it. Of a queued task, there may be no other copy.
pub fn unsent_first_prompt(prompt: &str, may_have_been_sent: bool) -> Entry {
    let fate = if may_have_been_sent { PROBABLY_NOT_SENT } else { NOT_SENT };
    super::messages::entry_of_fate(Delivery::Prompt, &Untrusted::new(prompt), fate)
}

fn failure(reason: ExitReason, was: Status, ending: &Ending) -> Option<String> {
    let how = match ending.code {
        Some(code @ 129..) => format!("was killed by signal {}", code - 128),
        Some(code) => format!("exited with status {code}"),
        None => "ended".to_owned(),
    };
    let what = match reason {
        ExitReason::Closed | ExitReason::IdleTimeout | ExitReason::Exited => return None,
        ExitReason::Shutdown if was == Status::Idle => return None,
        _ if ending.error.is_some() => return ending.error.as_deref().map(str::to_owned),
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
    Some(ending.stderr.as_ref().map_or_else(|| what.clone(), |said| format!("{what}: {said}")))
}
