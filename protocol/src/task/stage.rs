//! Where a task is, and what can happen to it.

use serde::{Deserialize, Serialize};

use crate::api::{DiffSize, Millis, Prompt};
use crate::text::Untrusted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// For the tasks that it comes after.
    Waiting(Turn),
    /// Its session is to be queued.
    Starting(Turn),
    /// Its session is queued, at work or parked.
    Running,
    /// Its work is frozen and measured. The check runs only if the turn has not failed.
    Checking {
        turn_failure: Option<Untrusted>,
    },
    Ready,
    /// In the merge queue, which goes by `since`.
    Landing {
        since: Millis,
    },
    Landed {
        commit: Option<String>,
        worktree: Leftover,
    },
    Conflict,
    Failed,
    Dropped,
}

/// The worktree of a task that has landed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leftover {
    /// It is to be removed if nothing in it would be lost.
    Unexamined,
    Kept,
    Removed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// A new conversation on a clean base, which gets the whole prompt before `messages`.
    pub begins: bool,
    /// What it has spent so far no longer counts against its limits.
    pub renews_budget: bool,
    /// Our own words, such as those of a repair. They come first, and are of no use to a later turn.
    pub instruction: Option<Prompt>,
    /// A person's.
    pub messages: Vec<Prompt>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// All that it comes after are ready or have landed.
    Unblocked,
    /// One of them no longer is.
    Blocked,
    /// The ledger has its session in the queue.
    Started,
    NotStarted(Untrusted),
    TurnEnded(TurnEnd),
    Assessed(Assessment),
    NotAssessed(Untrusted),
    /// The merge queue says what it is doing with it.
    Landing(Untrusted),
    LeftQueue(Fate),
    Examined(Leftover),

    /// From a person, as are the rest.
    Reply(Prompt),
    Retry,
    Recheck,
    Land(Millis),
    /// A session that is not its own has worked in its worktree.
    Touched(TurnEnd),
    /// Its work has reached the target in some other way than by the merge queue.
    Merged(Option<String>),
    Drop(Untrusted),
}

#[derive(Clone, Debug, Default)]
pub struct TurnEnd {
    /// `None` if it completed.
    pub failure: Option<Untrusted>,
    /// A crash or a limit ended it, and it could go on from there.
    pub is_cut_off: bool,
    /// No model call of it was answered, so a person's messages are still to be acted on.
    pub had_no_answer: bool,
    /// It has reached a limit that a new prompt does not lift.
    pub is_out_of_budget: bool,
    /// What `completed` alone would hide, such as open todos.
    pub loose_ends: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// `None` if it changed nothing.
    pub work: Option<Work>,
    pub finding: Finding,
}

#[derive(Clone, Debug, Default)]
pub enum Finding {
    #[default]
    Unchecked,
    Checked(CheckRun),
    /// Only for a task that the merge queue has sent back.
    Conflict(Conflict),
    /// It cannot be merged as it is, for example in the middle of a rebase.
    Unfinished(Untrusted),
}

/// The work at the end of a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// All of it, as one commit on `parent`.
    pub commit: String,
    pub parent: String,
    pub tree: String,
    /// False where `parent` holds what the target never will in that form, such as the work of an earlier task.
    pub is_on_target: bool,
    pub size: DiffSize,
    pub marked: Vec<Untrusted>,
}

#[derive(Clone, Debug)]
pub struct CheckRun {
    pub command: Untrusted,
    /// Such as `exit status 1`; `None` if it passed.
    pub failure: Option<Untrusted>,
    /// The end of what it printed.
    pub output: Untrusted,
    /// Set if it ran on the work merged into the target.
    pub merged: Option<CatchUp>,
}

#[derive(Clone, Debug)]
pub struct Conflict {
    pub files: Vec<String>,
    pub catch_up: CatchUp,
}

/// How a worker takes its target in.
#[derive(Clone, Debug)]
pub struct CatchUp {
    pub target: String,
    /// A git command.
    pub command: String,
}

/// How a task leaves the merge queue.
#[derive(Clone, Debug)]
pub enum Fate {
    Landed {
        commit: Option<String>,
        note: Option<Untrusted>,
    },
    Conflict(Conflict),
    /// The check of the merged tree, or a hook, failed on it alone.
    Failed(CheckRun),
    /// Its files are no longer those that were checked and reviewed.
    Changed,
    /// For a cause that is not its own.
    Returned(Untrusted),
}

impl Fate {
    /// All that [`Self::word`] gives.
    pub const WORDS: [&str; 4] = ["landed", "conflict", "failed", "returned"];

    /// As a metric's label.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Landed { .. } => "landed",
            Self::Conflict(_) => "conflict",
            Self::Failed(_) => "failed",
            Self::Changed | Self::Returned(_) => "returned",
        }
    }
}
