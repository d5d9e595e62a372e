//! What the operations of one supervisor can reach. No actor gets this.

use tokio::sync::watch;
use tokio::time::Instant;

use super::Restarts;
use super::keys::Keys;
use crate::api::{Host, HostState, Name, Status};
use crate::tree::admission::Admission;
use crate::tree::approvals::Approvals;
use crate::tree::board::Board;
use crate::tree::catalog::Catalog;
use crate::tree::events::EventBus;
use crate::tree::janitor::Janitor;
use crate::tree::ledger::Ledger;
use crate::tree::lifecycle::Lifecycle;
use crate::tree::root::Root;
use crate::tree::scripts::Scripts;
use crate::tree::settings::Settings;
use crate::tree::spending::Spending;
use crate::tree::tasks::Backlog;

pub struct Services {
    pub root: Root,
    pub admission: Admission,
    pub approvals: Approvals,
    pub backlog: Backlog,
    pub catalog: Catalog,
    pub janitor: Janitor,
    pub ledger: Ledger,
    pub scripts: Scripts,

    pub board: Board,
    pub events: EventBus,
    pub lifecycle: Lifecycle,
    pub settings: Settings,
    pub spending: Spending,

    pub started_at: Instant,
    /// Tells this supervisor from earlier ones in the same state folder.
    pub instance: Name,
    pub keys: Keys,
    pub restarts: Restarts,
    /// Changes whenever a token is revoked.
    pub revocations: watch::Sender<()>,
}

impl Services {
    pub fn host(&self) -> Host {
        let config = self.settings.host();
        Host {
            name: config.host_name.clone(),
            state: if self.lifecycle.is_draining() { HostState::Draining } else { HostState::Up },
            slots: self.settings.limits().max_sessions,
            open: self.board.open().count(),
            queued: self.board.snapshots().filter(|session| session.status == Status::Queued).count(),
            labels: config.labels.clone(),
            workspaces: config.workspaces.keys().cloned().collect(),
        }
    }
}
