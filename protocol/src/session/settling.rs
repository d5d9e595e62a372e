//! When a turn begins, and when it is over.
//!
//! omp's starts and ends do not pair, an end may never come, and one that promises more may be the last. So whenever
//! the turn looks over and omp has not said so, a deadline runs, and then omp is asked.

use std::time::Duration;

use super::phase::Phase;
use super::requests::{OmpReply, Purpose};
use super::turn::{AWAITING_BACKGROUND, AgentLoop, Turn, TurnEnd};
use super::{Deadline, Session};
use crate::api::{Delivery, Entry, ExitReason, Reason, TurnOutcome, limits};
use crate::omp::Request;
use crate::omp::frame::{PromptResult, ResponseData};
use crate::text::Untrusted;

pub(super) const SETTLE_DELAY: Duration = Duration::from_secs(2);

impl Session {
    /// Opens a turn if the session is idle, and makes every earlier question about its end stale.
    pub(super) fn keep_turn_alive(&mut self) {
        self.clear_deadline(Deadline::Settle);
        self.epoch += 1;
        if matches!(self.phase, Phase::Idle) {
            self.phase = Phase::Turn(Turn::default());
            self.snapshot.result = None;
            self.snapshot.error = None;
            self.snapshot.last_text = None;
            self.snapshot.turn_started_at = Some(self.now.unix_ms);
            self.changed();
        }
    }

