//! Git, and the files of worktrees. Nothing here takes turns or stores a record; the janitor does both.
//!
//! An `async fn` here leaves its file calls to a blocking thread. A plain `fn` that reads files is for such a thread.
//!
//! `private/` builds on the plain command, a worktree's site and the settings, and `workspace/` on `private/`. Neither
//! knows a worktree's record, or how one is made.

mod admin;
pub mod attachments;
pub mod bundle;
mod capture;
pub mod check;
mod command;
mod drivers;
mod enclosed;
mod errors;
mod filters;
mod fingerprint;
mod git_dirs;
mod hooks;
mod index_copy;
mod intent;
mod left_behind;
mod lender;
mod lfs;
pub mod locate;
mod lockable;
mod making;
pub mod mergeable;
mod message_file;
mod nested;
pub mod node_modules;
mod origin;
mod own_changes;
mod private;
mod queries;
mod record;
pub mod refusal;
mod remote;
pub mod removal;
mod repository;
pub mod review;
pub mod rewind;
mod settings;
mod setup_files;
mod site;
pub mod submodules;
mod target;
mod usage;
mod workspace;

pub use capture::{Capture, MergeResult};
pub use errors::io_failure;
pub use fingerprint::Manifest;
pub use hooks::{Hooks, copy_ignored_hooks};
pub use index_copy::Objects;
pub use intent::{Frozen, Intent, Moving, write_changes};
pub use left_behind::LeftBehind;
pub use making::Registration;
pub use message_file::MessageFile;
pub use origin::{Origin, join_subfolder};
pub use record::{Landed, WorktreeRecord};
pub use remote::Route;
pub use repository::{Repository, has_git_entry, head_of, worktree_around};
pub use setup_files::SetupFiles;
pub use site::Site;
pub use target::Target;
pub use usage::DiskUsage;
pub use workspace::Workspace;
