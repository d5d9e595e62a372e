//! The files of a workspace that omp runs, or that tell it what to run, with nobody being asked.
//!
//! All here blocks. `bridge/workspace.ts` is the part that works inside omp.

mod content;
mod guard;
mod places;

pub use content::Content;
pub use guard::{Guard, asks_by_own_settings};
pub use places::{Code, find};

#[cfg(test)]
mod tests;
