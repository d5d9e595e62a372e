//! Choosing the host for a new session. An announcement is only a hint; the host that is asked admits or refuses.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lemon_omp_actors::fleet::LocalCaller;
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::params::{Place, Resume, Start, StartMany};
use lemon_omp_protocol::api::results::{OneSession, TaskResult, TaskResults};
use lemon_omp_protocol::api::{Code, Error, Folder, Name, Remedy, Requirements, Result, Slug, Snapshot};

use crate::errors::naming_silent_hosts;
use crate::requests::Request;
use crate::router::Router;
use crate::state::Fleet;

/// The emptiest come first, so when this many have refused, the rest would too.
pub const MAX_TRIED: usize = 16;
const PLACED_AT_ONCE: usize = 32;

/// Nothing was started, and another host may well take it.
pub fn is_lack_of_room(error: &Error) -> bool {
    use Code::*;
    let codes = [TooManySessions, HostLow, BudgetExceeded, NoHost, NotInstalled, Unavailable, HostUnreachable];
    error.details.id.is_none() && error.code().is_some_and(|code| codes.contains(&code))
}

impl Fleet {
    /// This host keeps the idempotency key, whichever host the session goes to.
    pub async fn place_once(self: &Arc<Self>, caller: &LocalCaller, task: Start) -> Result<OneSession> {
        let fleet = self.clone();
        let placing_caller = caller.clone();
        let work = async move |task: Start| {
            let first_state = fleet.check_task(&placing_caller, &task)?;
            if task.queue == Some(true) {
                fleet.check_queue(&first_state, 1).await?;
            }
            let session = fleet.place(&placing_caller, first_state, Start { idempotency_key: None, ..task }).await?;
            Ok(OneSession { session })
        };
        caller.once(task.idempotency_key.clone(), task, work).await
    }

    /// Returns its first state.
    fn check_task(&self, caller: &LocalCaller, task: &Start) -> Result<Snapshot> {
        let first_state = caller.describe_task(task)?;
        let Place::Named(needs) = task.place()? else { return Ok(first_state) };
        if needs.are_met_by(&self.host.describe()) || self.roster.hosts().iter().any(|host| needs.are_met_by(host)) {
            return Ok(first_state);
        }
        // A host that is cut off cannot know that there is none.
        self.store()?;
        Err(needs.unmet())
    }

    async fn check_queue(&self, like: &Snapshot, count: usize) -> Result<()> {
        self.host.check_queue(like, count, self.queue_depth()).await
    }

    async fn place(&self, caller: &LocalCaller, first_state: Snapshot, task: Start) -> Result<Arc<Snapshot>> {
        match task.place()? {
            Place::Folder(_) => Ok(caller.call(task).await?.session),
            Place::Named(needs) if task.queue == Some(true) => self.enqueue(caller, first_state, needs, task).await,
            Place::Named(needs) => self.start_where_there_is_room(caller, &needs, task).await,
        }
    }

    async fn start_where_there_is_room(
        &self,
        caller: &LocalCaller,
        needs: &Requirements,
        task: Start,
    ) -> Result<Arc<Snapshot>> {
        let mut tried = Vec::new();
        let mut first_refusal = None;
        while tried.len() < MAX_TRIED {
            let Some(host) = self.next_candidate(needs, &tried) else { break };
            let refusal = match self.call_on(&host, caller, task.clone(), None).await {
                Ok(started) => return Ok(started.session),
                Err(error) if is_lack_of_room(&error) => error,
                Err(error) => return Err(error),
            };
            if first_refusal.is_none() {
                first_refusal = Some(Error { message: format!("{host}: {refusal}").into(), ..refusal });
            }
            tried.push(host);
        }
        Err(first_refusal.unwrap_or_else(|| {
            Code::HostUnreachable
                .error(format!("no host that fits is up for {}", needs.workspace))
                .remedy(Remedy::QueueForHost)
        }))
    }

    pub fn next_candidate(&self, needs: &Requirements, tried: &[Slug]) -> Option<Slug> {
        if let Some(host) = self.roster.reserve_emptiest(needs, tried) {
            return Some(host);
        }
        // Before it has joined, this host is in no roster.
        let fits_here = !tried.contains(&self.name) && needs.are_met_by(&self.host.describe());
        fits_here.then(|| self.name.clone())
    }
}

impl Router {
    pub async fn start_anywhere(&self, task: Start) -> Result<OneSession> {
        if task.workspace.is_none() {
            return self.caller.call(task).await;
        }
        if let Some(key) = &task.idempotency_key {
            let host = self.host_of_key(key, &self.fleet.name).await?;
            if host != self.fleet.name {
                return self.fleet.ask(&host, &self.caller, Request::Place(Box::new(task))).await;
            }
        }
        self.fleet.place_once(&self.caller, task).await
    }

    /// The host that keeps this owner's idempotency key: `candidate`, unless one has it already.
    pub async fn host_of_key(&self, key: &Name, candidate: &Slug) -> Result<Slug> {
        let owner = self.caller.view().owner();
        let owner_key: Option<&str> = owner.key().map(|key| &**key);
        // Hosts of every version must make the same digest.
        let digest = ids::digest(&format!("{owner_key:?} {key}"));
        self.fleet.store()?.register_key(&digest, candidate).await
    }

    pub async fn start_many_anywhere(&self, batch: StartMany) -> Result<TaskResults> {
        if batch.tasks.iter().all(|task| task.workspace.is_none()) {
            return self.caller.call(batch).await;
        }
        let is_queued = batch.queue == Some(true);
        let mut checked = Vec::new();
        for (index, task) in batch.into_tasks()?.into_iter().enumerate() {
            let first_state = self.fleet.check_task(&self.caller, &task).map_err(|error| error.in_task(index))?;
            checked.push((first_state, task));
        }
        if is_queued && let Some((like, _)) = checked.first() {
            self.fleet.check_queue(like, checked.len()).await?;
        }
        let placements: Vec<_> =
            checked.into_iter().map(|(first_state, task)| self.fleet.place(&self.caller, first_state, task)).collect();
        let placed: Vec<_> = stream::iter(placements).buffered(PLACED_AT_ONCE).collect().await;
        let results = placed.into_iter().enumerate().map(|(index, placed)| TaskResult::new(index, placed)).collect();
        Ok(TaskResults { results })
    }

    /// The caller's folder means nothing on another host, so there the session goes on where it was.
    pub async fn resume_anywhere(&self, params: Resume) -> Result<OneSession> {
        let reference = params.omp_session_id.clone();
        if self.caller.resume_folder(&reference).await?.is_some() {
            return self.caller.call(params).await;
        }
        let answers = self.ask_others::<Option<Folder>>(|_| Request::ResumeFolder(reference.clone())).await;
        let mut found = Vec::new();
        for (host, folder) in answers.by_host {
            if let Some(folder) = folder {
                found.push((host, folder));
            }
        }
        match &found[..] {
            [] => self.caller.call(params).await.map_err(|error| naming_silent_hosts(error, &answers.silent)),
            [(host, cwd)] => self.fleet.call_on(host, &self.caller, Resume { cwd: cwd.clone(), ..params }, None).await,
            [(one, _), (other, _), ..] => {
                let one = format!("a session on {one}");
                let other = format!("one on {other}");
                Err(Error::ambiguous("ompSessionId", &reference, [&one, &other]))
            }
        }
    }
}
