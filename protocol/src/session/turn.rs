//! A user's turn: from a prompt until omp has nothing left to do for it.
//!
//! omp's starts and ends do not pair, and an end may never come. So whenever the turn looks over and omp has not
//! said so, a deadline runs, and then omp is asked.

use std::collections::VecDeque;
use std::time::Duration;

use super::requests::{Purpose, Verdict};
use super::scripts::Hold;
use super::{Deadline, Effect, Session};
use crate::api::{Entry, ExitReason, Prompt, Reason, Status, TurnOutcome, Update, limits};
use crate::omp::Request;
use crate::omp::frame::{PromptResult, Retry, Stream};
use crate::omp::message::{Message, StopReason};
use crate::text::Untrusted;

const SETTLE_DELAY: Duration = Duration::from_secs(2);
pub(super) const AWAITING_BACKGROUND: &str = "Waiting for background work";

#[derive(Debug, Default)]
pub(super) struct Turn {
    pub follow_ups: VecDeque<Prompt>,
    /// Messages that we wrote and omp has not yet put into the conversation.
    pub unseen: usize,
    /// The latest text of the model, whole or streaming; only its end is kept.
    pub text: Untrusted,
    pub streaming: Option<Stream>,
    /// A retry or a compaction, in words.
    pub detour: Option<Untrusted>,
    pub is_retrying: bool,
    pub hold: Option<Hold>,
    /// The last answer, while a script waits for it.
    pub whole_answer: Untrusted,
    pub outcome: Option<(TurnOutcome, Option<Untrusted>)>,
    /// omp's loop is running.
    working: bool,
    /// omp's last end said that more will come.
    unfinished: bool,
    text_is_whole: bool,
    model_is_at_fault: bool,
    answer: Option<Untrusted>,
    /// The client has had text since the last whole answer.
    has_streamed: bool,
}

impl Turn {
    pub fn awaits_background_work(&self) -> bool {
        self.unfinished && !self.working && self.unseen == 0 && self.detour.is_none()
    }

    pub fn is_with_a_script(&self) -> bool {
        matches!(self.hold, Some(Hold::Starting(_) | Hold::Computing(_)))
    }

    fn has_failed(&self) -> bool {
        matches!(self.outcome, Some((TurnOutcome::Error | TurnOutcome::Aborted, _)))
    }
}

impl Session {
    /// Opens a turn if there is none, and notes that it is alive.
    pub(super) fn live_turn(&mut self) -> &mut Turn {
        self.clear(Deadline::Settle);
        if self.turn.is_none() {
            let snapshot = &mut self.snapshot;
            (snapshot.result, snapshot.error, snapshot.last_text) = (None, None, None);
            snapshot.turn_started_at = Some(self.now.unix_ms);
            if snapshot.status == Status::Idle {
                snapshot.status = Status::Running;
            }
            self.changed();
        }
        self.epoch += 1;
        self.turn.get_or_insert_default()
    }

    /// The turn, unless it is being stopped: then only the stop decides when it is over.
    fn free_turn(&mut self) -> Option<&mut Turn> {
        self.turn.as_mut().filter(|_| self.stop.is_none())
    }

    pub(super) fn on_prompt_accepted(&mut self) {
        if self.free_turn().is_some_and(|turn| !turn.working) {
            self.set(Deadline::Settle, SETTLE_DELAY);
        }
    }

    /// The prompt ran a command of omp's, and no model call comes of it.
    pub(super) fn on_prompt_consumed(&mut self) {
        if let Some(turn) = self.free_turn() {
            turn.unseen = turn.unseen.saturating_sub(1);
            turn.outcome.get_or_insert((TurnOutcome::Completed, None));
            self.go_on_if_quiet();
        }
    }

    pub(super) fn on_prompt_failed(&mut self, reason: &Untrusted) {
        match self.free_turn() {
            Some(turn) if !turn.working => {
                turn.outcome = Some((TurnOutcome::Error, Some(reason.clone())));
                self.on_prompt_consumed();
            }
            Some(turn) => {
                turn.unseen = turn.unseen.saturating_sub(1);
                self.notice(&format!("omp did not take a message: {reason}"));
            }
            None => {}
        }
    }

    /// omp also starts by itself, when background work delivers a result.
    pub(super) fn on_agent_start(&mut self) {
        let turn = self.live_turn();
        (turn.working, turn.unfinished) = (true, false);
        self.changed();
    }

    pub(super) fn on_model_call(&mut self) {
        self.snapshot.turns += 1;
        if self.turn.is_some() {
            self.live_turn().streaming = None;
        }
        if !self.omp.bridge.gates_calls {
            self.admit_call();
        }
        self.changed_slightly();
    }

