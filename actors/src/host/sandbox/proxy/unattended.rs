//! The watcher for a command that has no session, such as a check.

use std::sync::Mutex;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use lemon_omp_protocol::network::{Destination, Refusal};

use super::Watcher;
use crate::host::lock;

const MAX_REFUSALS: usize = 8;

/// It has nobody to ask, so under `ask` only listed hosts are reached.
#[derive(Default)]
pub struct Unattended {
    refusals: Mutex<Vec<Refusal>>,
}

impl Unattended {
    /// A line for each of the first few, to add to the command's output.
    pub fn refusals(&self) -> String {
        lock(&self.refusals).iter().map(|refusal| format!("{refusal}\n")).collect()
    }
}

impl Watcher for Unattended {
    fn approve<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, Result<(), Refusal>> {
        ready(Err(Refusal::nobody_to_ask(destination))).boxed()
    }

    fn allowed<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, ()> {
        tracing::debug!(%destination, "a confined command connects");
        ready(()).boxed()
    }

    fn refused<'a>(&'a self, refusal: &'a Refusal) -> BoxFuture<'a, ()> {
        let mut refusals = lock(&self.refusals);
        if refusals.len() < MAX_REFUSALS && !refusals.contains(refusal) {
            refusals.push(refusal.clone());
        }
        ready(()).boxed()
    }
}
