//! All that a fleet needs to join many supervisors into one. The fleet only carries calls, events and tasks between
//! hosts; the rules about sessions stay in each supervisor.
//!
//! - [`LocalHost`] is this supervisor as a member: its slots, its spending, and the [`Duty`] loops that it supervises.
//! - [`LocalHost::with_relay`] makes a [`Handle`](crate::Handle) that gives every call to a [`Relay`].
//! - The relay runs a call here through the [`LocalCaller`]. To run it elsewhere it sends the caller's [`Identity`]
//!   along, of which [`LocalHost::caller`] makes a caller on that host.
//!
//! [`Identity`], [`Gap`] and [`Spent`] travel between hosts of different versions, so their JSON may only gain fields.

pub use crate::operations::{
    Duty, Gap, Identity, LocalCaller, LocalHost, Relay, Relayed, WaitTarget, end_task, wait_for_sessions,
};
use crate::supervisor::Supervisor;
pub use crate::tree::spending::Spent;

impl LocalHost {
    /// It does not keep the supervisor from stopping.
    pub fn of(supervisor: &Supervisor) -> Self {
        Self::new(supervisor.operator())
    }
}
