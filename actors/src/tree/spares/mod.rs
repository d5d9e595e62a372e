//! The spares actor keeps booted omps that are like the one that was started last, so that the next need not boot.
//!
//! A spare has been told nothing, and nothing that it says is read, so it is no session: it has no slot, no history
//! and no record. This actor's crash drops their lifelines.

mod stamp;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use crate::admission::room;
use crate::api::Result;
use crate::omp::{Recipe, Worker};
use crate::tasks::Tasks;
use crate::tree::Tree;
use crate::{Config, folders, ids, keeper};

/// A stale one is never handed out. This is only how soon a fresh one is ready.
const CHECK_INTERVAL: Duration = Duration::from_secs(20);

pub enum SparesMsg {
    /// From an invocation, with the present stamp.
    Take(Recipe, String, RpcReplyPort<Option<Worker>>),
    /// From an invocation that has started, with the settings that the recipe was made of.
    Follow(Recipe, Arc<Config>),
    /// From its own task.
    Stamped(Recipe, Arc<Config>, String),
    /// From the root, which stops once they are gone.
    Dismiss(RpcReplyPort<()>),
    #[cfg(feature = "faults")]
    Panic,
}

/// A spare for this recipe, if one is fresh.
pub async fn take(tree: &Tree, recipe: &Recipe) -> Option<Worker> {
    let stamp = stamp::take(&tree.config, &recipe.omp, &recipe.cwd).await;
    tree.spares.ask_once(|reply| SparesMsg::Take(recipe.clone(), stamp, reply)).await?
}

pub struct Spares;

pub struct State {
    tree: Arc<Tree>,
    tasks: Tasks,
    checker: Option<tokio::task::AbortHandle>,
    kind: Option<(Recipe, String)>,
    /// How many are still to be started. One that dies by itself is not replaced, because the next would too.
    owed: usize,
    /// Oldest first.
    workers: Vec<Worker>,
}

impl Actor for Spares {
    type Msg = SparesMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<SparesMsg>, tree: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        Ok(State {
            tree,
            tasks: Tasks::new(myself.get_cell()),
            checker: None,
            kind: None,
            owed: 0,
            workers: Vec::new(),
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<SparesMsg>,
        message: SparesMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.discard(|worker| !worker.is_alive());
        match message {
            SparesMsg::Take(recipe, stamp, reply) => {
                let fits = state.kind == Some((recipe, stamp)) && !state.workers.is_empty();
                let _ = reply.send(fits.then(|| state.workers.remove(0)));
            }
            SparesMsg::Follow(recipe, config) => {
                state.owed = config.spares.saturating_sub(state.workers.len());
                let checker = state.tasks.spawn(async move {
                    loop {
                        let stamp = stamp::take(&config, &recipe.omp, &recipe.cwd).await;
                        if myself.cast(SparesMsg::Stamped(recipe.clone(), config.clone(), stamp)).is_err() {
                            return;
                        }
                        tokio::time::sleep(CHECK_INTERVAL).await;
                    }
                });
                state.checker.replace(checker).inspect(|earlier| earlier.abort());
            }
            SparesMsg::Stamped(recipe, config, stamp) => {
                let wanted = state.tree.host_config.borrow().spares;
                let kind = (recipe, stamp);
                if state.kind.as_ref() != Some(&kind) || state.workers.len() > wanted {
                    state.discard(|_| true);
                    state.owed = wanted;
                }
                if let Err(error) = state.fill(&kind.0, &config) {
                    tracing::warn!(%error, "cannot start a spare");
                }
                state.kind = Some(kind);
            }
            SparesMsg::Dismiss(reply) => {
                join_all(state.workers.drain(..).map(end)).await;
                let _ = reply.send(());
            }
            #[cfg(feature = "faults")]
            SparesMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }
}

fn end(mut worker: Worker) -> impl Future<Output = ()> {
    let (record, keeper) = (worker.record.clone(), worker.keeper.take());
    drop(worker);
    async move {
        if let Some(mut keeper) = keeper {
            let _ = tokio::time::timeout(CHECK_INTERVAL, keeper::reap(&mut keeper, async {})).await;
        }
        let _ = std::fs::remove_file(record);
    }
}

impl State {
    fn discard(&mut self, mut is_useless: impl FnMut(&mut Worker) -> bool) {
        for worker in self.workers.extract_if(.., |worker| is_useless(worker)) {
            self.tasks.spawn(end(worker));
        }
    }

    fn fill(&mut self, recipe: &Recipe, config: &Config) -> Result<()> {
        let mut booting = 1;
        // Sessions come first, so a spare must leave room for one.
        while self.owed > 0
            && !*self.tree.draining.borrow()
            && room::check(&self.tree, recipe.cwd.as_ref(), booting).is_ok()
        {
            (self.owed, booting) = (self.owed - 1, booting + 1);
            let record = folders::scratch_dir(&self.tree.config.state_dir).join(&*ids::named("spare", 6)?);
            self.workers.push(recipe.spawn(config, record, None)?);
        }
        Ok(())
    }
}