    pub(super) fn on_delta(&mut self, stream: Stream, text: Untrusted) {
        let Some(turn) = &mut self.turn else { return };
        (turn.streaming, turn.detour) = (Some(stream), None);
        match stream {
            Stream::Text => {
                if std::mem::take(&mut turn.text_is_whole) {
                    turn.text = Untrusted::default();
                }
                turn.text.push(&text);
                if turn.text.len() > 8 * limits::LAST_TEXT {
                    turn.text = turn.text.tail(limits::LAST_TEXT);
                }
                turn.has_streamed = true;
                self.tell_client(|| Update::Text(text.clone()));
                self.effects.push(Effect::Log(Entry::TextDelta { text }));
            }
            Stream::Thought => {
                self.tell_client(|| Update::Thought(text.clone()));
                self.effects.push(Effect::Log(Entry::ThoughtDelta { text }));
            }
            Stream::ToolArguments => {}
        }
        self.changed_slightly();
    }

    pub(super) fn on_message(&mut self, message: Message) {
        message.details.jobs.iter().for_each(|job| self.on_job_delivered(&job.job_id));
        if let Some(turn) = self.turn.as_mut().filter(|_| message.is_prompt()) {
            turn.unseen = turn.unseen.saturating_sub(1);
        }
        if !message.is_assistant() {
            return;
        }
        let usage = message.usage;
        if !self.omp.bridge.counts_calls {
            self.count_call(None, &message.provider.unwrap_or_default(), &message.model.unwrap_or_default(), usage);
        }
        self.note_context(usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write));
        self.record_answer(message.text);
        self.changed();
        let outcome = match message.stop_reason.unwrap_or(StopReason::Stop) {
            StopReason::ToolUse => None,
            StopReason::Stop => Some((TurnOutcome::Completed, None)),
            StopReason::Length => {
                self.notice("The answer was cut off at the model's output limit");
                Some((TurnOutcome::Completed, None))
            }
            StopReason::Error => Some((TurnOutcome::Error, message.error_message)),
            StopReason::Aborted => Some((TurnOutcome::Aborted, None)),
        };
        if let Some(turn) = self.free_turn() {
            (turn.streaming, turn.detour) = (None, None);
            turn.model_is_at_fault = message.stop_reason == Some(StopReason::Error)
                && super::fallback::is_the_models_fault(message.error_status);
            turn.outcome = outcome;
            if turn.outcome.is_some() {
                self.set(Deadline::Settle, SETTLE_DELAY);
            }
        }
    }

    pub(super) fn record_answer(&mut self, text: Untrusted) {
        let has_streamed = self.turn.as_mut().is_some_and(|turn| std::mem::take(&mut turn.has_streamed));
        let Some(text) = text.unless_blank() else { return };
        if !has_streamed {
            self.tell_client(|| Update::Text(text.clone()));
        }
        if let Some(turn) = &mut self.turn {
            (turn.text, turn.text_is_whole) = (text.tail(limits::LAST_TEXT), true);
            turn.answer = Some(text.head(limits::RESULT));
            if turn.hold.is_some() {
                turn.whole_answer = text.clone();
            }
        }
        self.effects.push(Effect::Log(Entry::Answer { text }));
    }

    pub(super) fn on_retry(&mut self, retry: &Retry) {
        let Retry { attempt, max_attempts, error_message } = retry;
        self.begin_detour(format!(
            "Retrying (attempt {attempt} of {max_attempts}): {}",
            error_message.line(limits::ERROR)
        ));
        self.turn.iter_mut().for_each(|turn| turn.is_retrying = true);
        self.fall_back_from_retry(*attempt, error_message);
    }

    pub(super) fn on_compaction(&mut self) {
        self.begin_detour("Compacting the conversation".to_owned());
        self.turn.iter_mut().for_each(|turn| turn.is_retrying = false);
    }

    fn begin_detour(&mut self, what: String) {
        let text = Untrusted::from(what);
        if self.turn.is_some() {
            self.live_turn().detour = Some(text.clone());
        }
        self.tell_client(|| Update::Notice(text.clone()));
        self.effects.push(Effect::Log(Entry::Notice { text }));
        self.changed();
    }

    pub(super) fn on_detour_end(&mut self) {
        if let Some(turn) = self.free_turn() {
            turn.detour = None;
            if turn.outcome.is_some() {
                self.set(Deadline::Settle, SETTLE_DELAY);
            }
            self.changed();
        }
    }

    pub(super) fn on_agent_end(&mut self, is_terminal: bool) {
        self.omp.may_have_jobs |= !is_terminal;
        self.on_agent_gone(None);
        let verdict_follows = self.omp.reports_settling && is_terminal;
        let Some(turn) = self.free_turn() else { return };
        (turn.working, turn.unfinished, turn.streaming) = (false, !is_terminal, None);
        if is_terminal {
            turn.detour = None;
            turn.outcome.get_or_insert((TurnOutcome::Completed, None));
        }
        if verdict_follows || turn.unseen > 0 {
            self.set(Deadline::Settle, SETTLE_DELAY);
        } else {
            self.clear(Deadline::Settle);
            self.go_on_if_quiet();
        }
        self.changed();
    }

    pub(super) fn on_prompt_result(&mut self, result: PromptResult) {
        if !result.id.is_some_and(|id| self.requests.is_prompt(&id)) {
            return;
        }
        let Some(turn) = self.free_turn() else { return };
        if let Some(status) = result.status {
            let known_error = turn.outcome.take().and_then(|(_, error)| error).filter(|_| status == TurnOutcome::Error);
            turn.outcome = Some((status, result.error.or(known_error)));
        }
        if result.agent_invoked == Some(false) {
            self.on_prompt_consumed();
        } else if result.session_settled {
            self.on_settled();
        }
    }

    pub(super) fn on_settled(&mut self) {
        // With a message on its way, this speaks of the time before it.
        if let Some(turn) = self.free_turn().filter(|turn| turn.unseen == 0) {
            (turn.working, turn.unfinished, turn.detour) = (false, false, None);
            self.go_on_if_quiet();
        }
    }

    pub(super) fn ask_whether_settled(&mut self) {
        if self.free_turn().is_some() {
            self.request(Request::GetState, Purpose::SettleCheck(self.epoch));
        }
    }

    pub(super) fn on_settle_check(&mut self, epoch: u64, verdict: Verdict) {
        let is_current = epoch == self.epoch;
        let Some(turn) = self.free_turn().filter(|_| is_current) else { return };
        match verdict {
            Ok(state) if !state.is_streaming && !state.is_compacting => {
                (turn.working, turn.unseen, turn.detour) = (false, 0, None);
                turn.unfinished = state.is_settled.map_or(turn.unfinished, |is_settled| !is_settled);
                self.apply_state(&state);
                self.go_on_if_quiet();
            }
            _ => self.set(Deadline::Settle, SETTLE_DELAY),
        }
    }

    /// Once omp has answered all that it was given: the next follow-up, or the end.
    pub(super) fn go_on_if_quiet(&mut self) {
        // Each of these ends the turn in its own way.
        if self.is_winding_down()
            || self.requests.any(|purpose| matches!(purpose, Purpose::Fallback(change) if change.restarts_turn))
        {
            return;
        }
        let Some(turn) = self.free_turn().filter(|turn| !turn.working && turn.unseen == 0 && turn.detour.is_none())
        else {
            return;
        };
        let (unfinished, outcome, model_is_at_fault) = (turn.unfinished, turn.outcome.clone(), turn.model_is_at_fault);
        let is_held = turn.hold.is_some();
        if turn.is_with_a_script() {
            return;
        }
        if !is_held && !turn.has_failed() && self.release_follow_up() {
            return;
        }
        if unfinished {
            return self.effects.push(Effect::Log(Entry::Notice { text: Untrusted::new(AWAITING_BACKGROUND) }));
        }
        let (outcome, error) = outcome
            .unwrap_or_else(|| (TurnOutcome::Error, Some(Untrusted::new("omp ended the turn without an answer"))));
        // omp may abort its turn as its input closes. That is the ending's doing, and the ending reports it.
        if self.closing && outcome != TurnOutcome::Completed {
            return;
        }
        if model_is_at_fault && self.fall_back(&error.clone().unwrap_or_default(), true) {
            return;
        }
        if is_held {
            return self.resume_prompt(outcome, error);
        }
        self.finish_turn(outcome, error);
        self.settle();
        self.refresh();
    }

    pub(super) fn finish_turn(&mut self, outcome: TurnOutcome, error: Option<Untrusted>) {
        self.drop_follow_ups(if outcome == TurnOutcome::Aborted { "the turn was stopped" } else { "the turn failed" });
        self.clear(Deadline::Settle);
        self.requests.forget_prompts();
        self.end_turns_approvals();
        self.meter_turn_end();
        let Some(turn) = self.turn.take() else { return };
        let snapshot = &mut self.snapshot;
        snapshot.last_turn = Some(outcome);
        snapshot.last_text = turn.text.tail(limits::LAST_TEXT).unless_blank();
        snapshot.result = turn.answer;
        snapshot.error = error.map(|error| error.head(limits::ERROR));
        snapshot.active_tools.clear();
        self.effects.push(Effect::Log(Entry::TurnEnd { outcome, error: snapshot.error.clone() }));
    }

    /// Ends the waits.
    pub(super) fn settle(&mut self) {
        self.snapshot.status = Status::Idle;
        self.publish(Reason::Settled);
        if self.opening.closes_after_turn {
            self.end(ExitReason::Closed, None);
        }
    }

    pub(super) fn notice(&mut self, text: &str) {
        let text = Untrusted::new(text).head(limits::ERROR);
        self.snapshot.add_notice(&text);
        self.tell_client(|| Update::Notice(text.clone()));
        self.effects.push(Effect::Log(Entry::Notice { text }));
        self.changed();
    }
}
