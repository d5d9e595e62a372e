//! What a task or a session needs next, which is how the screens sort them.

use super::{Snapshot, Status, Task, TaskState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// It is stuck until a person decides or mends something.
    You,
    /// Its work waits to be read.
    Review,
    Working,
    /// It goes on by itself, when a slot, its provider or another task allows.
    Waiting,
    Done,
}

impl Lane {
    pub const ALL: [Self; 5] = [Self::You, Self::Review, Self::Working, Self::Waiting, Self::Done];

    pub fn needs_person(self) -> bool {
        matches!(self, Self::You | Self::Review)
    }
}

impl Task {
    /// `session` is its own, if that is known.
    pub fn lane(&self, session: Option<&Snapshot>) -> Lane {
        match self.state {
            TaskState::Asking | TaskState::Conflict | TaskState::Failed => Lane::You,
            TaskState::Waiting if self.needs_person => Lane::You,
            TaskState::Working if session.is_some_and(|session| session.needs_person().is_some()) => Lane::You,
            TaskState::Ready => Lane::Review,
            TaskState::Working | TaskState::Checking | TaskState::Landing => Lane::Working,
            TaskState::Waiting | TaskState::Queued | TaskState::Paused => Lane::Waiting,
            TaskState::Landed | TaskState::Dropped => Lane::Done,
        }
    }
}

impl Snapshot {
    /// For a session that is no task.
    pub fn lane(&self) -> Lane {
        match self.status {
            _ if self.needs_person().is_some() => Lane::You,
            Status::Idle => Lane::Review,
            Status::Starting | Status::Running => Lane::Working,
            Status::Queued => Lane::Waiting,
            Status::Closed | Status::Failed => Lane::Done,
        }
    }
}
