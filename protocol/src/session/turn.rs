//! A user's turn: from a prompt until omp has nothing left to do for it.
//!
//! omp's starts and ends do not pair, an end may never come, and one that promises more may be the last. So whenever
//! the turn looks over and omp has not said so, a deadline runs, and then omp is asked.

use std::time::Duration;

use super::outbox::Outbox;
use super::requests::{Purpose, Verdict};
use super::scripts::Hold;
use super::{Deadline, Effect, Session, fallback};
use crate::api::{Entry, ExitReason, Prompt, Reason, TurnOutcome, Update, limits};
use crate::omp::Request;
use crate::omp::frame::{PromptResult, Retry, Stream};
use crate::omp::message::{Message, StopReason};
use crate::text::Untrusted;

const SETTLE_DELAY: Duration = Duration::from_secs(2);
pub(super) const AWAITING_BACKGROUND: &str = "Waiting for background work";

#[derive(Debug, Default)]
pub(super) struct Turn {
    pub outbox: Outbox,
    omp_loop: Loop,
    detour: Option<Detour>,
    hold: Option<Hold>,
    outcome: Option<(TurnOutcome, Option<Untrusted>)>,
    model_is_at_fault: bool,
    streaming: Option<Stream>,
    /// The latest text of the model, whole or streaming; only its end is kept.
    text: Untrusted,
    text_is_whole: bool,
    /// The start of the last whole answer.
    answer: Option<Untrusted>,
    /// All of it, while a script waits for it.
    whole_answer: Untrusted,
    /// The client has had text since the last whole answer.
    has_streamed: bool,
}

/// omp's loop of model calls and tools.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Loop {
    #[default]
    Resting,
    Working,
    /// Its last end said that more will come.
    Unfinished {
        is_logged: bool,
    },
}

#[derive(Debug)]
struct Detour {
    is_retry: bool,
    words: Untrusted,
}

impl Turn {
    pub fn awaits_background_work(&self) -> bool {
        matches!(self.omp_loop, Loop::Unfinished { .. }) && self.is_quiet()
    }

    /// omp has dealt with all that it was given.
    fn is_quiet(&self) -> bool {
        self.omp_loop != Loop::Working && !self.outbox.has_written() && self.detour.is_none()
    }

    pub fn is_with_a_script(&self) -> bool {
        matches!(self.hold, Some(Hold::Starting(_) | Hold::Computing(_)))
    }

    pub fn is_retrying(&self) -> bool {
        self.detour.as_ref().is_some_and(|detour| detour.is_retry)
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// Ends the hold, and gives the message that a script has not passed on.
    pub fn take_message_from_script(&mut self) -> Option<Prompt> {
        match self.hold.take()? {
            Hold::Starting(message) | Hold::Computing(Some(message)) => Some(message),
            Hold::Computing(None) | Hold::Running => None,
        }
    }

    pub fn replace_hold(&mut self, hold: Option<Hold>) -> Option<Hold> {
        std::mem::replace(&mut self.hold, hold)
    }

    pub fn take_whole_answer(&mut self) -> Untrusted {
        std::mem::take(&mut self.whole_answer)
    }

    /// Unless it has an outcome already.
    pub fn complete(&mut self) {
        self.outcome.get_or_insert((TurnOutcome::Completed, None));
    }

    pub fn fail(&mut self, error: Untrusted) {
        self.outcome = Some((TurnOutcome::Error, Some(error)));
    }

    pub fn last_text(&self) -> Option<Untrusted> {
        self.text.tail(limits::LAST_TEXT).unless_blank()
    }

    /// What omp is doing when no tool runs.
    pub fn activity(&self) -> &str {
        match (&self.detour, self.streaming) {
            (Some(detour), _) => &detour.words,
            (None, Some(Stream::Text)) => "Writing",
            (None, Some(Stream::Thought)) => "Thinking",
            (None, Some(Stream::ToolArguments)) => "Preparing a tool call",
            (None, None) => "Waiting for the model",
        }
    }

    fn has_failed(&self) -> bool {
        matches!(self.outcome, Some((TurnOutcome::Error | TurnOutcome::Aborted, _)))
    }
}

impl Session {
    /// Opens a turn if the session is idle, and makes every earlier question about its end stale.
    pub(super) fn keep_turn_alive(&mut self) {
        self.clear(Deadline::Settle);
        self.epoch += 1;
        if self.phase.open_turn() {
            self.snapshot.result = None;
            self.snapshot.error = None;
            self.snapshot.last_text = None;
            self.snapshot.turn_started_at = Some(self.now.unix_ms);
            self.changed();
        }
    }

