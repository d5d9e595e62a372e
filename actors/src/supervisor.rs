//! The life of one supervision tree, as its host sees it.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ractor::Actor;
use tokio::sync::watch;

use crate::admission::AdmissionMsg;
use crate::root::{Root, RootMsg};
use crate::tree::Tree;
use crate::{Config, Handle, Limits, Spent, clock, folders, ids, keeper, ledger, observe};

/// Long enough for a dead supervisor's keepers to finish. A slow worktree check goes on after it.
const RECOVERY_WAIT: Duration = Duration::from_secs(5);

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
    pub(crate) tree: Arc<Tree>,
    stopped: watch::Receiver<Option<Result<(), Failure>>>,
}

impl Supervisor {
    /// Takes the state folder, and ends the sessions that an earlier supervisor left unfinished in it.
    pub async fn start(config: Config) -> Result<Self, Failure> {
        if !keeper::is_available(&config) {
            return Err(Failure::NoKeeper);
        }
        let lock = lock(&config)?;
        let tree =
            Arc::new(Tree::new(config, ids::named("life", 8).map_err(|error| Failure::Start(error.to_string()))?));
        let verdict = watch::Sender::new(Err(Failure::GaveUp("its root crashed".to_owned())));
        let last_word = verdict.subscribe();
        let (_, root) = Actor::spawn(None, Root, (tree.clone(), verdict)).await.map_err(|error| match error {
            ractor::SpawnErr::StartupFailed(cause) => Failure::Start(cause.to_string()),
            other => Failure::Start(other.to_string()),
        })?;
        let (report, stopped) = watch::channel(None);
        tokio::spawn(async move {
            let _ = root.await;
            // Explicit, because a child that is between fork and exec shares the lock.
            let _ = lock.unlock();
            report.send_replace(Some(last_word.borrow().clone()));
        });
        let supervisor = Self { tree, stopped };
        let recovering = supervisor.tree.lives().filter(|live| live.is_left_over);
        let _ =
            tokio::time::timeout(RECOVERY_WAIT, join_all(recovering.map(async |live| live.until_ended().await))).await;
        Ok(supervisor)
    }

    /// A handle that sees every session and has every scope.
    pub fn operator(&self) -> Handle {
        Handle::operator(self.tree.clone())
    }

    /// Ends every session in order, the ledger last.
    pub async fn shutdown(&self) -> Result<(), Failure> {
        self.begin_shutdown();
        self.stopped().await
    }

    pub fn begin_shutdown(&self) {
        self.tree.root.tell(RootMsg::Shutdown);
    }

    /// They hold for what is admitted, and for the daily limits, from now on. Open sessions keep their own budgets.
    pub fn set_limits(&self, limits: Limits) {
        self.tree.set_limits(limits);
    }

    /// Asks [`Config::source`] now, and not only at the next start. Returns what would stop that start.
    #[doc(hidden)]
    pub async fn read_settings(&self) -> Option<crate::api::Error> {
        crate::source::read(&self.tree, None).await.refusal
    }

    /// Takes what the other hosts of a fleet have spent, and gives what this one has.
    #[doc(hidden)]
    pub fn share_spending(&self, elsewhere: Vec<Spent>) -> Spent {
        self.tree.spend.send_modify(|spend| spend.elsewhere = elsewhere);
        self.tree.spend.borrow().today(&self.tree.limits(), clock::unix_ms())
    }

    /// Whether the root, admission and the ledger all take a message. It does not return while one is stuck.
    pub async fn answers(&self) -> bool {
        let tree = &self.tree;
        tokio::try_join!(tree.root.ask(RootMsg::Ping), tree.admission.ask(AdmissionMsg::Ping), ledger::ping(tree))
            .is_ok()
    }

    /// Brings the gauges and the counters of cost up to date in the process's `metrics` recorder, for a scrape.
    pub async fn refresh_metrics(&self) {
        observe::register();
        let _ = observe::refresh(&self.tree).await;
    }

    /// A shutdown with no grace: processes are killed at once, and worktrees are kept unchecked.
    pub fn hurry(&self) {
        self.begin_shutdown();
        self.tree.hurried.send_replace(true);
    }

    /// Completes once the tree has stopped, for whatever reason.
    pub async fn stopped(&self) -> Result<(), Failure> {
        let verdict = self.stopped.clone().wait_for(Option::is_some).await.ok().and_then(|verdict| verdict.clone());
        verdict.unwrap_or(Ok(()))
    }

    /// Completes once no session is open or queued.
    pub async fn until_empty(&self) {
        let _ = self.tree.board.subscribe().wait_for(|board| board.is_empty()).await;
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.begin_shutdown();
    }
}

fn lock(config: &Config) -> Result<File, Failure> {
    let state_dir = &config.state_dir;
    let unusable = |error: std::io::Error| Failure::StateFolder(state_dir.clone(), error.to_string());
    if state_dir.is_relative() {
        return Err(unusable(std::io::Error::other("the path must be absolute")));
    }
    folders::make_private(&folders::run_dir(state_dir)).map_err(unusable)?;
    let file = folders::open_private(&folders::supervisor_lock(state_dir)).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => {
            let _ = std::fs::remove_dir_all(folders::scratch_dir(state_dir));
            folders::make_private(&folders::scratch_dir(state_dir)).map(|()| file).map_err(unusable)
        }
        Err(TryLockError::WouldBlock) => Err(Failure::InUse(state_dir.clone())),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}
