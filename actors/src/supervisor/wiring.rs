//! The one place that says who may reach whom.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::watch;

use crate::api::{Data, Name};
use crate::host::Config;
use crate::host::omp::Launcher;
use crate::operations::{Handle, Services};
use crate::tree::admission::{self, Admission};
use crate::tree::approvals::{self, Approvals};
use crate::tree::board::Board;
use crate::tree::catalog::Catalog;
use crate::tree::events::EventBus;
use crate::tree::gateway::Gateway;
use crate::tree::janitor::{self, Janitor};
use crate::tree::ledger::Ledger;
use crate::tree::lifecycle::Lifecycle;
use crate::tree::notifier::Notifier;
use crate::tree::root::{self, Root};
use crate::tree::scripts::{self, Scripts};
use crate::tree::settings::Settings;
use crate::tree::spares::{self, Spares};
use crate::tree::spending::Spending;
use crate::tree::tasks::{self, Backlog};
use crate::tree::{invocation, monitor};

/// A tree that has not started.
pub struct Wiring {
    pub services: Arc<Services>,
    pub root: root::Arguments,
}

pub fn wire(config: Arc<Config>, launcher: Arc<dyn Launcher>, instance: Name) -> Wiring {
    let board_writer = watch::Sender::default();
    let stage_writer = watch::Sender::default();
    let board = Board::of(&board_writer);
    let lifecycle = Lifecycle::of(&stage_writer);
    let events = EventBus::default();
    let settings = Settings::new(config.clone());
    let spending = Spending::new(settings.clone());

    let root = Root::default();
    let ledger = Ledger::new(config.state_dir.clone());
    let admission = Admission::new(settings.clone(), board.clone());
    let approvals = Approvals::default();
    let catalog = Catalog::default();
    let notifier = Notifier::default();
    let scripts = Scripts::new(config.clone(), ledger.clone());
    let gateway = Gateway::default();
    let spares = Spares::default();
    let janitor = Janitor::default();
    let janitor_arguments = janitor::Arguments {
        config: config.clone(),
        ledger: ledger.clone(),
        lifecycle: lifecycle.clone(),
        open_sessions: open_sessions(board.clone()),
    };
    let backlog = Backlog::new(board.clone());
    let tasks_arguments = tasks::Arguments {
        admission: admission.clone(),
        board: board.clone(),
        janitor: janitor.clone(),
        ledger: ledger.clone(),
        lifecycle: lifecycle.clone(),
        notifier: notifier.clone(),
        settings: settings.clone(),
    };

    let services = Arc::new(Services {
        backlog: backlog.clone(),
        root: root.clone(),
        admission: admission.clone(),
        approvals: approvals.clone(),
        catalog: catalog.clone(),
        janitor: janitor.clone(),
        ledger: ledger.clone(),
        scripts: scripts.clone(),
        board: board.clone(),
        events: events.clone(),
        lifecycle: lifecycle.clone(),
        settings: settings.clone(),
        spending: spending.clone(),
        started_at: tokio::time::Instant::now(),
        instance,
        keys: Default::default(),
        restarts: Default::default(),
        revocations: Default::default(),
    });
    let invocation_services = Arc::new(invocation::Services {
        launcher: launcher.clone(),
        approver: Arc::new(approvals.clone()),
        gateway: gateway.clone(),
        janitor: janitor.clone(),
        ledger: ledger.clone(),
        notifier: notifier.clone(),
        scripts: scripts.clone(),
        spares: spares.clone(),
        events,
        lifecycle: lifecycle.clone(),
        settings: settings.clone(),
        spending: spending.clone(),
    });
    let parts = vec![
        ledger.part(),
        admission.part(admission::Arguments {
            root: root.port_for_admission(),
            settings: settings.clone(),
            spending,
            lifecycle: lifecycle.clone(),
            ledger: ledger.clone(),
            notifier: notifier.clone(),
        }),
        approvals.part(approvals::Arguments { board: board.clone(), ledger: ledger.clone() }),
        catalog.part(),
        monitor::part(monitor::Arguments { config: config.clone(), settings: settings.clone(), board, ledger }),
        notifier.part(lifecycle.clone()),
        scripts.part(operations_for_scripts(Handle::operator(services.clone(), config))),
        gateway.part(),
        spares.part(spares::Arguments { launcher, gateway, settings, lifecycle }),
        janitor.part(janitor_arguments),
        backlog.part(tasks_arguments),
    ];
    let root = root::Arguments { parts, invocation_services, admission, board: board_writer, stage: stage_writer };
    Wiring { services, root }
}

fn open_sessions(board: Board) -> janitor::OpenSessions {
    Arc::new(move || board.begun().collect())
}

fn operations_for_scripts(operator: Handle) -> scripts::Operations {
    let script = operator.named("a script");
    Arc::new(move |floor, method, params: Data| {
        // So that a session which this call opens as a client ends with it.
        let mut script = script.as_new_client();
        if let Some(floor) = floor {
            script = script.with_min_approval_mode(floor);
        }
        async move { script.call_json(&method, params.json()).await.map(Data::from) }.boxed()
    })
}