    pub(super) fn on_prompt_accepted(&mut self) {
        if self.phase.free_turn().is_some_and(|turn| turn.omp_loop != Loop::Working) {
            self.set(Deadline::Settle, SETTLE_DELAY);
        }
    }

    /// The prompt ran a command of omp's, and no model call comes of it.
    pub(super) fn on_prompt_consumed(&mut self, request: &str) {
        let Some(turn) = self.phase.free_turn() else { return };
        turn.complete();
        let message = turn.outbox.take_request(request);
        self.log_as_said(message);
        self.go_on_if_quiet();
    }

    pub(super) fn on_prompt_failed(&mut self, request: &str, reason: &Untrusted) {
        let Some(turn) = self.phase.free_turn() else { return };
        let is_working = turn.omp_loop == Loop::Working;
        if !is_working {
            turn.fail(reason.clone());
        }
        match turn.outbox.take_request(request) {
            Some(message) => self.report(
                vec![(message.delivery, message.text)],
                &format!("omp refused it ({})", reason.line(limits::ACTIVITY)),
            ),
            None if is_working => self.notice(&format!("omp failed on a message: {reason}")),
            None => {}
        }
        self.go_on_if_quiet();
    }

    pub(super) fn on_agent_start(&mut self) {
        self.keep_turn_alive();
        if let Some(turn) = self.phase.turn_mut() {
            turn.omp_loop = Loop::Working;
        }
        self.changed();
    }

    pub(super) fn on_model_call(&mut self) {
        self.snapshot.turns += 1;
        if let Some(turn) = self.phase.turn_mut() {
            turn.streaming = None;
            self.keep_turn_alive();
        }
        if !self.omp.bridge().gates_calls {
            self.admit_call();
        }
        self.changed_slightly();
    }

    pub(super) fn on_delta(&mut self, stream: Stream, text: Untrusted) {
        let Some(turn) = self.phase.turn_mut() else { return };
        turn.streaming = Some(stream);
        turn.detour = None;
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
        if message.is_assistant() {
            self.on_answer(message);
        } else if message.is_prompt() {
            let said = self.phase.turn_mut().and_then(|turn| turn.outbox.take_echoed(&message.text));
            self.log_as_said(said);
        } else {
            self.on_jobs_delivered(&message);
        }
    }

    fn on_answer(&mut self, message: Message) {
        let usage = message.usage;
        if !self.omp.bridge().counts_calls {
            self.count_call(None, &message.provider.unwrap_or_default(), &message.model.unwrap_or_default(), usage);
        }
        self.note_context(usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write));
        self.record_answer(message.text);
        self.changed();
        let model_is_at_fault = message.stop_reason == Some(StopReason::Error)
            && fallback::is_the_models_fault(
                message.error_status,
                message.error_message.as_deref().unwrap_or_default(),
            );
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
        let Some(turn) = self.phase.free_turn() else { return };
        turn.streaming = None;
        turn.detour = None;
        turn.model_is_at_fault = model_is_at_fault;
        turn.outcome = outcome;
        if turn.outcome.is_some() {
            self.set(Deadline::Settle, SETTLE_DELAY);
        }
    }