    pub(super) fn on_prompt_accepted(&mut self) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        if turn.agent_loop != AgentLoop::Working {
            self.set_deadline(Deadline::Settle, SETTLE_DELAY);
        }
    }

    /// The prompt ran a command of omp's, and no model call comes of it.
    pub(super) fn on_prompt_consumed(&mut self, request: &str) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        turn.complete();
        if let Some(message) = turn.outbox.take_request(request) {
            self.log_as_said(message);
        }
        self.go_on_if_quiet();
    }

    pub(super) fn on_prompt_failed(&mut self, request: &str, reason: &Untrusted) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        let is_working = turn.agent_loop == AgentLoop::Working;
        if !is_working {
            turn.fail(reason.clone());
        }
        if let Some(message) = turn.outbox.take_request(request) {
            let because = format!("omp refused it ({})", reason.line(limits::ACTIVITY));
            self.report_not_sent(vec![message.into()], &because);
        } else if is_working {
            self.notice(&format!("omp failed on a message: {reason}"));
        }
        self.go_on_if_quiet();
    }

    pub(super) fn on_agent_start(&mut self) {
        self.keep_turn_alive();
        if let Some(turn) = self.phase.turn_mut() {
            turn.agent_loop = AgentLoop::Working;
        }
        self.changed();
    }

    pub(super) fn on_agent_end(&mut self, is_terminal: bool) {
        if !is_terminal {
            self.omp.note_background_work();
        }
        self.on_agent_gone(None);
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        turn.streaming = None;
        if is_terminal {
            turn.agent_loop = AgentLoop::Resting;
            turn.retry_or_compaction = None;
            turn.complete();
        } else {
            turn.agent_loop = AgentLoop::Unfinished { is_logged: false };
        }
        let prompt_result_follows = is_terminal && self.omp.reports_settling();
        let must_wait = prompt_result_follows || turn.outbox.has_written();
        // After a compaction, omp promises more and has nothing left to do.
        let may_be_the_last = turn.awaits_background_work() && !turn.has_failed();
        if must_wait || may_be_the_last {
            self.set_deadline(Deadline::Settle, SETTLE_DELAY);
        } else {
            self.clear_deadline(Deadline::Settle);
        }
        if !must_wait {
            self.go_on_if_quiet();
        }
        self.changed();
    }

    pub(super) fn on_prompt_result(&mut self, result: PromptResult) {
        let Some(request) = result.id.filter(|id| self.requests.is_prompt(id)) else { return };
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        if let Some(outcome) = result.status {
            let known_error = match &turn.end {
                Some(end) if outcome == TurnOutcome::Error => end.error.clone(),
                _ => None,
            };
            turn.end = Some(TurnEnd { outcome, error: result.error.or(known_error) });
        }
        if result.agent_invoked == Some(false) {
            self.on_prompt_consumed(&request);
        } else if result.session_settled {
            self.on_settled();
        }
    }

    pub(super) fn on_settled(&mut self) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        // With a message on its way, this speaks of the time before it.
        if !turn.outbox.has_written() {
            turn.retry_or_compaction = None;
            self.stop_awaiting_background();
        }
    }

    pub(super) fn stop_awaiting_background(&mut self) {
        if let Some(turn) = self.phase.turn_unless_stopping() {
            turn.agent_loop = AgentLoop::Resting;
            self.go_on_if_quiet();
        }
    }

    pub(super) fn ask_whether_settled(&mut self) {
        self.request(Request::GetState, Purpose::SettleCheck(self.epoch));
    }

    /// An omp that answers and is at rest has ended the turn without a word. Between two retries it only looks so.
    pub(super) fn on_probe_reply(&mut self, epoch: u64, reply: OmpReply) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        let rest_is_explained = turn.is_retrying() || turn.is_with_a_script() || self.has_open_approvals();
        if !rest_is_explained && reply.as_ref().is_ok_and(ResponseData::is_at_rest) {
            self.on_settle_check(epoch, reply);
        }
    }

    pub(super) fn on_settle_check(&mut self, epoch: u64, reply: OmpReply) {
        if epoch != self.epoch || self.parking.is_leaving() {
            return;
        }
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        let Some(state) = reply.ok().filter(ResponseData::is_at_rest) else {
            self.set_deadline(Deadline::Settle, SETTLE_DELAY);
            return;
        };
        turn.retry_or_compaction = None;
        turn.agent_loop = match (turn.agent_loop, state.is_settled) {
            (unfinished @ AgentLoop::Unfinished { .. }, None | Some(false)) => unfinished,
            (_, Some(false)) => AgentLoop::Unfinished { is_logged: false },
            _ => AgentLoop::Resting,
        };
        let vanished = turn.outbox.take_all_written();
        self.report_not_sent(vanished, "omp dropped it");
        self.apply_state(&state);
        self.go_on_if_quiet();
        if self.phase.turn().is_some_and(Turn::awaits_background_work) {
            self.ask_for_pending_work();
        }
    }

    /// Once omp has answered all that it was given: the next follow-up, or the end.
    pub(super) fn go_on_if_quiet(&mut self) {
        // Each of these ends the turn in its own way.
        if self.is_winding_down() || self.is_falling_back_to_restart() || self.parking.holds_turn() {
            return;
        }
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        if !turn.is_quiet() || turn.is_with_a_script() {
            return;
        }
        let may_follow_up = !turn.is_held() && !turn.has_failed();
        let follow_up = if may_follow_up { turn.outbox.take_follow_up() } else { None };
        if let Some(message) = follow_up {
            self.take_message(&message, Delivery::FollowUp, None);
            return;
        }
        match turn.agent_loop {
            AgentLoop::Unfinished { is_logged: false } => {
                turn.agent_loop = AgentLoop::Unfinished { is_logged: true };
                self.log(Entry::Notice { text: Untrusted::new(AWAITING_BACKGROUND) });
            }
            AgentLoop::Unfinished { is_logged: true } | AgentLoop::Working => {}
            AgentLoop::Resting => self.on_agent_loop_over(),
        }
    }

    fn on_agent_loop_over(&mut self) {
        let Some(turn) = self.phase.turn() else { return };
        let no_answer = || TurnEnd::failed(Untrusted::new("omp ended the turn without an answer"));
        let end = turn.end.clone().unwrap_or_else(no_answer);
        let is_held = turn.is_held();
        let fault = turn.fault.clone().filter(|_| self.options.closes_after_turn && end.outcome == TurnOutcome::Error);
        // omp may abort its turn as its input closes. That is the ending's doing, and the ending reports it.
        if self.phase.is_closing() && end.outcome != TurnOutcome::Completed {
            return;
        }
        if turn.model_is_at_fault {
            self.fall_back(&end.error.clone().unwrap_or_default(), true);
            if self.is_falling_back_to_restart() {
                return;
            }
        }
        if is_held {
            self.resume_prompt(end);
        } else if let Some(fault) = fault {
            self.park_for(fault);
        } else {
            self.finish_turn(end);
            self.settle();
            self.refresh();
        }
    }

    pub(super) fn finish_turn(&mut self, TurnEnd { outcome, error }: TurnEnd) {
        let because = if outcome == TurnOutcome::Aborted { "the turn was stopped" } else { "the turn failed" };
        self.report_all_not_sent(because);
        self.clear_deadline(Deadline::Settle);
        self.requests.forget_prompts();
        self.end_turns_approvals();
        self.withdraw_question();
        self.meter_turn_end();
        self.parking.note_turn_end();
        let Some(turn) = self.phase.take_turn() else { return };
        let error = error.map(|error| error.head(limits::ERROR));
        self.snapshot.last_turn = Some(outcome);
        self.snapshot.last_text = turn.last_text();
        self.snapshot.result = turn.into_answer();
        self.snapshot.error = error.clone();
        self.snapshot.active_tools.clear();
        self.log(Entry::TurnEnd { outcome, error });
    }

    /// Ends the waits.
    pub(super) fn settle(&mut self) {
        self.has_started = true;
        self.publish(Reason::Settled);
        if self.options.closes_after_turn {
            self.end(ExitReason::Closed, None);
        }
    }
}
