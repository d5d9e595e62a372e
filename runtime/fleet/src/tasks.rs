//! The operations on many tasks. A task stays on the host that took it, and lands in that host's checkout.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::params::{Land, Retry, Review, WatchTasks};
use lemon_omp_protocol::api::results::{TaskList, WatchedTasks};
use lemon_omp_protocol::api::{Code, Error, Name, Operation, Remedy, Result, SessionRef, Slug, Task, counted, failure};

use crate::aggregate::Answers;
use crate::locate::Location;
use crate::router::Router;

const LOCATED_AT_ONCE: usize = 32;

type IdsByHost = BTreeMap<Slug, Vec<SessionRef>>;

impl Router {
    /// A folder means nothing on another host, so with one only this host is asked.
    pub async fn review_all(&self, params: Review) -> Result<TaskList> {
        if params.cwd.is_some() {
            return self.caller.call(params).await;
        }
        let (own, Answers { mut by_host, silent }) = self.call_everywhere(|_| params.clone()).await?;
        by_host.insert(self.fleet.name.clone(), own);
        let mut tasks: Vec<_> = by_host.into_iter().flat_map(|(host, list)| on_host(list.tasks, &host)).collect();
        tasks.sort_by_key(Task::rank);
        Ok(TaskList { tasks, unreachable: silent })
    }

    pub async fn land_anywhere(&self, params: Land) -> Result<TaskList> {
        let Land { ids, ready, cwd, work } = params.clone();
        match (ids.unwrap_or_default(), ready == Some(true), cwd) {
            (ids, false, None) if !ids.is_empty() => {
                self.order_named(&ids, |ids| Land { ids: Some(ids), work: work.clone(), ..Land::default() }).await
            }
            (ids, true, None) if ids.is_empty() => self.order_everywhere(params).await,
            // It names a folder of this host, or will be refused here.
            _ => self.caller.call(params).await,
        }
    }

    pub async fn retry_anywhere(&self, params: Retry) -> Result<TaskList> {
        let Retry { ids, failed, only_check, cwd } = params.clone();
        match (ids.unwrap_or_default(), failed == Some(true), cwd) {
            (ids, false, None) if !ids.is_empty() => {
                self.order_named(&ids, |ids| Retry { ids: Some(ids), only_check, ..Retry::default() }).await
            }
            (ids, true, None) if ids.is_empty() => self.order_everywhere(params).await,
            _ => self.caller.call(params).await,
        }
    }

    async fn order_named<O>(&self, ids: &[SessionRef], order: impl Fn(Vec<SessionRef>) -> O) -> Result<TaskList>
    where
        O: Operation<Output = TaskList>,
    {
        let locations = self.locate_each(ids).await?;
        if let Some(unclaimed) = locations.iter().find(|location| location.host.is_none()) {
            return Err(Error::not_ready(&unclaimed.id, "is still in the queue"));
        }
        let orders = by_host(&locations).into_iter().map(|(host, ids)| (host, order(ids))).collect();
        gather(self.call_each(orders).await)
    }

    async fn order_everywhere<O: Operation<Output = TaskList> + Clone>(&self, order: O) -> Result<TaskList> {
        let mut hosts = self.without_those_that_left(self.fleet.other_hosts());
        hosts.push(self.fleet.name.clone());
        let orders = hosts.into_iter().map(|host| (host, order.clone())).collect();
        let (silent, answers): (Vec<_>, _) =
            self.call_each(orders).await.into_iter().partition(|(host, answer)| self.is_silence(host, answer));
        Ok(TaskList { unreachable: silent.into_iter().map(|(host, _)| host).collect(), ..gather(answers)? })
    }

