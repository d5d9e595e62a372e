//! All that touches this machine: processes, files, git and omp. Nothing here knows an actor.

pub mod beneath;
pub mod cgroup;
pub mod check_command;
pub mod checkout;
pub mod clock;
mod config;
pub mod folders;
pub mod forge;
pub mod git;
mod git_plumbing;
pub mod history;
pub mod ids;
pub mod keeper;
pub mod measures;
pub mod omp;
mod places;
mod programs;
pub mod room;
pub mod sandbox;
mod scratch;
pub mod source;
mod threads;

pub use config::{Config, Limits, SessionDir};
pub use scratch::Scratch;
pub use threads::{blocking, lock};
