//! The notifier owns the notifications that wait, and runs the operator's command for each, a few at a time.
//!
//! Nothing waits for it: past its backlog, notifications are dropped and counted. Its crash costs those that wait.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use serde::Serialize;

use super::actor::{Address, Part, Tasks};
use super::lifecycle::Lifecycle;
use crate::api::{ApprovalRequest, Hold, LimitKind, Question, Snapshot, Task};
use crate::host::Config;
use crate::host::keeper::Program;
use crate::host::measures::NOTIFY_FAILURES;

const AT_ONCE: usize = 4;
const BACKLOG: usize = 1024;
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How long a shutdown waits for the last ones.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Notification {
    TurnEnded { session: Arc<Snapshot> },
    ApprovalRequested { session: Arc<Snapshot>, approval: Arc<ApprovalRequest> },
    QuestionAsked { session: Arc<Snapshot>, question: Question },
    LimitHit { session: Arc<Snapshot>, limit: LimitKind },
    TaskSettled { task: Box<Task> },
    QueueHeld { session: Arc<Snapshot>, hold: Hold },
}

#[derive(Clone, Default)]
pub struct Notifier(Address<NotifierMsg>);

enum NotifierMsg {
    /// From a session, with its settings.
    Notify(Notification, Arc<Config>),
    /// From a run of the command.
    Done,
    /// From a shutdown: stop once all are sent.
    Drain,
}

impl Notifier {
    pub fn part(&self, lifecycle: Lifecycle) -> Part {
        let notifier = self.clone();
        Part::actor::<NotifierActor>("notifier", &self.0, ())
            .finished_by(move || notifier.clone().send_the_rest(lifecycle.clone()))
    }

    pub fn notify(&self, config: &Arc<Config>, notification: Notification) {
        if config.notify.is_some() {
            self.0.tell(NotifierMsg::Notify(notification, config.clone()));
        }
    }

    async fn send_the_rest(self, lifecycle: Lifecycle) {
        self.0.tell(NotifierMsg::Drain);
        tokio::select! {
            () = self.0.until_gone() => {}
            () = tokio::time::sleep(SHUTDOWN_GRACE) => {}
            () = lifecycle.until_hurried() => {}
        }
    }
}

#[derive(Default)]
struct NotifierActor;

struct State {
    tasks: Tasks,
    waiting: VecDeque<(Notification, Arc<Config>)>,
    running: usize,
    is_draining: bool,
}

impl Actor for NotifierActor {
    type Msg = NotifierMsg;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<NotifierMsg>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State { tasks: Tasks::new(myself.get_cell()), waiting: VecDeque::new(), running: 0, is_draining: false })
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
            NotifierMsg::Drain => state.is_draining = true,
        }
        if state.running < AT_ONCE
            && let Some((notification, config)) = state.waiting.pop_front()
        {
            state.running += 1;
            state.tasks.pipe(&myself, async move {
                if let Err(cause) = run(&config, &notification).await {
                    metrics::counter!(NOTIFY_FAILURES).increment(1);
                    tracing::warn!(cause, "the notify command failed");
                }
                NotifierMsg::Done
            });
        }
        if state.is_draining && state.running == 0 {
            myself.stop(None);
        }
        Ok(())
    }
}

/// The error leaves out the command's output, which may quote a prompt.
async fn run(config: &Config, notification: &Notification) -> Result<(), String> {
    let Some(command) = &config.notify else { return Ok(()) };
    let line = serde_json::to_string(notification).map_err(|error| error.to_string())? + "\n";
    let mut program = Program::new(config, "/bin/sh", Path::new("/")).arguments(["-c", command]).for_the_operator();
    for (name, value) in &config.notify_variables {
        program = program.variable(name, value);
    }
    let output = program.run(line.as_bytes(), TIME_LIMIT).await.map_err(|error| error.to_string())?;
    match output.code {
        Some(0) => Ok(()),
        code => Err(format!("exit status {}", code.unwrap_or(-1))),
    }
}
