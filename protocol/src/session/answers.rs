//! What the model writes in a turn, and the retries and compactions between its calls.

use super::settling::SETTLE_DELAY;
use super::turn::{RetryOrCompaction, TurnEnd};
use super::{Deadline, Session, fallback};
use crate::api::{Entry, TurnOutcome, Update, limits};
use crate::omp::bridge::CallReport;
use crate::omp::frame::{Retry, Stream};
use crate::omp::message::{Message, StopReason};
use crate::queue::Fault;
use crate::text::Untrusted;

impl Session {
    pub(super) fn on_model_call_start(&mut self) {
        self.snapshot.turns += 1;
        self.outage.note_call(self.now.instant);
        if let Some(turn) = self.phase.turn_mut() {
            turn.streaming = None;
            self.keep_turn_alive();
        }
        if !self.omp.bridge().gates_calls {
            // It is too late to refuse this call. Past a limit, this stops the turn and so cuts the call off.
            self.admit_call();
        }
        self.changed_slightly();
    }

    pub(super) fn on_delta(&mut self, stream: Stream, text: Untrusted) {
        let Some(turn) = self.phase.turn_mut() else { return };
        turn.streaming = Some(stream);
        turn.retry_or_compaction = None;
        match stream {
            Stream::Text => {
                turn.add_text(&text);
                self.tell_client(|| Update::Text(text.clone()));
                self.log(Entry::TextDelta { text });
            }
            Stream::Thought => {
                self.tell_client(|| Update::Thought(text.clone()));
                self.log(Entry::ThoughtDelta { text });
            }
            Stream::ToolArguments => {}
        }
        self.changed_slightly();
    }

    pub(super) fn on_message(&mut self, message: Message) {
        if message.is_assistant() {
            self.on_answer(message);
        } else if message.is_prompt() {
            self.on_prompt_echoed(&message.text);
        } else {
            self.on_jobs_delivered(&message);
        }
    }

    fn on_prompt_echoed(&mut self, text: &str) {
        let Some(turn) = self.phase.turn_mut() else { return };
        if let Some(message) = turn.outbox.take_echoed(text) {
            self.log_as_said(message);
        }
    }

    fn on_answer(&mut self, message: Message) {
        let Message { text, stop_reason, error_status, error_message, usage, provider, model, .. } = message;
        if !self.omp.bridge().counts_calls {
            let provider = provider.unwrap_or_default();
            self.count_call(CallReport { provider, model: model.unwrap_or_default(), usage, ..CallReport::default() });
        }
        let request_tokens = usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        self.note_context(request_tokens);
        self.record_answer(text);
        self.changed();

        let stop_reason = stop_reason.unwrap_or(StopReason::Stop);
        if !matches!(stop_reason, StopReason::Error | StopReason::Aborted) {
            self.note_answer();
            self.outage.end();
        }
        if stop_reason == StopReason::Length {
            self.notice("The answer was cut off at the model's output limit");
        }
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        turn.streaming = None;
        turn.retry_or_compaction = None;
        turn.model_is_at_fault = stop_reason == StopReason::Error
            && fallback::is_the_models_fault(error_status, error_message.as_deref().unwrap_or_default());
        let failure = error_message.as_ref().filter(|_| stop_reason == StopReason::Error);
        turn.fault = failure.and_then(|message| Fault::of_model_call(error_status, message, self.now.unix_ms));
        turn.end = match stop_reason {
            StopReason::ToolUse => None,
            StopReason::Stop | StopReason::Length => Some(TurnEnd::COMPLETED),
            StopReason::Error => Some(TurnEnd { outcome: TurnOutcome::Error, error: error_message }),
            StopReason::Aborted => Some(TurnEnd::ABORTED),
        };
        let is_fault = turn.fault.is_some();
        if turn.end.is_some() {
            self.set_deadline(Deadline::Settle, SETTLE_DELAY);
        }
        if is_fault {
            self.note_fault();
        }
    }

    pub(super) fn record_answer(&mut self, text: Untrusted) {
        let mut has_streamed = false;
        if let Some(turn) = self.phase.turn_mut() {
            has_streamed = turn.has_streamed;
            turn.has_streamed = false;
        }
        let Some(text) = text.unless_blank() else { return };
        if !has_streamed {
            self.tell_client(|| Update::Text(text.clone()));
        }
        if let Some(turn) = self.phase.turn_mut() {
            turn.set_answer(&text);
        }
        self.log(Entry::Answer { text });
    }

    pub(super) fn on_retry(&mut self, retry: &Retry) {
        let Retry { attempt, max_attempts, error_message } = retry;
        let words = format!("Retrying (attempt {attempt} of {max_attempts}): {}", error_message.line(limits::ERROR));
        self.begin_retry_or_compaction(RetryOrCompaction::Retry(words.into()));
        self.parking.note_retry();
        self.fall_back_from_retry(*attempt, error_message);
    }

    pub(super) fn on_compaction(&mut self) {
        self.begin_retry_or_compaction(RetryOrCompaction::Compaction);
    }

    fn begin_retry_or_compaction(&mut self, which: RetryOrCompaction) {
        let text = Untrusted::new(which.in_words());
        self.tell_client(|| Update::Notice(text.clone()));
        self.log(Entry::Notice { text });
        if let Some(turn) = self.phase.turn_mut() {
            turn.retry_or_compaction = Some(which);
            self.keep_turn_alive();
        }
        self.changed();
    }

    pub(super) fn on_retry_or_compaction_end(&mut self) {
        let Some(turn) = self.phase.turn_unless_stopping() else { return };
        turn.retry_or_compaction = None;
        if turn.end.is_some() {
            self.set_deadline(Deadline::Settle, SETTLE_DELAY);
        }
        self.changed();
    }
}
