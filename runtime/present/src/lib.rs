//! What the command line, the panel and the web page show alike.

pub mod board;
pub mod card;
pub mod comments;
pub mod details;
pub mod diff;
pub mod format;
pub mod patch;
pub mod phrases;
pub mod question;
pub mod queue;
pub mod tail;
pub mod task;
#[cfg(test)]
mod tests;
pub mod tone;
pub mod transcript;
