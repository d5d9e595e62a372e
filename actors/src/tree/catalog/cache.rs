//! Answers that are kept for a while, and the callers who wait for one that is being fetched.

use std::collections::HashMap;
use std::time::Duration;

use ractor::RpcReplyPort;
use tokio::time::Instant;

use crate::api::Result;
use crate::host::omp::Installed;
use crate::tree::actor::answer;

const KEPT_FOR: Duration = Duration::from_secs(10 * 60);

/// All that an answer depends on. The environment holds the keys, which decide the models.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub omp: Installed,
    pub environment_digest: String,
}

pub struct Cache<T> {
    values: HashMap<Key, (Instant, T)>,
    waiting: HashMap<Key, Vec<RpcReplyPort<Result<T>>>>,
    is_worth_keeping: fn(&T) -> bool,
}

#[derive(PartialEq)]
pub enum Lookup {
    Answered,
    /// A fetch is under way, and will answer this caller too.
    Joined,
    MustFetch,
}

impl<T: Clone + Send + 'static> Cache<T> {
    pub fn new(is_worth_keeping: fn(&T) -> bool) -> Self {
        Self { values: HashMap::new(), waiting: HashMap::new(), is_worth_keeping }
    }

    pub fn request(&mut self, key: &Key, caller: RpcReplyPort<Result<T>>) -> Lookup {
        self.values.retain(|_, (fetched, _)| fetched.elapsed() < KEPT_FOR);
        if let Some((_, value)) = self.values.get(key) {
            answer(caller, Ok(value.clone()));
            return Lookup::Answered;
        }
        let waiting = self.waiting.entry(key.clone()).or_default();
        waiting.push(caller);
        if waiting.len() == 1 { Lookup::MustFetch } else { Lookup::Joined }
    }

    pub fn fill(&mut self, key: Key, result: Result<T>) {
        for caller in self.waiting.remove(&key).unwrap_or_default() {
            answer(caller, result.clone());
        }
        if let Ok(value) = result
            && (self.is_worth_keeping)(&value)
        {
            self.values.insert(key, (Instant::now(), value));
        }
    }
}
