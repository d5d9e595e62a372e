//! The state of what is on the screen: what is listed, folded and scrolled to. Nothing here calls the daemon.

pub mod conversation;
pub mod diff;
mod diff_lines;
pub mod list;
pub mod task;
mod tool_call;