    pub(super) fn record_answer(&mut self, text: Untrusted) {
        let has_streamed = self.phase.turn_mut().is_some_and(|turn| std::mem::take(&mut turn.has_streamed));
        let Some(text) = text.unless_blank() else { return };
        if !has_streamed {
            self.tell_client(|| Update::Text(text.clone()));
        }
        if let Some(turn) = self.phase.turn_mut() {
            turn.text = text.tail(limits::LAST_TEXT);
            turn.text_is_whole = true;
            turn.answer = Some(text.head(limits::RESULT));
            if turn.hold.is_some() {
                turn.whole_answer = text.clone();
            }
        }
        self.effects.push(Effect::Log(Entry::Answer { text }));
    }

    pub(super) fn on_retry(&mut self, retry: &Retry) {
        let Retry { attempt, max_attempts, error_message } = retry;
        let words = format!("Retrying (attempt {attempt} of {max_attempts}): {}", error_message.line(limits::ERROR));
        self.begin_detour(Detour { is_retry: true, words: words.into() });
        self.fall_back_from_retry(*attempt, error_message);
    }

    pub(super) fn on_compaction(&mut self) {
        self.begin_detour(Detour { is_retry: false, words: Untrusted::new("Compacting the conversation") });
    }

    fn begin_detour(&mut self, detour: Detour) {
        self.tell_client(|| Update::Notice(detour.words.clone()));
        self.effects.push(Effect::Log(Entry::Notice { text: detour.words.clone() }));
        if let Some(turn) = self.phase.turn_mut() {
            turn.detour = Some(detour);
            self.keep_turn_alive();
        }
        self.changed();
    }

    pub(super) fn on_detour_end(&mut self) {
        let Some(turn) = self.phase.free_turn() else { return };
        turn.detour = None;
        if turn.outcome.is_some() {
            self.set(Deadline::Settle, SETTLE_DELAY);
        }
        self.changed();
    }

    pub(super) fn on_agent_end(&mut self, is_terminal: bool) {
        if !is_terminal {
            self.omp.note_background_work();
        }
        self.on_agent_gone(None);
        let verdict_follows = self.omp.reports_settling() && is_terminal;
        let Some(turn) = self.phase.free_turn() else { return };
        turn.streaming = None;
        turn.omp_loop = if is_terminal { Loop::Resting } else { Loop::Unfinished { is_logged: false } };
        if is_terminal {
            turn.detour = None;
            turn.complete();
        }
        let must_wait = verdict_follows || turn.outbox.has_written();
        // After a compaction, omp promises more and has nothing left to do.
        let may_be_the_last = turn.awaits_background_work() && !turn.has_failed();
        if must_wait || may_be_the_last {
            self.set(Deadline::Settle, SETTLE_DELAY);
        } else {
            self.clear(Deadline::Settle);
        }
        if !must_wait {
            self.go_on_if_quiet();
        }
        self.changed();
    }

    pub(super) fn on_prompt_result(&mut self, result: PromptResult) {
        let Some(request) = result.id.filter(|id| self.requests.is_prompt(id)) else { return };
        let Some(turn) = self.phase.free_turn() else { return };
        if let Some(status) = result.status {
            let known_error = turn.outcome.take().and_then(|(_, error)| error).filter(|_| status == TurnOutcome::Error);
            turn.outcome = Some((status, result.error.or(known_error)));
        }
        if result.agent_invoked == Some(false) {
            self.on_prompt_consumed(&request);
        } else if result.session_settled {
            self.on_settled();
        }
    }

    pub(super) fn on_settled(&mut self) {
        // With a message on its way, this speaks of the time before it.
        if let Some(turn) = self.phase.free_turn().filter(|turn| !turn.outbox.has_written()) {
            turn.detour = None;
            self.stop_awaiting_background();
        }
    }

    pub(super) fn stop_awaiting_background(&mut self) {
        if let Some(turn) = self.phase.free_turn() {
            turn.omp_loop = Loop::Resting;
            self.go_on_if_quiet();
        }
    }

