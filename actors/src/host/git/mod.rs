//! Git, and the files of worktrees.

pub mod admin;
pub mod capture;
pub mod command;
pub mod filters;
pub mod fingerprint;
pub mod intent;
pub mod lfs;
pub mod nested;
pub mod origin;
pub mod record;
pub mod repository;
pub mod site;
pub mod submodules;

pub use fingerprint::SetupFiles;
pub use intent::Intent;
pub use origin::{LeftBehind, Origin};
pub use record::WorktreeRecord;
pub use repository::{Repository, head_of, worktree_around};
