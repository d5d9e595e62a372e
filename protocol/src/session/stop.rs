//! Stopping a turn for good, for a cancel or a redirect.
//!
//! omp's `abort` leaves background jobs, subagents and queued messages alive, and they go on to call the model.
//! Leaving the session ends them all. So where any may exist, the abort is followed by a *purge*: omp opens a new
//! session and switches back. The commands of a purge are written together, so nothing can come between them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use super::phase::Phase;
use super::requests::{Purpose, Verdict};
use super::{Deadline, Effect, Reply, Session, Ticket};
use crate::api::{Code, Decision, Delivery, Error, ExitReason, Prompt, SendMode, TurnOutcome};
use crate::omp::Request;
use crate::text::Untrusted;

/// omp answers at once, and kills a job that ignores SIGTERM a little later.
const KILL_GRACE: Duration = Duration::from_millis(500);
/// Twice what a caller waits.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Stop {
    cancellers: Vec<Ticket>,
    purging: bool,
    spare_file: Option<PathBuf>,
    /// Messages that wait for the stop to finish. Their senders have had no answer yet.
    deferred: VecDeque<(Ticket, Prompt, SendMode)>,
}

impl Stop {
    pub fn defer(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        self.deferred.push_back((ticket, message, mode));
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum StopStep {
    AbortAndRestore,
    Abort,
    Leave,
    NameSpare,
    Return,
    Verify,
}

impl Session {
    pub(super) fn refuse_cancel(&mut self, ticket: Ticket) {
        let refusal = Code::NoActiveTurn.error(format!("session {} has no turn to cancel", self.snapshot.id));
        self.callers.answer(ticket, Err(refusal));
    }

    pub(super) fn cancel(&mut self, ticket: Ticket) {
        self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the cancel"));
        self.refuse_deferred(&Code::Rejected.error("the turn was cancelled before the message was sent"));
        self.begin_stop();
        if let Phase::Stopping(_, stop) = &mut self.phase {
            stop.cancellers.push(ticket);
        }
    }

    pub(super) fn refuse_deferred(&mut self, error: &Error) {
        let Phase::Stopping(_, stop) = &mut self.phase else { return };
        for (ticket, ..) in stop.deferred.drain(..) {
            self.callers.answer(ticket, Err(error.clone()));
        }
    }

    pub(super) fn begin_stop(&mut self) {
        if !self.phase.begin_stop() {
            return;
        }
        self.set(Deadline::Stop, STOP_TIMEOUT);
        self.clear(Deadline::Settle);
        self.changed();
        self.abort_directives();
        if self.omp.reports_settling() {
            self.request(Request::AbortAndRestoreQueue, Purpose::Stop(StopStep::AbortAndRestore));
        } else {
            self.request(Request::Abort, Purpose::Stop(StopStep::Abort));
        }
        // Right behind the abort, before a queued message can start a model call.
        self.purge_if_needed();
        // After the abort, or the model would carry on past the refusal.
        self.cancel_jobs();
        self.withdraw_approvals(Decision::Cancelled);
        self.withdraw_client_requests(&super::directives::cancelled());
    }

    /// Returns whether a purge is under way.
    fn purge_if_needed(&mut self) -> bool {
        let Phase::Stopping(turn, stop) = &mut self.phase else { return false };
        if !(stop.purging || self.omp.may_have_jobs() || turn.outbox.has_written()) {
            return false;
        }
        if !std::mem::replace(&mut stop.purging, true) {
            match self.omp.session_file().cloned() {
                Some(session_path) => {
                    self.request(Request::NewSession, Purpose::Stop(StopStep::Leave));
                    self.request(Request::GetState, Purpose::Stop(StopStep::NameSpare));
                    self.request(Request::SwitchSession { session_path }, Purpose::Stop(StopStep::Return));
                    self.request(Request::GetState, Purpose::Stop(StopStep::Verify));
                }
                None => self.stop_by_ending("it has no session file to return to"),
            }
        }
        true
    }

    pub(super) fn on_stop_reply(&mut self, step: StopStep, verdict: Verdict) {
        let Phase::Stopping(_, stop) = &mut self.phase else { return };
        let verdict = verdict
            .and_then(|data| if data.cancelled { Err(Untrusted::new("an extension vetoed it")) } else { Ok(data) });
        match (step, verdict) {
            // A purge aborts by itself.
            (StopStep::AbortAndRestore | StopStep::Abort, _) if stop.purging => {}
            (StopStep::AbortAndRestore, Err(_)) => _ = self.request(Request::Abort, Purpose::Stop(StopStep::Abort)),
            (_, Err(reason)) => self.stop_by_ending(&reason),
            (StopStep::AbortAndRestore | StopStep::Abort, Ok(_)) => {
                if !self.purge_if_needed() {
                    self.finish_stop();
                }
            }
            (StopStep::Leave | StopStep::Return, Ok(_)) => {}
            (StopStep::NameSpare, Ok(state)) => {
                stop.spare_file = state.session_file.filter(|_| state.message_count == 0)
            }
            (StopStep::Verify, Ok(state)) if state.session_file.as_ref() != self.omp.session_file() => {
                self.stop_by_ending("it did not return to the session");
            }
            (StopStep::Verify, Ok(state)) => {
                let spare = stop.spare_file.take().filter(|spare| Some(spare) != state.session_file.as_ref());
                self.effects.extend(spare.map(Effect::RemoveSpareFile));
                self.apply_state(&state);
                self.name_session(&state);
                if self.omp.may_have_jobs() {
                    self.set(Deadline::JobsDead, KILL_GRACE);
                } else {
                    self.finish_stop();
                }
            }
        }
    }

    /// Ending omp is the one other way to be sure that nothing runs. The history stays, and can be resumed.
    fn stop_by_ending(&mut self, reason: &str) {
        let text = format!("omp could not stop the turn ({reason}), so the session is being closed");
        self.notice(&text);
        if let Phase::Stopping(_, stop) = &self.phase {
            for ticket in &stop.cancellers {
                self.callers.answer(*ticket, Err(Code::Rejected.error(&text)));
            }
        }
        self.end(ExitReason::Closed, None);
    }

    pub(super) fn give_up_on_stop(&mut self) {
        let text =
            format!("omp did not stop the turn in {} s, so it was ended; the work is kept", STOP_TIMEOUT.as_secs());
        self.end(ExitReason::ConnectionClosed, Some(text.into()));
    }

    pub(super) fn finish_stop(&mut self) {
        let Phase::Stopping(_, stop) = &mut self.phase else { return };
        let Stop { cancellers, mut deferred, .. } = std::mem::take(stop);
        self.clear(Deadline::Stop);
        self.omp.note_purge();
        // omp reports no end for the children that a purge kills.
        super::subagents::abort_running(&mut self.snapshot, self.now.unix_ms);
        self.finish_turn(TurnOutcome::Aborted, None);
        for ticket in cancellers {
            self.callers.answer(ticket, Ok(Reply::Done));
        }
        // A message whose sender has left must not go out later.
        deferred.retain(|(ticket, ..)| self.callers.is_waiting(*ticket));
        match deferred.pop_front_if(|(_, _, mode)| *mode == SendMode::Redirect) {
            // No settling in between, so that a wait follows into the new turn.
            Some((ticket, message, _)) => {
                self.callers.on_silence(ticket, Error::outcome_unknown(&self.snapshot.id, "the redirect"));
                self.take_message(&message, Delivery::Redirect, Some(ticket));
            }
            None => self.settle(),
        }
        for (ticket, message, mode) in deferred {
            self.send(ticket, message, mode);
        }
    }
}
