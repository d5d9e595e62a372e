//! What only this supervisor knows of idempotency keys: which are in use, and what the ledger failed to store.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::tree::ledger::Claim;

/// What the ledger must still be told of a key. With no answer, that is that the key is free.
type Unsaved = Option<Claim>;

#[derive(Default)]
pub struct Keys(Mutex<HashMap<KeyName, Arc<Mutex<Unsaved>>>>);

#[derive(PartialEq, Eq, Hash)]
struct KeyName {
    owner: String,
    key: String,
}

impl Keys {
    /// Waits until no other request has this claim's key.
    pub async fn lock(&self, claim: &Claim) -> OwnedMutexGuard<Unsaved> {
        let mut keys = self.0.lock().await;
        keys.retain(|_, key| Arc::strong_count(key) > 1 || key.try_lock().is_ok_and(|unsaved| unsaved.is_some()));
        let name = KeyName { owner: claim.owner.clone(), key: claim.key.clone() };
        let key = keys.entry(name).or_default().clone();
        drop(keys);
        key.lock_owned().await
    }
}
