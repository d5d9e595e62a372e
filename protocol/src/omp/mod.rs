//! omp's side of the conversation: its RPC frames, its model catalog and its session files.

pub mod bridge;
pub mod catalog;
mod decoder;
pub mod frame;
pub mod gateway;
pub mod history;
mod json;
pub mod message;
mod request;
mod stderr;

pub use decoder::Decoder;
pub use frame::Frame;
pub use request::{Queueing, Request};
pub use stderr::StderrTail;

/// The version that the whole suite runs on, and that hints name.
pub const TESTED_OMP: &str = "18.2.3";

pub fn install_command() -> String {
    format!("npm install -g bun @oh-my-pi/pi-coding-agent@{TESTED_OMP}")
}
