//! The life of one supervision tree, as its host sees it.

mod recovery;
mod state_folder;
mod wiring;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::api::Error;
use crate::host::omp::{KeeperLauncher, Launcher};
use crate::host::{Config, Limits, blocking, ids, keeper};
use crate::operations::{Handle, RestartHandover, Scraper, Services, Successor, park_and_stop};
use crate::tree::actor::until;
use crate::tree::ledger;
use crate::tree::lifecycle::Stage;
use crate::tree::root::Child;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    #[error("no keeper: call keeper::enter() first in main, or set Config::keeper to an installed lemon-omp")]
    NoKeeper,
    #[error("another supervisor is using {0}; stop it, or choose another state folder")]
    InUse(PathBuf),
    #[error("cannot use the state folder {0}: {1}")]
    StateFolder(PathBuf, String),
    #[error("{0}")]
    Start(String),
    #[error("the supervisor gave up: {0}")]
    GaveUp(String),
}

/// Dropping it begins a shutdown.
pub struct Supervisor {
    services: Arc<Services>,
    config: Arc<Config>,
    scraper: Scraper,
    stopped: watch::Receiver<Option<Result<(), Failure>>>,
}

impl Supervisor {
    /// Takes the state folder, and ends the sessions that an earlier supervisor left unfinished in it.
    pub async fn start(config: Config) -> Result<Self, Failure> {
        Self::start_with(config, Arc::new(KeeperLauncher)).await
    }

    /// The same, with another way to start workers.
    pub async fn start_with(config: Config, launcher: Arc<dyn Launcher>) -> Result<Self, Failure> {
        Self::start_after(config, launcher, RestartHandover::default()).await
    }

    /// For a host that can restart. `handover` is what [`handover`](Self::handover) gave the program before it.
    #[doc(hidden)]
    pub async fn take_over(
        config: Config,
        handover: RestartHandover,
        successor: Arc<dyn Successor>,
    ) -> Result<Self, Failure> {
        let supervisor = Self::start_after(config, Arc::new(KeeperLauncher), handover).await?;
        supervisor.services.restarts.successor.get_or_init(|| successor);
        Ok(supervisor)
    }

    /// Whether this version could take over the ledger of another process's supervisor. It blocks.
    #[doc(hidden)]
    pub fn check_ledger(state_dir: &Path) -> Result<(), Failure> {
        ledger::check_version(state_dir).map_err(Failure::Start)
    }

    async fn start_after(
        config: Config,
        launcher: Arc<dyn Launcher>,
        handover: RestartHandover,
    ) -> Result<Self, Failure> {
        let config = Arc::new(config);
        let lock = blocking({
            let config = config.clone();
            move || {
                if keeper::is_available(&config) {
                    state_folder::take(&config.state_dir)
                } else {
                    Err(Failure::NoKeeper)
                }
            }
        })
        .await?;
        let instance = ids::named("life", 8).map_err(|error| Failure::Start(error.to_string()))?;
        let wiring::Wiring { services, root } = wiring::wire(config.clone(), launcher, instance);
        let scraper = Scraper::new(root.parts.iter().map(|part| part.name).collect());
        let running = services.root.start(root).await.map_err(Failure::Start)?;

        let (report, stopped) = watch::channel(None);
        tokio::spawn(async move {
            let outcome = running.await.map_err(Failure::GaveUp);
            drop(lock);
            report.send_replace(Some(outcome));
        });
        let supervisor = Self { services, config, scraper, stopped };
        if let Err(error) = recovery::run(&supervisor.services, &supervisor.config, handover).await {
            supervisor.shutdown().await?;
            return Err(Failure::Start(error.to_string()));
        }
        Ok(supervisor)
    }

    /// A handle that sees every session and has every scope.
    pub fn operator(&self) -> Handle {
        Handle::operator(self.services.clone(), self.config.clone())
    }

    /// Ends every session in order, the ledger last.
    pub async fn shutdown(&self) -> Result<(), Failure> {
        self.begin_shutdown();
        self.stopped().await
    }

    pub fn begin_shutdown(&self) {
        self.services.restarts.call_off();
        self.services.root.advance(Stage::Stopping);
    }

    /// Like a shutdown, but each running task that came through the queue is parked at its next model call, and goes on
    /// under the next supervisor. One that does not get there in this time is ended.
    pub fn begin_shutdown_parking_tasks(&self, timeout: Duration) {
        self.services.restarts.call_off();
        tokio::spawn(park_and_stop(self.services.clone(), timeout));
    }

    /// Once the tree has stopped: what the next supervisor needs, if `omp.restart` stopped it.
    #[doc(hidden)]
    pub fn handover(&self) -> Option<RestartHandover> {
        self.services.restarts.handover(&self.services.backlog)
    }

    /// A shutdown with no grace: processes are killed at once, and worktrees are kept unchecked.
    pub fn hurry(&self) {
        self.services.restarts.call_off();
        self.services.root.advance(Stage::Hurried);
    }

    /// Completes once the tree has stopped, for whatever reason.
    pub async fn stopped(&self) -> Result<(), Failure> {
        until(self.stopped.clone(), Option::is_some).await;
        self.stopped.borrow().clone().unwrap_or(Ok(()))
    }

    /// Completes once no session is open or queued, and no task is being checked or landed.
    pub async fn until_empty(&self) {
        let Services { board, backlog, .. } = &*self.services;
        board.until_empty().await;
        while !backlog.is_idle() {
            backlog.until_idle().await;
            board.until_empty().await;
        }
    }

    /// They hold for what is admitted, and for the daily limits, from now on. Open sessions keep their own budgets.
    pub fn set_limits(&self, limits: Limits) {
        self.services.settings.set_limits(limits);
    }

    /// Asks [`Config::source`] now, and not only at the next start. Returns what would stop that start.
    #[doc(hidden)]
    pub async fn read_settings(&self) -> Option<Error> {
        self.services.settings.refresh(&self.config, None).await.refusal
    }

    /// Whether the root, admission and the ledger all take a message. It does not return while one is stuck.
    pub async fn answers(&self) -> bool {
        let Services { root, admission, ledger, .. } = &*self.services;
        tokio::try_join!(root.ping(), admission.ping(), ledger.ping()).is_ok()
    }

    /// The actors and loops that are running now.
    pub async fn children(&self) -> Vec<Child> {
        self.services.root.children().await
    }

    /// Brings the gauges and the counters of cost up to date in the process's `metrics` recorder, for a scrape.
    pub async fn refresh_metrics(&self) {
        if let Err(error) = self.scraper.refresh(&self.services).await {
            tracing::debug!(%error, "the metrics that come from the ledger keep their last values");
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.begin_shutdown();
    }
}
