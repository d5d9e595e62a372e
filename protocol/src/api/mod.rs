//! Our operations, their data and their errors. These types are the wire format.

mod approval;
mod budget;
mod client;
mod conversation;
mod data;
mod discovery;
mod error;
mod event;
mod fleet;
pub mod limits;
mod needs_person;
mod operations;
mod owner;
pub mod params;
mod park;
mod parsing;
mod question;
mod reference;
mod remedy;
pub mod results;
pub mod script;
mod snapshot;
mod summary;
mod usage;
mod values;
pub mod wire;
mod words;
mod worktree;

pub use approval::*;
pub use budget::*;
pub use client::*;
pub use conversation::*;
pub use data::Data;
pub use discovery::*;
pub use error::*;
pub use event::*;
pub use fleet::*;
pub use needs_person::NeedsPerson;
pub use operations::*;
pub use owner::*;
pub use park::*;
pub use parsing::parse_params;
pub use question::*;
pub use reference::reference_page;
pub use remedy::Remedy;
pub use results::{Model, TranscriptMessage};
pub use snapshot::*;
pub use summary::counted;
pub use usage::*;
pub use values::*;
pub use worktree::*;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;
