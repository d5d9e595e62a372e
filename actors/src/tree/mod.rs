//! The supervision tree: a folder for each actor, and a file for each piece of state that several of them read.
//!
//! An actor's folder has a handle that others call, its messages, and the `Arguments` that name all it can touch.

pub mod actor;
pub mod admission;
pub mod approvals;
pub mod board;
pub mod catalog;
pub mod client;
pub mod events;
pub mod gateway;
pub mod invocation;
pub mod janitor;
pub mod ledger;
pub mod lifecycle;
pub mod monitor;
pub mod notifier;
pub mod root;
pub mod scripts;
pub mod settings;
pub mod spares;
pub mod spending;
pub mod tasks;
