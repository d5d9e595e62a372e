//! Choosing the host for a new session. An announcement is only a hint; the host that is asked admits or refuses.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::params::{Place, Resume, Start, StartMany};
use lemon_omp_protocol::api::results::{OneSession, TaskResult, TaskResults};
use lemon_omp_protocol::api::{Code, Error, Folder, Requirements, Result, Slug, Snapshot};

use super::front::Front;
use super::locate::not_found;
use super::store::encode;
use super::{Ask, Fleet};

/// The emptiest come first, so when this many have refused, the rest would too.
const MAX_TRIED: usize = 16;
const QUEUED_AT_ONCE: usize = 32;

/// Nothing was started, and another host may well take it.
fn is_lack_of_room(error: &Error) -> bool {
    use Code::*;
    let codes = [TooManySessions, HostLow, BudgetExceeded, NoHost, NotInstalled, Unavailable, HostUnreachable];
    error.details.id.is_none() && error.code().is_some_and(|code| codes.contains(&code))
}

impl Fleet {
    fn check(&self, here: &Handle, task: &Start) -> Result<Snapshot> {
        let session = here.describe_task(task)?;
        match task.place()? {
            Place::Named(needs)
                if !self.roster.borrow().hosts().chain([here.host()]).any(|host| needs.are_met_by(&host)) =>
            {
                Err(self.store().err().unwrap_or_else(|| needs.unmet()))
            }
            _ => Ok(session),
        }
    }

    async fn check_queue(&self, here: &Handle, like: &Snapshot, wanted: usize) -> Result<()> {
        let waiting = self.records.borrow().unclaimed().count();
        here.may_queue(like, wanted, waiting).await
    }

    /// This host keeps the key, whichever host the session goes to.
    pub(super) async fn place_once(self: Arc<Self>, here: Handle, task: Start) -> Result<OneSession> {
        let caller = here.clone();
        let work = async move |task: Start| {
            let session = self.check(&caller, &task)?;
            if task.queue == Some(true) {
                self.check_queue(&caller, &session, 1).await?;
            }
            Ok(OneSession { session: self.place(&caller, session, Start { idempotency_key: None, ..task }).await? })
        };
        here.once(task.idempotency_key.clone(), task, work).await
    }

    async fn place(self: &Arc<Self>, here: &Handle, session: Snapshot, task: Start) -> Result<Arc<Snapshot>> {
        match task.place()? {
            Place::Folder(_) => Ok(here.call(task).await?.session),
            Place::Named(needs) if task.queue == Some(true) => self.enqueue(here, session, needs, task).await,
            Place::Named(needs) => self.start_where_there_is_room(here, &needs, task).await,
        }
    }

    async fn start_where_there_is_room(
        self: &Arc<Self>,
        here: &Handle,
        needs: &Requirements,
        task: Start,
    ) -> Result<Arc<Snapshot>> {
        let (mut tried, mut refusal) = (Vec::new(), None);
        while tried.len() < MAX_TRIED {
            let mut chosen = None;
            self.roster.send_if_modified(|roster| {
                chosen = roster.choose(needs, &tried);
                false
            });
            // Before it has joined, this host is in no roster.
            let own = (!tried.contains(&self.name) && needs.are_met_by(&here.host())).then(|| self.name.clone());
            let Some(host) = chosen.or(own) else { break };
            match self.ask::<OneSession>(&host, here, Ask::call(&task, None)).await {
                Err(error) if is_lack_of_room(&error) => {
                    _ = refusal.get_or_insert(Error { message: format!("{host}: {error}").into(), ..error })
                }
                started => return Ok(started?.session),
            }
            tried.push(host);
        }
        Err(refusal.unwrap_or_else(|| {
            Code::HostUnreachable
                .error(format!("no host that fits is up for {}", needs.workspace))
                .hint("add --queue to wait for one")
        }))
    }
}

impl Front {
    pub async fn start_anywhere(&self, task: Start) -> Result<OneSession> {
        let keeper = match (&task.workspace, &task.idempotency_key) {
            (None, _) => return self.here.call(task).await,
            (_, None) => self.fleet.name.clone(),
            (_, Some(key)) => {
                self.keeper_of(&format!(
                    "keys.{}",
                    ids::digest(&format!("{:?} {key}", self.view.owner().key().map(|key| &**key)))
                ))
                .await?
            }
        };
        self.fleet.ask(&keeper, &self.here, Ask::Place(Box::new(task))).await
    }

    /// The first host that was given it.
    async fn keeper_of(&self, key: &str) -> Result<Slug> {
        let store = self.fleet.store()?;
        let created = store.bucket.create(key, encode(&self.fleet.name)?).await;
        match (store.get(key.to_owned()).await?, created) {
            (Some((keeper, _)), _) => Ok(keeper),
            (None, created) => created.map(|_| self.fleet.name.clone()).map_err(super::unavailable),
        }
    }

    pub async fn start_many_anywhere(&self, batch: StartMany) -> Result<TaskResults> {
        if batch.tasks.iter().all(|task| task.workspace.is_none()) {
            return self.here.call(batch).await;
        }
        let (fleet, here, is_queued) = (&self.fleet, &self.here, batch.queue == Some(true));
        let check = |(index, task)| Ok((fleet.check(here, &task).map_err(|error| error.in_task(index))?, task));
        let tasks = batch.into_tasks()?.into_iter().enumerate().map(check).collect::<Result<Vec<_>>>()?;
        if let Some((like, _)) = tasks.first().filter(|_| is_queued) {
            fleet.check_queue(here, like, tasks.len()).await?;
        }
        let placed: Vec<_> = tasks.into_iter().map(|(session, task)| fleet.place(here, session, task)).collect();
        let results = stream::iter(placed)
            .buffered(QUEUED_AT_ONCE)
            .enumerate()
            .map(|(index, placed)| TaskResult::new(index, placed));
        Ok(TaskResults { results: results.collect().await })
    }

    /// The caller's folder means nothing on another host, so there the session goes on where it was.
    pub async fn resume_anywhere(&self, params: Resume) -> Result<OneSession> {
        let reference = &params.omp_session_id;
        if self.here.whereabouts(reference).await?.is_some() {
            return self.here.call(params).await;
        }
        let answers: Vec<(Slug, Result<Option<Folder>>)> =
            self.fleet.ask_all(&self.here, |_| Ask::Whereabouts(reference.clone())).collect().await;
        let silent: Vec<_> =
            answers.iter().filter(|(_, answer)| answer.is_err()).map(|(host, _)| host.clone()).collect();
        let mut found = answers.into_iter().filter_map(|(host, answer)| Some((host, answer.ok()??)));
        match (found.next(), found.next()) {
            (Some((one, _)), Some((other, _))) => Err(Error::ambiguous(
                "ompSessionId",
                reference,
                [&format!("a session on {one}"), &format!("one on {other}")],
            )),
            (Some((host, cwd)), None) => {
                self.fleet.ask(&host, &self.here, Ask::call(&Resume { cwd, ..params }, None)).await
            }
            (None, _) => self.here.call(params).await.map_err(|error| not_found(error, &silent)),
        }
    }
}
