//! An invocation owns one run of omp: the keeper, the driver, and the way from a slot to a freed slot.
//!
//! ```text
//! Preparing ──▶ Running ──▶ Ending
//!     └───────────────────────▲
//! ```
//! A queued task waits for its slot while Preparing. Its crash drops the lifeline, so the keeper sweeps; the root then starts one that only runs the ending.

mod cgroup;
mod ending;
mod holds;
mod live;
mod prepare;
pub mod recorder;
mod ring;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use lemon_omp_protocol::omp::StderrTail;
use lemon_omp_protocol::session::{Ending, History, SessionOptions};
pub use live::Live;
use prepare::Prepared;
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use crate::api::{Code, Error, ExitReason, ModelSelector, Prompt, Result, Status, Thinking};
use crate::driver::{Driver, DriverMsg, Wiring};
use crate::janitor::Origin;
use crate::keeper::{self, Lifeline};
use crate::omp::Worker;
use crate::root::RootMsg;
use crate::spares::SparesMsg;
use crate::tasks::Tasks;
use crate::tree::Tree;
use crate::{Config, folders, ids, observe};

/// How to start a session, beyond what its first snapshot says. A queued task's is stored.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Plan {
    pub prompt: Option<Prompt>,
    pub history: History,
    /// The session file to resume or to fork.
    pub stored: Option<PathBuf>,
    pub model: Option<ModelSelector>,
    pub fallback_model: Option<ModelSelector>,
    pub thinking: Option<Thinking>,
    /// The caller or the record chose the approval mode; it is not merely the floor.
    pub is_mode_chosen: bool,
    pub is_queued: bool,
    /// Its caller's settings go with a restart, but these two must hold.
    pub is_without_extensions: bool,
    pub declines_approvals: bool,
    /// Set where a worktree is to be made.
    pub origin: Option<Origin>,
    /// Of a conversation that moves to a new worktree, which needs the files that they name.
    #[serde(skip)]
    pub earlier_prompts: String,
}

impl Plan {
    pub fn note_restrictions(&mut self, config: &Config) {
        self.is_without_extensions = !config.extensions;
        self.declines_approvals = config.approval_timeout.is_none();
    }

    pub fn restrict(&self, config: &mut Config) {
        config.extensions &= !self.is_without_extensions;
        config.approval_timeout.take_if(|_| self.declines_approvals);
    }
}

pub enum InvocationMsg {
    /// From its own task, once the intent is recorded and the workspace is ready.
    Prepared(Result<Box<Prepared>>),
    /// From anyone. The first reason counts.
    End(Ending),
    /// From its own task, when a shutdown skips the grace.
    Hurry,
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Invocation;

pub struct State {
    tree: Arc<Tree>,
    live: Arc<Live>,
    myself: ActorRef<InvocationMsg>,
    tasks: Tasks,
    stage: Stage,
    lifeline: Option<Lifeline>,
    setup: Option<TempDir>,
    /// The keeper's. It is kept open because the state folder may be gone by the end.
    record: Option<File>,
}

enum Stage {
    Preparing(AbortHandle),
    Running { recorder: AbortHandle, stderr: oneshot::Receiver<StderrTail> },
    Ending,
}

impl Actor for Invocation {
    type Msg = InvocationMsg;
    type State = State;
    type Arguments = (Arc<Tree>, Arc<Live>, Option<Arc<Plan>>);

