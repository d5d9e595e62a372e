//! The five colours that a state can have, on a terminal and on the page.

use anstyle::Style;
use lemon_omp_protocol::api::{CheckVerdict, NeedsPerson, Snapshot, Status, Task, TaskState, TurnOutcome};

use crate::format::{BAD, BUSY, DIM, GOOD, WARN};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Warn,
    Busy,
    Quiet,
}

impl Tone {
    pub fn style(self) -> Style {
        match self {
            Self::Good => GOOD,
            Self::Bad => BAD,
            Self::Warn => WARN,
            Self::Busy => BUSY,
            Self::Quiet => DIM,
        }
    }

    pub fn of_outcome(outcome: TurnOutcome) -> Self {
        match outcome {
            TurnOutcome::Completed => Self::Good,
            TurnOutcome::Error => Self::Bad,
            TurnOutcome::Aborted => Self::Warn,
        }
    }

    pub fn of_session(session: &Snapshot) -> Self {
        // A limit or an error has the colour of the outcome that it caused.
        if let Some(NeedsPerson::Unreachable | NeedsPerson::Approval | NeedsPerson::Question | NeedsPerson::Stalled) =
            session.needs_person()
        {
            return Self::Warn;
        }
        match session.status {
            Status::Queued => Self::Quiet,
            Status::Starting | Status::Running => Self::Busy,
            Status::Failed => Self::Bad,
            Status::Idle | Status::Closed => session.last_turn.map_or(Self::Quiet, Self::of_outcome),
        }
    }

    pub fn of_task(task: &Task) -> Self {
        match task.state {
            TaskState::Ready | TaskState::Landed => Self::Good,
            TaskState::Conflict | TaskState::Failed => Self::Bad,
            TaskState::Asking | TaskState::Paused => Self::Warn,
            TaskState::Waiting if task.needs_person => Self::Warn,
            TaskState::Working | TaskState::Checking | TaskState::Landing => Self::Busy,
            TaskState::Waiting | TaskState::Queued | TaskState::Dropped => Self::Quiet,
        }
    }

    pub fn of_check(task: &Task) -> Self {
        match task.check {
            CheckVerdict::Passed => Self::Good,
            CheckVerdict::Failed => Self::Bad,
            CheckVerdict::Unchecked if task.state == TaskState::Ready => Self::Warn,
            CheckVerdict::Unchecked => Self::Quiet,
        }
    }
}