    /// It waits on all the hosts that have one of the tasks, and tries a silent one again each beat.
    pub async fn watch_anywhere(&self, params: WatchTasks) -> Result<WatchedTasks> {
        let locations = self.locate_each(&params.ids).await?;
        let ids = by_host(&locations);
        if locations.is_empty() {
            return self.caller.call(params).await;
        }
        loop {
            let (mut watched, seen_by_host) = self.look_at(&ids).await?;
            if params.seen.as_ref() != Some(&watched.seen) {
                let by_id: BTreeMap<_, _> = watched.tasks.iter().map(|task| (&task.id, task)).collect();
                watched.tasks =
                    locations.iter().filter_map(|location| by_id.get(&location.id).copied()).cloned().collect();
                return Ok(watched);
            }
            let pause = if watched.unreachable.is_empty() { Duration::MAX } else { self.fleet.beat };
            let mut changes = vec![tokio::time::sleep(pause).boxed()];
            for (host, seen) in &seen_by_host {
                let watch = WatchTasks { ids: ids[host].clone(), seen: Some(seen.clone()) };
                // Its answer, or its failure, only says that it is time to look again.
                changes.push(self.fleet.call_on(host, &self.caller, watch, None).map(drop).boxed());
            }
            select_all(changes).await;
        }
    }

    /// The tasks as they are now, and the `seen` of each host that has answered.
    async fn look_at(&self, ids: &IdsByHost) -> Result<(WatchedTasks, BTreeMap<Slug, Name>)> {
        let looks = ids.iter().map(|(host, ids)| (host.clone(), WatchTasks { ids: ids.clone(), seen: None })).collect();
        let mut tasks = Vec::new();
        let mut unreachable = Vec::new();
        let mut seen_by_host = BTreeMap::new();
        for (host, answer) in self.call_each(looks).await {
            if self.is_silence(&host, &answer) {
                unreachable.push(host);
                continue;
            }
            let watched = answer?;
            tasks.extend(on_host(watched.tasks, &host));
            seen_by_host.insert(host, watched.seen);
        }
        let seen = ids::digest(&format!("{seen_by_host:?}")).parse().map_err(failure)?;
        Ok((WatchedTasks { tasks, seen, unreachable }, seen_by_host))
    }

    async fn locate_each(&self, references: &[SessionRef]) -> Result<Vec<Location>> {
        let searches: Vec<_> = references.iter().map(|reference| self.locate(reference)).collect();
        stream::iter(searches).buffered(LOCATED_AT_ONCE).try_collect().await
    }

    async fn call_each<O: Operation>(&self, calls: Vec<(Slug, O)>) -> Vec<(Slug, Result<O::Output>)> {
        let mut answers = Vec::new();
        for (host, params) in calls {
            answers.push(async move {
                let answer = self.fleet.call_on(&host, &self.caller, params, None).await;
                (host, answer)
            });
        }
        join_all(answers).await
    }

    fn is_silence<T>(&self, host: &Slug, answer: &Result<T>) -> bool {
        let code = answer.as_ref().err().and_then(Error::code);
        *host != self.fleet.name && matches!(code, Some(Code::HostUnreachable | Code::OutcomeUnknown))
    }
}

/// One that is still in the fleet's queue is no task, and is left out.
fn by_host(locations: &[Location]) -> IdsByHost {
    let mut ids = IdsByHost::new();
    for location in locations {
        if let Some(host) = &location.host {
            ids.entry(host.clone()).or_default().push(location.reference());
        }
    }
    ids
}

/// Each host takes all of its part or none, so one's refusal must say what the others have done.
fn gather(answers: Vec<(Slug, Result<TaskList>)>) -> Result<TaskList> {
    let mut tasks = Vec::new();
    let mut first_refusal = None;
    for (host, answer) in answers {
        match answer {
            Ok(list) => tasks.extend(on_host(list.tasks, &host)),
            Err(error) => first_refusal = first_refusal.or(Some((host, error))),
        }
    }
    match first_refusal {
        None => Ok(tasks.into()),
        Some((_, error)) if tasks.is_empty() => Err(error),
        Some((host, error)) => {
            let message =
                format!("{host}: {error}; it was done for {} on other hosts", counted(tasks.len() as u64, "task"));
            Err(Error { message: message.into(), ..error }.remedy(Remedy::ReviewTasks))
        }
    }
}

/// A task from before its daemon had a name has none.
fn on_host(mut tasks: Vec<Task>, host: &Slug) -> Vec<Task> {
    for task in &mut tasks {
        task.host = Some(host.clone());
    }
    tasks
}