    async fn pre_start(
        &self,
        myself: ActorRef<InvocationMsg>,
        (tree, live, plan): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        live.invocation.set(myself.clone());
        let tree = tree.with_config(live.config.clone());
        if let Some(prompt) = plan.as_ref().and_then(|plan| plan.prompt.clone()) {
            live.set_first_prompt(prompt);
        }
        let plan = plan.filter(|_| !live.is_left_over);
        let mut tasks = Tasks::new(myself.get_cell());
        let (shared, actor) = (tree.clone(), myself.clone());
        tasks.spawn(async move {
            shared.until_hurried().await;
            let _ = actor.cast(InvocationMsg::Hurry);
        });
        let (shared, session, actor) = (tree.clone(), live.clone(), myself.clone());
        tasks.spawn(async move {
            let _ = shared.draining.subscribe().wait_for(|draining| *draining).await;
            if !session.is_waiting_for_slot() {
                session.until_settled().await;
                let _ = actor.cast(InvocationMsg::End(ExitReason::Closed.into()));
            }
        });
        if let Some(client) = &live.client {
            let client_is_gone = client.until_gone();
            let actor = myself.clone();
            tasks.spawn(async move {
                client_is_gone.await;
                let _ = actor.cast(InvocationMsg::End(ExitReason::Closed.into()));
            });
        }
        let (shared, session, actor) = (tree.clone(), live.clone(), myself.clone());
        let preparing = tasks.spawn(async move {
            let _ = actor.cast(match plan {
                Some(plan) => InvocationMsg::Prepared(prepare::run(&shared, &session, plan).await.map(Box::new)),
                None => InvocationMsg::End(ExitReason::Stopped.into()),
            });
        });
        Ok(State {
            tree,
            live,
            myself,
            tasks,
            stage: Stage::Preparing(preparing),
            lifeline: None,
            setup: None,
            record: None,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<InvocationMsg>,
        message: InvocationMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            InvocationMsg::Prepared(..) if matches!(state.stage, Stage::Ending) => {}
            InvocationMsg::Prepared(prepared) => {
                if let Err(failure) = async { state.launch(*prepared?).await }.await {
                    state.end(
                        Ending { error: Some(failure.message.clone()), ..ExitReason::Crashed.into() },
                        Some(failure),
                    );
                }
            }
            InvocationMsg::End(ending) => state.end(ending, None),
            InvocationMsg::Hurry => {
                state.end(ExitReason::Shutdown.into(), None);
                state.lifeline.iter_mut().for_each(Lifeline::hurry);
            }
            #[cfg(feature = "faults")]
            InvocationMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<InvocationMsg>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(..) = event {
            metrics::counter!(observe::RESTARTS, "actor" => "driver").increment(1);
        }
        if let SupervisionEvent::ActorTerminated(..) | SupervisionEvent::ActorFailed(..) = event {
            // Through the mailbox: this event overtakes an `End` in which the driver gave a better reason.
            let _ = state.myself.cast(InvocationMsg::End(ExitReason::Stopped.into()));
        }
        Ok(())
    }
}

impl State {
    async fn launch(&mut self, Prepared { plan, recipe, spare, may_have_spares }: Prepared) -> Result<()> {
        let (config, session) = (&self.tree.config, self.live.snapshot());
        let opening = SessionOptions {
            manifest: recipe.manifest.clone(),
            has_client: recipe.has_client,
            prompt: plan.prompt.clone(),
            history: plan.history.clone(),
            idle_timeout: config.idle_timeout,
            approval_timeout: config.approval_timeout,
            fallback_model: plan.fallback_model.clone(),
            closes_after_turn: plan.is_queued,
            stall_timeout: config.stall_timeout,
            seed: u128::from_le_bytes(ids::random()?),
        };
        let record = folders::keeper_record(&config.state_dir, &session.id);
        let Worker { keeper, lifeline, stdin, stdout, setup, .. } =
            match spare.filter(|spare| std::fs::rename(&spare.record, &record).is_ok()) {
                Some(spare) => spare,
                None => recipe.spawn(config, record.clone(), cgroup::create(config, &session))?,
            };
        (self.lifeline, self.setup) = (lifeline, setup);
        self.record = File::open(record).ok();
        let (tail, stderr) = oneshot::channel();
        if let Some(mut keeper) = keeper {
            self.live.set_keeper_pid(keeper.id());
            let (stream, myself) = (keeper.stderr.take(), self.myself.clone());
            let (reading, read) = oneshot::channel::<()>();
            self.tasks.spawn(async move { _ = (tail.send(keeper::read_tail(stream).await), reading) });
            self.tasks.spawn(async move {
                let _ = keeper::reap(&mut keeper, read).await;
                let _ = myself.cast(InvocationMsg::End(ExitReason::Exited.into()));
            });
        }
        if may_have_spares {
            let (tree, live) = (self.tree.clone(), self.live.clone());
            self.tasks.spawn(async move {
                if live.until_started().await.is_ok() {
                    tree.spares.tell(SparesMsg::Follow(recipe, tree.config.clone()));
                }
            });
        }
        let recorder = self.tasks.spawn(recorder::follow(self.tree.clone(), self.live.clone()));
        self.stage = Stage::Running { recorder, stderr };

        let wiring = Wiring { tree: self.tree.clone(), live: self.live.clone(), opening, stdin, stdout };
        let spawned = Actor::spawn_linked(None, Driver, wiring, self.myself.get_cell()).await;
        self.live.driver.set(spawned.map_err(|error| Code::StartupFailed.error(error))?.0);
        tracing::info!(session = %session.id, "started");
        Ok(())
    }

    fn end(&mut self, ending: Ending, failure: Option<Error>) {
        let (recorder, stderr) = match std::mem::replace(&mut self.stage, Stage::Ending) {
            Stage::Ending => return,
            Stage::Preparing(task) => {
                task.abort();
                // A task that has not begun stays in the ledger's queue, for the next supervisor.
                if ending.reason == ExitReason::Shutdown && self.live.snapshot().status == Status::Queued {
                    self.live.report_start(Err(Error::outcome_unknown(&self.live.id, "the task")));
                    return self.tree.root.tell(RootMsg::Recorded(self.myself.get_id()));
                }
                (None, None)
            }
            Stage::Running { recorder, stderr } => (Some(recorder), Some(stderr)),
        };
        self.live.mark_ending();
        self.live.driver.tell(DriverMsg::CloseInput);
        self.lifeline.iter_mut().for_each(Lifeline::stop);
        let steps = ending::Steps {
            ending,
            failure,
            recorder,
            stderr,
            record: self.record.take(),
            actor: self.myself.get_id(),
        };
        self.tasks.spawn(steps.run(self.tree.clone(), self.live.clone()));
    }
}
