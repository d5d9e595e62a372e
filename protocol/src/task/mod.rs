//! Every rule about a task's way from its prompt to its target branch, with no I/O.
//!
//! ```text
//! Waiting ─▶ Starting ─▶ Running ─▶ Checking ─▶ Ready ─▶ Landing ─▶ Landed
//!               ▲                      │                    │
//!               └────── a repair ──────┴────────────────────┤
//!               └── a reply, a retry ── Failed, Conflict ◀──┘      any of them ─▶ Dropped
//! ```
//!
//! A [`Stage`] names the job that is due, and the job's result is an [`Event`]. The stage is stored before its job
//! begins, and every job can be repeated, so whoever finds a stage after a crash simply runs its job.

mod dependencies;
mod marks;
mod merge_queue;
mod messages;
mod progress;
mod stage;

pub use dependencies::{Cycle, order_of};
pub use marks::is_marked;
pub use merge_queue::MergeQueue;
pub use messages::commit_message;
pub use progress::Progress;
pub use stage::*;
