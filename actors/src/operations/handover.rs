//! What a supervisor knows of its sessions beyond the ledger, on its way to the next supervisor. It holds callers'
//! secrets, so a host passes it on in memory alone.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Services;
use crate::api::wire::CallerEnvironment;
use crate::api::{Data, Name, SessionId};
use crate::host::{Config, lock};
use crate::tree::client::{Client, ClientLink};
use crate::tree::invocation::LiveSession;

/// For a client to come back. Its sessions are then closed, as they are for any client that has left.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(60);

/// One version writes it and a later one reads it, so only add fields that may be missing.
#[doc(hidden)]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RestartHandover {
    #[serde(skip)]
    asked_by: Option<Arc<CallerEnvironment>>,
    /// A whole backlog may have one caller.
    callers: Vec<Arc<CallerEnvironment>>,
    /// By each client's key, the updates that it has not taken.
    clients: BTreeMap<Name, Vec<Data>>,
    sessions: BTreeMap<SessionId, SessionEntry>,
    /// The place in `callers` of whoever gave each task its work.
    tasks: BTreeMap<SessionId, usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SessionEntry {
    /// Its place in `callers`.
    caller: Option<usize>,
    client: Option<Name>,
}

/// What one session had before a restart.
#[derive(Default)]
pub struct HandedOver {
    /// The new settings, with its caller's variables.
    pub config: Option<Arc<Config>>,
    pub client: Option<ClientLink>,
}

/// Those from before a restart, by their keys.
#[derive(Clone, Default)]
pub struct UnclaimedClients(Arc<Mutex<BTreeMap<Name, Arc<Client>>>>);

impl RestartHandover {
    pub(super) fn of(sessions: &[Arc<LiveSession>], asked_by: Option<Arc<CallerEnvironment>>) -> Self {
        let mut handover = Self { asked_by, ..Self::default() };
        for session in sessions {
            let caller = session.config.caller.as_ref().map(|caller| handover.add_caller(caller));
            let client = session.client.as_ref().and_then(|link| handover.add_client(link));
            if !session.has_ended() {
                handover.sessions.insert(session.id.clone(), SessionEntry { caller, client });
            }
        }
        handover
    }

    pub(super) fn add_tasks(&mut self, configs: HashMap<SessionId, Arc<Config>>) {
        for (id, config) in configs {
            let Some(caller) = &config.caller else { continue };
            let place = self.add_caller(caller);
            self.tasks.insert(id.clone(), place);
            // Its session may have joined the queue as the tree was stopping.
            self.sessions.entry(id).or_insert(SessionEntry { caller: Some(place), client: None });
        }
    }

    /// The command that asked for the restart.
    pub fn asked_by(&self) -> Option<&CallerEnvironment> {
        self.asked_by.as_deref()
    }

    fn add_caller(&mut self, caller: &Arc<CallerEnvironment>) -> usize {
        if let Some(place) = self.callers.iter().position(|known| Arc::ptr_eq(known, caller)) {
            return place;
        }
        self.callers.push(caller.clone());
        self.callers.len() - 1
    }

    fn add_client(&mut self, link: &ClientLink) -> Option<Name> {
        let client = link.client()?;
        let key = client.make_key().inspect_err(|error| tracing::warn!(%error, "a client is not handed over")).ok()?;
        self.clients.entry(key.clone()).or_insert_with(|| client.untaken_updates());
        Some(key)
    }

    /// In the next supervisor.
    pub(crate) async fn receive(self, services: &Services, host: &Arc<Config>) -> BTreeMap<SessionId, HandedOver> {
        let mut configs = Vec::new();
        for caller in self.callers {
            configs.push(services.settings.refresh(host, Some(caller)).await.config);
        }
        for (id, place) in self.tasks {
            if let Some(config) = configs.get(place) {
                services.backlog.set_config(id, config.clone());
            }
        }
        let mut clients = BTreeMap::new();
        for (key, updates) in self.clients {
            clients.insert(key.clone(), Arc::new(Client::restored(key, &updates)));
        }
        let mut sessions = BTreeMap::new();
        for (id, SessionEntry { caller, client }) in self.sessions {
            let config = caller.and_then(|place| configs.get(place)).cloned();
            let client = client.and_then(|key| clients.get(&key)).map(|client| client.link(id.clone()));
            sessions.insert(id, HandedOver { config, client });
        }
        services.restarts.unclaimed_clients.keep_for_a_while(clients);
        sessions
    }
}

impl UnclaimedClients {
    /// Each can be claimed once.
    pub fn claim(&self, key: &Name) -> Option<Arc<Client>> {
        lock(&self.0).remove(key)
    }

    fn keep_for_a_while(&self, clients: BTreeMap<Name, Arc<Client>>) {
        if clients.is_empty() {
            return;
        }
        *lock(&self.0) = clients;
        let unclaimed = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(CLAIM_TIMEOUT).await;
            lock(&unclaimed.0).clear();
        });
    }
}