    pub(super) fn ask_whether_settled(&mut self) {
        self.request(Request::GetState, Purpose::SettleCheck(self.epoch));
    }

    /// An omp that answers and is at rest has ended the turn without a word. Between two retries it only looks so.
    pub(super) fn on_probe_reply(&mut self, epoch: u64, verdict: Verdict) {
        let is_at_rest = verdict.as_ref().is_ok_and(|state| !state.is_streaming && !state.is_compacting);
        let is_omps = self.phase.free_turn().is_some_and(|turn| !turn.is_retrying() && !turn.is_with_a_script());
        if is_at_rest && is_omps && !self.has_open_approvals() {
            self.on_settle_check(epoch, verdict);
        }
    }

    pub(super) fn on_settle_check(&mut self, epoch: u64, verdict: Verdict) {
        let is_current = epoch == self.epoch;
        let Some(turn) = self.phase.free_turn().filter(|_| is_current) else { return };
        let Some(state) = verdict.ok().filter(|state| !state.is_streaming && !state.is_compacting) else {
            return self.set(Deadline::Settle, SETTLE_DELAY);
        };
        turn.detour = None;
        turn.omp_loop = match (turn.omp_loop, state.is_settled) {
            (unfinished @ Loop::Unfinished { .. }, None | Some(false)) => unfinished,
            (_, Some(false)) => Loop::Unfinished { is_logged: false },
            _ => Loop::Resting,
        };
        let vanished = turn.outbox.take_all_written();
        self.report(vanished, "omp dropped it");
        self.apply_state(&state);
        self.go_on_if_quiet();
        if self.phase.turn().is_some_and(Turn::awaits_background_work) {
            self.ask_for_pending_work();
        }
    }

    /// Once omp has answered all that it was given: the next follow-up, or the end.
    pub(super) fn go_on_if_quiet(&mut self) {
        // Each of these ends the turn in its own way.
        if self.is_winding_down() || self.is_moving_to_restart() {
            return;
        }
        let Some(turn) = self.phase.free_turn().filter(|turn| turn.is_quiet() && !turn.is_with_a_script()) else {
            return;
        };
        let is_held = turn.hold.is_some();
        if !is_held && !turn.has_failed() && self.release_follow_up() {
            return;
        }
        let Some(turn) = self.phase.free_turn() else { return };
        if let Loop::Unfinished { is_logged } = &mut turn.omp_loop {
            if !std::mem::replace(is_logged, true) {
                self.effects.push(Effect::Log(Entry::Notice { text: Untrusted::new(AWAITING_BACKGROUND) }));
            }
            return;
        }
        let no_answer = || (TurnOutcome::Error, Some(Untrusted::new("omp ended the turn without an answer")));
        let (outcome, error) = turn.outcome.clone().unwrap_or_else(no_answer);
        let model_is_at_fault = turn.model_is_at_fault;
        // omp may abort its turn as its input closes. That is the ending's doing, and the ending reports it.
        if self.phase.is_closing() && outcome != TurnOutcome::Completed {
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
        let because = if outcome == TurnOutcome::Aborted { "the turn was stopped" } else { "the turn failed" };
        self.report_unsent(because);
        self.clear(Deadline::Settle);
        self.requests.forget_prompts();
        self.end_turns_approvals();
        self.meter_turn_end();
        let Some(turn) = self.phase.take_turn() else { return };
        let snapshot = &mut self.snapshot;
        snapshot.last_turn = Some(outcome);
        snapshot.last_text = turn.last_text();
        snapshot.result = turn.answer;
        snapshot.error = error.map(|error| error.head(limits::ERROR));
        snapshot.active_tools.clear();
        self.effects.push(Effect::Log(Entry::TurnEnd { outcome, error: snapshot.error.clone() }));
    }

    /// Ends the waits.
    pub(super) fn settle(&mut self) {
        self.has_started = true;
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
