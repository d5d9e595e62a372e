//! What a session does about its worker's connections: it logs them, asks a person, and explains a refusal.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lemon_omp_protocol::network::{Destination, Refusal};
use lemon_omp_protocol::omp::bridge::Directive;
use lemon_omp_protocol::session::{Command, Reply};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::LiveSession;
use crate::api::Decision;
use crate::host::lock;
use crate::host::sandbox::proxy::Watcher;

/// In one run of omp.
const MAX_LOGGED: usize = 1000;
/// So that a worker's connections leave room for its tools' approvals.
const MAX_UNDECIDED: usize = 16;
/// A program's retries get the same answer, and do not ask again.
const DENIAL_LASTS: Duration = Duration::from_secs(60);
/// By then a program may give up, and the model is told why it waited.
const LONG_WAIT: Duration = Duration::from_secs(5);
const BRIDGE_PATIENCE: Duration = Duration::from_secs(5);

/// For one run of omp.
pub(super) struct Connections {
    session: Arc<LiveSession>,
    logged: Mutex<HashSet<String>>,
    /// Each answer comes from a task in `asking`, which closes the channel when the answer no longer holds.
    answers: Mutex<HashMap<Destination, watch::Receiver<Option<Answer>>>>,
    asking: Mutex<JoinSet<()>>,
    /// Notes go one at a time, or they could crowd out other requests to the bridge.
    noting: tokio::sync::Mutex<()>,
}

type Answer = Result<(), Refusal>;

impl Connections {
    pub fn new(session: Arc<LiveSession>) -> Self {
        Self {
            session,
            logged: Mutex::default(),
            answers: Mutex::default(),
            asking: Mutex::default(),
            noting: tokio::sync::Mutex::default(),
        }
    }

    /// One question serves all connections to a host, and stays open when they give up. `None` if too many are open.
    fn answer_for(&self, destination: &Destination) -> Option<watch::Receiver<Option<Answer>>> {
        let holds = |answer: &watch::Receiver<Option<Answer>>| is_approved(answer) || answer.has_changed().is_ok();
        let mut answers = lock(&self.answers);
        answers.retain(|_, answer| holds(answer));
        if let Some(answer) = answers.get(destination) {
            return Some(answer.clone());
        }
        if answers.values().filter(|answer| !is_approved(answer)).count() >= MAX_UNDECIDED {
            return None;
        }
        let (sender, answer) = watch::channel(None);
        answers.insert(destination.clone(), answer.clone());
        let mut asking = lock(&self.asking);
        while asking.try_join_next().is_some() {}
        asking.spawn(ask(self.session.clone(), destination.clone(), sender));
        Some(answer)
    }

    async fn wait_for_approval(&self, destination: &Destination) -> Answer {
        let unasked = || Err(Refusal::nobody_to_ask(destination));
        let Some(mut answer) = self.answer_for(destination) else { return unasked() };
        if timeout(LONG_WAIT, answer.wait_for(Option::is_some)).await.is_err() {
            let note = format!("A connection to {destination} had to wait for approval. If it timed out, try again.");
            self.tell_model(note).await;
        }
        let given = answer.wait_for(Option::is_some).await.ok().and_then(|given| given.clone());
        given.unwrap_or_else(unasked)
    }

    async fn log_once(&self, notice: String) {
        let mut notices = Vec::new();
        {
            let mut logged = lock(&self.logged);
            if logged.len() >= MAX_LOGGED || !logged.insert(notice.clone()) {
                return;
            }
            notices.push(notice);
            if logged.len() == MAX_LOGGED {
                notices.push(format!("The worker has tried {MAX_LOGGED} hosts, and no more are logged"));
            }
        }
        self.session.log_notices(notices).await;
    }

    /// Completes once the bridge has the note, so that it goes with the result of the tool that is running.
    async fn tell_model(&self, note: String) {
        let told = timeout(BRIDGE_PATIENCE, async {
            let _turn = self.noting.lock().await;
            self.session.command(Command::Direct(Box::new(Directive::ToolNote(note)))).await
        });
        if !matches!(told.await, Ok(Ok(_))) {
            tracing::debug!(session = %self.session.id, "a note on a connection did not reach the model");
        }
    }
}

impl Watcher for Connections {
    fn approve<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, Answer> {
        self.wait_for_approval(destination).boxed()
    }

    fn allowed<'a>(&'a self, destination: &'a Destination) -> BoxFuture<'a, ()> {
        self.log_once(format!("Connecting to {destination}")).boxed()
    }

    fn refused<'a>(&'a self, refusal: &'a Refusal) -> BoxFuture<'a, ()> {
        async move {
            self.log_once(refusal.to_string()).await;
            self.tell_model(refusal.to_string()).await;
        }
        .boxed()
    }
}

fn is_approved(answer: &watch::Receiver<Option<Answer>>) -> bool {
    *answer.borrow() == Some(Ok(()))
}

async fn ask(session: Arc<LiveSession>, destination: Destination, answer: watch::Sender<Option<Answer>>) {
    match session.command(Command::AskForHost(destination.clone())).await {
        Ok(Reply::Decided(decision)) if decision.approves() => {
            answer.send_replace(Some(Ok(())));
        }
        Ok(Reply::Decided(Decision::Deny | Decision::Timeout)) => {
            answer.send_replace(Some(Err(Refusal::not_approved(&destination))));
            sleep(DENIAL_LASTS).await;
        }
        // The turn was stopped, or omp is starting or ending. The next connection asks anew.
        Ok(_) | Err(_) => {}
    }
}
