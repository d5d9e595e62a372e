//! Stopping a turn for good, for a cancel or a redirect.
//!
//! omp's `abort` leaves background jobs, subagents and queued messages alive, and they go on to call the model.
//! Leaving the session ends them all. So where any may exist, the abort is followed by a *purge*: omp opens a new
//! session and switches back. The commands of a purge are written together, so nothing can come between them.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use super::directives::cancelled;
use super::phase::Phase;
use super::requests::{OmpReply, Purpose};
use super::subagents::abort_running;
use super::turn::TurnEnd;
use super::{Deadline, Effect, Reply, Session, Ticket};
use crate::api::{Code, Decision, Delivery, Error, ExitReason, Prompt, SendMode};
use crate::omp::Request;
use crate::omp::frame::ResponseData;

/// omp answers at once, and kills a job that ignores SIGTERM a little later.
const KILL_GRACE: Duration = Duration::from_millis(500);
/// Twice what a caller waits.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Stop {
    cancellers: Vec<Ticket>,
    is_purging: bool,
    spare_file: Option<PathBuf>,
    /// Messages that wait for the stop to finish. Their senders have had no answer yet.
    deferred: VecDeque<DeferredMessage>,
}

#[derive(Debug)]
struct DeferredMessage {
    ticket: Ticket,
    message: Prompt,
    mode: SendMode,
}

impl Stop {
    pub fn defer(&mut self, ticket: Ticket, message: Prompt, mode: SendMode) {
        self.deferred.push_back(DeferredMessage { ticket, message, mode });
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum StopStep {
    AbortAndRestore,
    Abort,
    /// From here on, the steps of a purge. omp opens a spare session.
    Leave,
    /// It says which file that one has, so that the file can be removed.
    FindSpareFile,
    Return,
    /// It says which session it is in now.
    Verify,
}

impl Session {
    pub(super) fn refuse_cancel(&mut self, ticket: Ticket) {
        let refusal = Code::NoActiveTurn.error(format!("session {} has no turn to cancel", self.snapshot.id));
        self.callers.answer(ticket, Err(refusal));
    }

    pub(super) fn cancel(&mut self, ticket: Ticket) {
        self.callers.set_timeout_error(ticket, Error::outcome_unknown(&self.snapshot.id, "the cancel"));
        self.refuse_deferred(&Code::Rejected.error("the turn was cancelled before the message was sent"));
        self.begin_stop();
        if let Phase::Stopping(_, stop) = &mut self.phase {
            stop.cancellers.push(ticket);
        }
    }

    pub(super) fn refuse_deferred(&mut self, error: &Error) {
        let Phase::Stopping(_, stop) = &mut self.phase else { return };
        for deferred in stop.deferred.drain(..) {
            self.callers.answer(deferred.ticket, Err(error.clone()));
        }
    }

    pub(super) fn begin_stop(&mut self) {
        if !matches!(self.phase, Phase::Turn(_)) {
            return;
        }
        self.phase.begin_stop();
        self.set_deadline(Deadline::Stop, STOP_TIMEOUT);
        self.clear_deadline(Deadline::Settle);
        self.changed();
        self.abort_directives();
        if self.omp.reports_settling() {
            self.request(Request::AbortAndRestoreQueue, Purpose::Stop(StopStep::AbortAndRestore));
        } else {
            self.request(Request::Abort, Purpose::Stop(StopStep::Abort));
        }
        // Right behind the abort, before a queued message can start a model call.
        if self.needs_purge() {
            self.begin_purge();
        }
        // After the abort, or the model would carry on past the refusal.
        self.cancel_jobs();
        self.withdraw_approvals(Decision::Cancelled);
        self.withdraw_question();
        self.withdraw_client_requests(&cancelled());
    }

    fn needs_purge(&self) -> bool {
        self.omp.may_have_jobs() || self.phase.turn().is_some_and(|turn| turn.outbox.has_written())
    }

    fn begin_purge(&mut self) {
        let Phase::Stopping(_, stop) = &mut self.phase else { return };
        stop.is_purging = true;
        let Some(session_path) = self.omp.session_file().cloned() else {
            self.stop_by_ending("it has no session file to return to");
            return;
        };
        self.request(Request::NewSession, Purpose::Stop(StopStep::Leave));
        self.request(Request::GetState, Purpose::Stop(StopStep::FindSpareFile));
        self.request(Request::SwitchSession { session_path }, Purpose::Stop(StopStep::Return));
        self.request(Request::GetState, Purpose::Stop(StopStep::Verify));
    }

    pub(super) fn on_stop_reply(&mut self, step: StopStep, reply: OmpReply) {
        let Phase::Stopping(_, stop) = &mut self.phase else { return };
        let reply = match &reply {
            Ok(data) if data.cancelled => Err("an extension vetoed it"),
            Ok(data) => Ok(data),
            Err(reason) => Err(&**reason),
        };
        match (step, reply) {
            // A purge aborts by itself.
            (StopStep::AbortAndRestore | StopStep::Abort, _) if stop.is_purging => {}
            (StopStep::AbortAndRestore, Err(_)) => {
                self.request(Request::Abort, Purpose::Stop(StopStep::Abort));
            }
            (_, Err(reason)) => self.stop_by_ending(reason),
            (StopStep::AbortAndRestore | StopStep::Abort, Ok(_)) => {
                if self.needs_purge() {
                    self.begin_purge();
                } else {
                    self.finish_stop();
                }
            }
            (StopStep::Leave | StopStep::Return, Ok(_)) => {}
            (StopStep::FindSpareFile, Ok(state)) => {
                if state.message_count == 0 {
                    stop.spare_file = state.session_file.clone();
                }
            }
            (StopStep::Verify, Ok(state)) => {
                let spare_file = stop.spare_file.take();
                self.finish_purge(state, spare_file);
            }
        }
    }

    fn finish_purge(&mut self, state: &ResponseData, spare_file: Option<PathBuf>) {
        if state.session_file.as_ref() != self.omp.session_file() {
            self.stop_by_ending("it did not return to the session");
            return;
        }
        if spare_file != state.session_file
            && let Some(spare_file) = spare_file
        {
            self.effects.push(Effect::RemoveSpareFile(spare_file));
        }
        self.apply_state(state);
        self.name_session(state);
        if self.omp.may_have_jobs() {
            self.set_deadline(Deadline::JobsDead, KILL_GRACE);
        } else {
            self.finish_stop();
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
        self.clear_deadline(Deadline::Stop);
        self.omp.note_purge();
        // omp reports no end for the children that a purge kills.
        abort_running(&mut self.snapshot, self.now.unix_ms);
        self.finish_turn(TurnEnd::ABORTED);
        for ticket in cancellers {
            self.callers.answer(ticket, Ok(Reply::Done));
        }
        // A message whose sender has left must not go out later.
        deferred.retain(|message| self.callers.is_waiting(message.ticket));
        match deferred.pop_front_if(|first| first.mode == SendMode::Redirect) {
            // No settling in between, so that a wait follows into the new turn.
            Some(DeferredMessage { ticket, message, .. }) => {
                self.callers.set_timeout_error(ticket, Error::outcome_unknown(&self.snapshot.id, "the redirect"));
                self.take_message(&message, Delivery::Redirect, Some(ticket));
            }
            None => self.settle(),
        }
        for DeferredMessage { ticket, message, mode } in deferred {
            self.send(ticket, message, mode);
        }
    }
}
