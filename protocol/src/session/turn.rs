//! What is known of a user's turn: from a prompt until omp has nothing left to do for it.

use super::outbox::Outbox;
use crate::api::{Prompt, TurnOutcome, limits};
use crate::omp::frame::Stream;
use crate::queue::Fault;
use crate::text::Untrusted;

pub(super) const AWAITING_BACKGROUND: &str = "Waiting for background work";

#[derive(Debug, Default)]
pub(super) struct Turn {
    pub outbox: Outbox,
    pub agent_loop: AgentLoop,
    pub retry_or_compaction: Option<RetryOrCompaction>,
    pub hold: Option<ScriptHold>,
    /// How it would end if omp did no more.
    pub end: Option<TurnEnd>,
    pub model_is_at_fault: bool,
    /// Set if its last call failed as any task's would have.
    pub fault: Option<Fault>,
    pub streaming: Option<Stream>,
    /// The client has had text since the last whole answer.
    pub has_streamed: bool,
    /// The latest text of the model, whole or streaming; only its end is kept.
    text: Untrusted,
    text_is_whole: bool,
    /// The start of the last whole answer.
    answer: Option<Untrusted>,
    /// All of it, while a script waits for it.
    whole_answer: Untrusted,
}

/// omp's loop of model calls and tools.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum AgentLoop {
    #[default]
    Resting,
    Working,
    /// Its last end said that more will come.
    Unfinished {
        is_logged: bool,
    },
}

/// What omp does between two model calls.
#[derive(Debug)]
pub(super) enum RetryOrCompaction {
    /// With the attempt and its cause, in words.
    Retry(Untrusted),
    Compaction,
}

/// How a script holds a turn.
#[derive(Debug)]
pub(super) enum ScriptHold {
    /// The message waits for the start hook.
    Starting(Prompt),
    /// omp is idle. With the message as typed, until it has been run.
    Computing(Option<Prompt>),
    /// The job waits for omp's loop.
    Running,
}

#[derive(Clone, Debug)]
pub(super) struct TurnEnd {
    pub outcome: TurnOutcome,
    pub error: Option<Untrusted>,
}

impl TurnEnd {
    pub const COMPLETED: Self = Self { outcome: TurnOutcome::Completed, error: None };
    pub const ABORTED: Self = Self { outcome: TurnOutcome::Aborted, error: None };

    pub fn failed(error: Untrusted) -> Self {
        Self { outcome: TurnOutcome::Error, error: Some(error) }
    }
}

impl RetryOrCompaction {
    pub fn in_words(&self) -> &str {
        match self {
            Self::Retry(words) => words,
            Self::Compaction => "Compacting the conversation",
        }
    }
}

impl Turn {
    pub fn awaits_background_work(&self) -> bool {
        matches!(self.agent_loop, AgentLoop::Unfinished { .. }) && self.is_quiet()
    }

    /// omp has dealt with all that it was given.
    pub fn is_quiet(&self) -> bool {
        self.agent_loop != AgentLoop::Working && !self.outbox.has_written() && self.retry_or_compaction.is_none()
    }

    pub fn is_held(&self) -> bool {
        self.hold.is_some()
    }

    /// A script has the next move, and not omp.
    pub fn is_with_a_script(&self) -> bool {
        matches!(self.hold, Some(ScriptHold::Starting(_) | ScriptHold::Computing(_)))
    }

    pub fn is_retrying(&self) -> bool {
        matches!(self.retry_or_compaction, Some(RetryOrCompaction::Retry(_)))
    }

    pub fn has_failed(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.outcome != TurnOutcome::Completed)
    }

    /// Unless it has an outcome already.
    pub fn complete(&mut self) {
        if self.end.is_none() {
            self.end = Some(TurnEnd::COMPLETED);
        }
    }

    pub fn fail(&mut self, error: Untrusted) {
        self.end = Some(TurnEnd::failed(error));
    }

    /// Ends the hold, and gives the message that a script has not passed on.
    pub fn take_message_from_script(&mut self) -> Option<Prompt> {
        match self.hold.take()? {
            ScriptHold::Starting(message) | ScriptHold::Computing(Some(message)) => Some(message),
            ScriptHold::Computing(None) | ScriptHold::Running => None,
        }
    }

    pub fn add_text(&mut self, delta: &Untrusted) {
        if self.text_is_whole {
            self.text = Untrusted::default();
            self.text_is_whole = false;
        }
        self.text.push(delta);
        // Cut seldom, because a cut copies what stays.
        if self.text.len() > 8 * limits::LAST_TEXT {
            self.text = self.text.tail(limits::LAST_TEXT);
        }
        self.has_streamed = true;
    }

    pub fn set_answer(&mut self, answer: &Untrusted) {
        self.text = answer.tail(limits::LAST_TEXT);
        self.text_is_whole = true;
        self.answer = Some(answer.head(limits::RESULT));
        if self.is_held() {
            self.whole_answer = answer.clone();
        }
    }

    pub fn last_text(&self) -> Option<Untrusted> {
        self.text.tail(limits::LAST_TEXT).unless_blank()
    }

    pub fn into_answer(self) -> Option<Untrusted> {
        self.answer
    }

    pub fn take_whole_answer(&mut self) -> Untrusted {
        std::mem::take(&mut self.whole_answer)
    }

    /// What omp is doing when no tool runs.
    pub fn activity(&self) -> &str {
        if let Some(retry_or_compaction) = &self.retry_or_compaction {
            return retry_or_compaction.in_words();
        }
        match self.streaming {
            Some(Stream::Text) => "Writing",
            Some(Stream::Thought) => "Thinking",
            Some(Stream::ToolArguments) => "Preparing a tool call",
            None => "Waiting for the model",
        }
    }
}
