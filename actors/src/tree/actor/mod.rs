//! What every actor is built from.

mod address;
mod mail;
mod part;
mod tasks;

pub use address::Address;
pub use mail::{Port, answer, post, until};
pub use part::Part;
pub use tasks::{OnCancel, Tasks};
