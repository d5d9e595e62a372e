//! The one step of a merge that touches the user's checkout: moving a branch, with its index and files, to a commit.
//!
//! It runs as a process of its own, which finishes though the supervisor is killed. It holds git's `index.lock`
//! throughout, so no commit, switch or merge of the user's can come in between. The lock's content is the step itself:
//! if even this process is killed, the next one finishes or undoes what it finds there.

mod git;
mod obstacles;
mod step;
mod undo;

use std::io::{self, Write};
use std::path::PathBuf;

use nix::sys::signal::{SigHandler, Signal, signal};
pub use obstacles::is_midway;
use serde::{Deserialize, Serialize};

/// Set in the process that is to take the step. Its request comes on stdin, and its outcome goes to stdout.
pub const ROLE_VARIABLE: &str = "LEMON_OMP_CHECKOUT_STEP";

#[derive(Serialize, Deserialize)]
pub struct StepRequest {
    pub git: PathBuf,
    pub checkout: PathBuf,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    /// Says what would stop this step, and changes nothing. Its `new` may be a tree.
    Try(Step),
    Take(Step),
    /// Only deals with a step that was cut short.
    Recover,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The branch's full name; `None` for a detached HEAD.
    pub branch: Option<String>,
    pub old: String,
    pub new: String,
    /// For the reflog.
    pub reason: String,
}

impl Step {
    /// The ref that it moves.
    fn reference(&self) -> &str {
        self.branch.as_deref().unwrap_or("HEAD")
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// Nothing stands in the way, or nothing was left to recover.
    Clear,
    /// `is_checked_out` says that the checkout's files moved with the branch.
    Taken { is_checked_out: bool },
    /// The branch is no longer at `old`, or another worktree has checked it out.
    Outdated,
    /// The user is in the middle of a merge, a rebase or the like.
    Midway,
    /// Another git command holds this lock.
    Locked(PathBuf),
    /// The step would overwrite these uncommitted files.
    InTheWay(Vec<String>),
    /// The checkout is as it was.
    Failed(String),
    /// Some of its files may have been written.
    NotUndone(String),
}

/// Returns the process's exit status.
pub fn run() -> i32 {
    let outcome = serve_request().unwrap_or_else(|error| Outcome::Failed(error.to_string()));
    match report(&outcome) {
        Ok(()) => 0,
        Err(_) => 1,
    }
}

fn serve_request() -> io::Result<Outcome> {
    extern "C" fn carry_on(_: i32) {}
    // SAFETY: the handler does nothing. Unlike SIG_IGN it is not inherited, so git stops and the step is undone.
    unsafe { signal(Signal::SIGTERM, SigHandler::Handler(carry_on)) }?;
    let request = serde_json::from_reader(io::stdin())?;
    step::carry_out(request)
}

fn report(outcome: &Outcome) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(&serde_json::to_vec(outcome)?)?;
    stdout.flush()
}
