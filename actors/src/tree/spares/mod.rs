//! The spares actor owns booted omps that are like the one that was started last, so that the next need not boot.
//!
//! A spare has been told nothing, and nothing that it says is read, so it is no session: it has no slot, no history
//! and no record. This actor's crash drops their lifelines.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use tokio::task::AbortHandle;

use super::actor::{Address, Part, Tasks, answer, post};
use super::gateway::Gateway;
use super::lifecycle::Lifecycle;
use super::settings::Settings;
use crate::api::Result;
use crate::host::omp::{self, Launch, Launcher, Recipe, Worker};
use crate::host::room::Room;
use crate::host::{Config, blocking, folders, history, ids, keeper};

/// A stale one is never handed out. This is only how soon a fresh one is ready.
const CHECK_INTERVAL: Duration = Duration::from_secs(20);
const END_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Spares(Address<SparesMsg>);

#[derive(Clone)]
pub struct Arguments {
    pub launcher: Arc<dyn Launcher>,
    pub gateway: Gateway,
    pub settings: Settings,
    pub lifecycle: Lifecycle,
}

enum SparesMsg {
    /// From an invocation that is about to start.
    Take(Kind, RpcReplyPort<Option<Worker>>),
    /// From an invocation that has started, with the settings that the recipe was made of.
    Follow(Recipe, Arc<Config>),
    /// From its own task, each time that it has looked at the host.
    Checked(Kind, Arc<Config>, Room),
    /// From a shutdown. Answered once they are gone.
    EndAll(RpcReplyPort<()>),
}

/// Workers of one kind can stand for each other.
#[derive(PartialEq)]
struct Kind {
    recipe: Recipe,
    stamp: String,
}

impl Kind {
    async fn as_of_now(config: &Config, recipe: &Recipe) -> Self {
        Self { recipe: recipe.clone(), stamp: omp::stamp(config, recipe).await }
    }
}

impl Spares {
    pub fn part(&self, arguments: Arguments) -> Part {
        let spares = self.clone();
        Part::actor::<SparesActor>("spares", &self.0, arguments).finished_by(move || spares.clone().end_all())
    }

    /// A spare for this recipe, if one is fresh.
    pub async fn take(&self, config: &Config, recipe: &Recipe) -> Option<Worker> {
        let kind = Kind::as_of_now(config, recipe).await;
        self.0.ask_once(|reply| SparesMsg::Take(kind, reply)).await?
    }

    /// From now on the spares are made of this recipe.
    pub fn follow(&self, recipe: Recipe, config: Arc<Config>) {
        self.0.tell(SparesMsg::Follow(recipe, config));
    }

    async fn end_all(self) {
        self.0.ask_once(SparesMsg::EndAll).await;
    }
}

#[derive(Default)]
struct SparesActor;

struct State {
    arguments: Arguments,
    tasks: Tasks,
    checker: Option<AbortHandle>,
    kind: Option<Kind>,
    /// How many are still to be started. One that dies by itself is not replaced, because the next would too.
    owed: usize,
    /// Oldest first.
    workers: VecDeque<Worker>,
}

impl Actor for SparesActor {
    type Msg = SparesMsg;
    type State = State;
    type Arguments = Arguments;

    async fn pre_start(&self, myself: ActorRef<SparesMsg>, arguments: Arguments) -> Result<State, ActorProcessingErr> {
        let tasks = Tasks::new(myself.get_cell());
        Ok(State { arguments, tasks, checker: None, kind: None, owed: 0, workers: VecDeque::new() })
    }

    async fn handle(
        &self,
        myself: ActorRef<SparesMsg>,
        message: SparesMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.keep_only(Worker::is_alive);
        match message {
            SparesMsg::Take(kind, caller) if state.kind.as_ref() == Some(&kind) => {
                answer(caller, state.workers.pop_front())
            }
            SparesMsg::Take(_, caller) => answer(caller, None),
            SparesMsg::Follow(recipe, config) => {
                state.owed = config.spares.saturating_sub(state.workers.len());
                let checker = state.tasks.spawn(check_regularly(myself, recipe, config));
                if let Some(earlier) = state.checker.replace(checker) {
                    earlier.abort();
                }
            }
            SparesMsg::Checked(kind, config, room) => {
                let wanted = state.arguments.settings.host().spares;
                if state.kind.as_ref() != Some(&kind) || state.workers.len() > wanted {
                    state.keep_only(|_| false);
                    state.owed = wanted;
                }
                if let Err(error) = state.fill(&kind.recipe, &config, room).await {
                    tracing::warn!(%error, "cannot start a spare");
                }
                state.kind = Some(kind);
            }
            SparesMsg::EndAll(caller) => {
                join_all(state.workers.drain(..).map(|worker| end(worker, state.arguments.settings.host()))).await;
                answer(caller, ());
            }
        }
        Ok(())
    }
}

async fn check_regularly(spares: ActorRef<SparesMsg>, recipe: Recipe, config: Arc<Config>) {
    loop {
        let kind = Kind::as_of_now(&config, &recipe).await;
        let room = Room::measure(config.state_dir.clone(), recipe.cwd.clone().into()).await;
        post(&spares, SparesMsg::Checked(kind, config.clone(), room));
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

async fn end(Worker { stdin, stdout, process }: Worker, config: Arc<Config>) {
    drop(stdin);
    drop(stdout);
    let Some(mut process) = process else { return };
    process.lifeline.stop();
    let reaped = tokio::time::timeout(END_TIMEOUT, keeper::reap(&mut process.keeper, async {})).await;
    if !matches!(reaped, Ok(Ok(_))) {
        tracing::warn!("a spare's keeper was not seen to end");
    }
    blocking(move || {
        if let Err(error) = history::put_away(&config.state_dir, &folders::worker_name(&process.record_path)) {
            tracing::warn!(%error, "cannot remove a spare's history folder");
        }
        folders::discard_file(&process.record_path);
    })
    .await;
}

impl State {
    fn keep_only(&mut self, is_useful: impl Fn(&mut Worker) -> bool) {
        for mut worker in std::mem::take(&mut self.workers) {
            if is_useful(&mut worker) {
                self.workers.push_back(worker);
            } else {
                self.tasks.spawn(end(worker, self.arguments.settings.host()));
            }
        }
    }

    async fn fill(&mut self, recipe: &Recipe, config: &Arc<Config>, room: Room) -> Result<()> {
        let Arguments { launcher, gateway, settings, lifecycle } = &self.arguments;
        // Sessions come first, so a spare must leave room for one.
        let mut booting = 1;
        while self.owed > 0 && !lifecycle.is_draining() && room.check(&settings.limits(), booting).is_ok() {
            self.owed -= 1;
            booting += 1;
            let record = folders::scratch_dir(&config.state_dir).join(&*ids::named("spare", 6)?);
            let pass = gateway.pass()?;
            let order = Launch { config: config.clone(), recipe: recipe.clone(), record, session: None, pass };
            self.workers.push_back(omp::launch(launcher, order).await?);
        }
        Ok(())
    }
}
