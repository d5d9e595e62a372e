//! The notifier runs the operator's command for each notification, a few at a time.
//!
//! Nothing waits for it: past its backlog, notifications are dropped and counted. Its crash costs those that wait.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde::Serialize;

use crate::Config;
use crate::api::{ApprovalRequest, LimitKind, Snapshot};
use crate::keeper::Program;
use crate::observe::NOTIFY_FAILURES;
use crate::tasks::Tasks;
use crate::tree::Tree;

const AT_ONCE: usize = 4;
const BACKLOG: usize = 1024;
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How long a shutdown waits for the last ones.
pub const FAREWELL: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Notification {
    TurnEnded { session: Arc<Snapshot> },
    ApprovalRequested { session: Arc<Snapshot>, approval: Arc<ApprovalRequest> },
    LimitHit { session: Arc<Snapshot>, limit: LimitKind },
}

pub enum NotifierMsg {
    /// With the settings of its session.
    Notify(Notification, Arc<Config>),
    /// From a run of the command.
    Done,
    /// From the root: stop once all are sent.
    Drain,
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Notifier;

pub struct State {
    tasks: Tasks,
    waiting: VecDeque<(Notification, Arc<Config>)>,
    running: usize,
    draining: bool,
}

impl Actor for Notifier {
    type Msg = NotifierMsg;
    type State = State;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<NotifierMsg>, _: Arc<Tree>) -> Result<State, ActorProcessingErr> {
        Ok(State { tasks: Tasks::new(myself.get_cell()), waiting: VecDeque::new(), running: 0, draining: false })
    }

    async fn handle(
        &self,
        myself: ActorRef<NotifierMsg>,
        message: NotifierMsg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            NotifierMsg::Notify(..) if state.waiting.len() >= BACKLOG => {
                metrics::counter!(NOTIFY_FAILURES).increment(1)
            }
            NotifierMsg::Notify(notification, config) => state.waiting.push_back((notification, config)),
            NotifierMsg::Done => state.running -= 1,
            NotifierMsg::Drain => state.draining = true,
            #[cfg(feature = "faults")]
            NotifierMsg::Panic => panic!("injected fault"),
        }
        if let Some((notification, config)) = state.waiting.pop_front_if(|_| state.running < AT_ONCE) {
            state.running += 1;
            let myself = myself.clone();
            state.tasks.spawn(async move {
                // Its output may quote the notification, and so a prompt, which has no place in a log.
                if let Err(cause) = run(&config, &notification).await {
                    metrics::counter!(NOTIFY_FAILURES).increment(1);
                    tracing::warn!(cause, "the notify command failed");
                }
                let _ = myself.cast(NotifierMsg::Done);
            });
        }
        if state.draining && state.running == 0 {
            myself.stop(None);
        }
        Ok(())
    }
}

async fn run(config: &Config, notification: &Notification) -> Result<(), String> {
    let Some(command) = &config.notify else { return Ok(()) };
    let line = serde_json::to_string(notification).map_err(|error| error.to_string())? + "\n";
    let mut program = Program::new(config, "/bin/sh", Path::new("/")).arguments(["-c", command]).for_the_operator();
    for (name, value) in &config.notify_variables {
        program = program.variable(name, value);
    }
    match program.run(line.as_bytes(), TIME_LIMIT).await.map_err(|error| error.to_string())?.code {
        Some(0) => Ok(()),
        code => Err(format!("exit status {}", code.unwrap_or(-1))),
    }
}
