//! Our operations, their data and their errors. These types are the wire format.

mod approval;
mod budget;
mod discovery;
mod error;
mod event;
pub mod limits;
mod operations;
mod owner;
pub mod params;
mod reference;
pub mod results;
mod snapshot;
mod usage;
mod values;
pub mod wire;
mod worktree;

pub use approval::*;
pub use budget::*;
pub use discovery::*;
pub use error::*;
pub use event::*;
pub use operations::*;
pub use owner::*;
pub use reference::reference_page;
pub use results::{Model, TranscriptMessage};
pub use snapshot::*;
pub use usage::*;
pub use values::*;
pub use worktree::*;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;
