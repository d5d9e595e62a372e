//! What every part of one supervisor can reach: the configuration, the addresses and the published state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use crate::address::Address;
use crate::admission::AdmissionMsg;
use crate::admission::spend::Spend;
use crate::api::{Budget, Host, HostState, LimitKind, Name, Owner, Published, SessionId, Snapshot, Status};
use crate::approvals::ApprovalsMsg;
use crate::catalog::CatalogMsg;
use crate::invocation::Live;
use crate::janitor::JanitorMsg;
use crate::keys::Keys;
use crate::ledger::LedgerMsg;
use crate::monitor::MonitorMsg;
use crate::notifier::NotifierMsg;
use crate::root::RootMsg;
use crate::scripts::{Loaded, ScriptsMsg};
use crate::spares::SparesMsg;
use crate::{Config, Limits, clock};

const EVENT_BACKLOG: usize = 1024;

/// One supervisor, as one caller or one session sees it.
pub struct Tree {
    /// The settings and the environment of that caller, as they were last read.
    pub config: Arc<Config>,
    shared: Arc<Shared>,
}

impl std::ops::Deref for Tree {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

pub struct Shared {
    /// The host's own settings, as they were last read.
    pub host_config: watch::Sender<Arc<Config>>,
    pub born: Instant,
    /// Tells this supervisor from earlier ones in the same state folder.
    pub life: Name,
    pub root: Address<RootMsg>,
    pub ledger: Address<LedgerMsg>,
    pub admission: Address<AdmissionMsg>,
    pub approvals: Address<ApprovalsMsg>,
    pub janitor: Address<JanitorMsg>,
    pub catalog: Address<CatalogMsg>,
    pub monitor: Address<MonitorMsg>,
    pub notifier: Address<NotifierMsg>,
    pub spares: Address<SparesMsg>,
    pub scripts: Address<ScriptsMsg>,
    pub scripts_loaded: watch::Sender<Loaded>,
    /// The ones in force; those in `config` are only the first.
    pub limits: watch::Sender<Arc<Limits>>,
    pub spend: watch::Sender<Spend>,
    pub keys: Keys,
    /// The models that have metrics of their own.
    pub labelled_models: watch::Sender<BTreeSet<String>>,
    /// Set once nothing more is to be admitted.
    pub draining: watch::Sender<bool>,
    /// Set once the work that is under way is to end too.
    pub stopping: watch::Sender<bool>,
    /// The sessions whose last state the ledger does not have yet. Only the root writes it.
    pub board: watch::Sender<BTreeMap<SessionId, Arc<Live>>>,
    pub events: broadcast::Sender<Arc<Published>>,
    /// Changes whenever a token is revoked.
    pub revocations: watch::Sender<()>,
    /// Set once a shutdown is to skip every grace.
    pub hurried: watch::Sender<bool>,
}

impl Tree {
    pub fn new(config: Config, life: Name) -> Self {
        let config = Arc::new(config);
        let shared = Shared {
            host_config: watch::Sender::new(config.clone()),
            limits: watch::Sender::new(Arc::new(config.limits.clone())),
            monitor: Address::default(),
            notifier: Address::default(),
            scripts: Address::default(),
            spares: Address::default(),
            scripts_loaded: watch::Sender::default(),
            spend: watch::Sender::default(),
            keys: Keys::default(),
            labelled_models: watch::Sender::default(),
            draining: watch::Sender::new(false),
            stopping: watch::Sender::new(false),
            born: Instant::now(),
            life,
            approvals: Address::default(),
            revocations: watch::Sender::new(()),
            root: Address::default(),
            ledger: Address::default(),
            admission: Address::default(),
            janitor: Address::default(),
            catalog: Address::default(),
            board: watch::Sender::default(),
            events: broadcast::Sender::new(EVENT_BACKLOG),
            hurried: watch::Sender::new(false),
        };
        Self { config, shared: Arc::new(shared) }
    }

    pub fn with_config(&self, config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self { config, shared: self.shared.clone() })
    }

    /// The budget of a session that brings none.
    pub fn default_budget(&self) -> Budget {
        if self.config.caller.is_some() { self.config.limits.budget } else { self.limits().budget }
    }

    pub fn set_limits(&self, limits: Limits) {
        self.limits.send_replace(Arc::new(limits));
        self.admission.tell(AdmissionMsg::Recheck);
    }

    pub fn lives(&self) -> impl Iterator<Item = Arc<Live>> + use<> {
        self.board.borrow().values().cloned().collect::<Vec<_>>().into_iter()
    }

    pub fn on_board(&self) -> impl Iterator<Item = Arc<Snapshot>> + use<> {
        self.lives().map(|live| live.snapshot()).collect::<Vec<_>>().into_iter()
    }

    /// The sessions that hold a slot.
    pub fn open_sessions(&self) -> impl Iterator<Item = Arc<Snapshot>> + use<> {
        self.on_board().filter(|session| !session.status.has_ended() && session.status != Status::Queued)
    }

    pub fn host(&self) -> Host {
        let config = self.host_config.borrow().clone();
        Host {
            name: config.host_name.clone(),
            state: if *self.draining.borrow() { HostState::Draining } else { HostState::Up },
            slots: self.limits().max_sessions,
            open: self.open_sessions().count(),
            queued: self.on_board().filter(|session| session.status == Status::Queued).count(),
            labels: config.labels.clone(),
            workspaces: config.workspaces.keys().cloned().collect(),
        }
    }

    pub fn limits(&self) -> Arc<Limits> {
        self.limits.borrow().clone()
    }

    /// A daily limit that this owner has reached.
    pub fn daily_limit(&self, owner: &Owner) -> Option<LimitKind> {
        let shares = self.spend.borrow().shares(&self.limits(), Some(owner), clock::unix_ms());
        shares.into_iter().find_map(|(limit, used)| (used >= 1.0).then_some(limit))
    }

    pub fn has_daily_limits(&self) -> bool {
        let limits = self.limits();
        let shared = limits.daily_cost.or(self.spend.borrow().fleet_limit(&limits));
        shared.or(limits.owner_daily_cost).is_some() || !limits.owner_daily_costs.is_empty()
    }

    pub async fn until_stopping(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    pub async fn until_hurried(&self) {
        let _ = self.hurried.subscribe().wait_for(|hurried| *hurried).await;
    }
}
