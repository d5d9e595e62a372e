//! What a published task says on a forge, and which forge a remote is on.

mod address;
mod description;
#[cfg(test)]
mod tests;

pub use address::RepositoryAddress;
pub use description::{Description, with_section, without_mentions};
