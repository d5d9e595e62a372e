//! Which hosts a sandbox may reach.
//!
//! A connection is judged twice: by the name that it asks for, before any look-up, and then by each address that the
//! name has. Only an address that has passed is dialled.

mod destination;
mod listed;
mod mirrors;
mod rules;
#[cfg(test)]
mod tests;
mod zone;

pub use destination::Destination;
pub use listed::ListedHost;
pub use mirrors::{mirrors_in, without_proxy};
pub use rules::{MAX_LOCAL_SERVICES, Refusal, Rules, Verdict};
pub use url::Host;
pub use zone::Zone;
