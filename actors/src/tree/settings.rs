//! The host's settings that are in force. They change only when its [`Source`](crate::Source) is asked, or when it
//! sets new limits.

use std::sync::Arc;

use tokio::sync::watch;

use crate::api::wire::CallerEnvironment;
use crate::api::{Budget, Error};
use crate::host::{Config, Limits, blocking};

#[derive(Clone)]
pub struct Settings {
    host: watch::Sender<Arc<Config>>,
    /// Those in a `Config` are only the first.
    limits: watch::Sender<Arc<Limits>>,
}

/// The settings as one caller has them now.
pub struct Refreshed {
    pub config: Arc<Config>,
    /// The limits that the caller's own variables set.
    pub budget: Budget,
    /// Why this caller may start no work.
    pub refusal: Option<Error>,
}

impl Settings {
    pub fn new(config: Arc<Config>) -> Self {
        Self { limits: watch::Sender::new(Arc::new(config.limits.clone())), host: watch::Sender::new(config) }
    }

    pub fn host(&self) -> Arc<Config> {
        self.host.borrow().clone()
    }

    pub fn watch_host(&self) -> watch::Receiver<Arc<Config>> {
        self.host.subscribe()
    }

    pub fn limits(&self) -> Arc<Limits> {
        self.limits.borrow().clone()
    }

    pub fn watch_limits(&self) -> watch::Receiver<Arc<Limits>> {
        self.limits.subscribe()
    }

    pub fn set_limits(&self, limits: Limits) {
        self.limits.send_replace(Arc::new(limits));
    }

    /// Asks the source of `config`, if it has one. The host's part of the answer is put in force.
    pub async fn refresh(&self, config: &Arc<Config>, caller: Option<Arc<CallerEnvironment>>) -> Refreshed {
        let Some(source) = config.source.clone() else {
            return Refreshed { config: config.clone(), budget: Budget::default(), refusal: None };
        };
        let reading = blocking({
            let source = source.clone();
            let caller = caller.clone();
            move || source.read(caller.as_deref())
        })
        .await;
        if *self.limits() != reading.host.limits {
            self.set_limits(reading.host.limits.clone());
        }
        self.host.send_replace(Arc::new(reading.host));
        let config = Config { source: Some(source), caller, ..reading.caller };
        Refreshed { config: Arc::new(config), budget: reading.budget, refusal: reading.refusal }
    }
}
