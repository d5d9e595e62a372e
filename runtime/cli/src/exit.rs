//! How a command ends.

use std::io;
use std::process::ExitCode;

use lemon_omp_protocol::api::{Class, Code, Error, Snapshot, Task, TaskState, TurnOutcome, failure};

pub const EXIT_STATUSES: &str = "Exit status: 0 done, 1 failed, 2 bad usage, 3 outcome unknown, 4 turn aborted, \
    5 parked on a question, 124 the wait timed out.";

/// In rising order of what a script most needs to hear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    Done,
    Asking,
    Aborted,
    Failed,
    Usage,
    TimedOut,
    OutcomeUnknown,
}

impl ExitStatus {
    pub fn after(session: &Snapshot) -> Self {
        if session.is_parked_on_question() {
            return Self::Asking;
        }
        if session.status.is_busy() {
            return Self::Done;
        }
        match session.outcome() {
            None | Some(TurnOutcome::Completed) => Self::Done,
            Some(TurnOutcome::Error) => Self::Failed,
            Some(TurnOutcome::Aborted) => Self::Aborted,
        }
    }

    pub fn of_task(task: &Task) -> Self {
        match task.state {
            TaskState::Conflict | TaskState::Failed => Self::Failed,
            // It comes after one that has failed.
            TaskState::Waiting if task.needs_person => Self::Failed,
            TaskState::Asking => Self::Asking,
            TaskState::Dropped => Self::Aborted,
            _ => Self::Done,
        }
    }

    pub fn for_code(code: Option<Code>) -> Self {
        if code == Some(Code::OutcomeUnknown) { Self::OutcomeUnknown } else { Self::Failed }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(exit: ExitStatus) -> Self {
        Self::from(match exit {
            ExitStatus::Done => 0,
            ExitStatus::Failed => 1,
            ExitStatus::Usage => 2,
            ExitStatus::OutcomeUnknown => 3,
            ExitStatus::Aborted => 4,
            ExitStatus::Asking => 5,
            ExitStatus::TimedOut => 124,
        })
    }
}

pub enum CommandError {
    Failed(Error),
    Usage(Error),
    /// Whoever read our output has had enough.
    ClosedPipe,
}

impl CommandError {
    pub fn usage(message: impl std::fmt::Display) -> Self {
        Self::Usage(Class::InvalidParams.error(message))
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for CommandError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::Failed(failure(error)) }
    }
}

pub type CommandResult<T = ExitStatus> = Result<T, CommandError>;
