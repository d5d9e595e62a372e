//! Finding the host of a session.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use lemon_omp_actors::fleet::LocalCaller;
use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::results::SessionReport;
use lemon_omp_protocol::api::{Code, Error, Operation, Result, SessionId, SessionRef, Slug, Snapshot, Task};

use crate::errors::naming_silent_hosts;
use crate::records::Record;
use crate::requests::Request;
use crate::router::Router;

pub struct Location {
    pub id: SessionId,
    /// `None` while it is in the queue.
    pub host: Option<Slug>,
    /// Set if it was found by its record.
    pub recorded: Option<Arc<Snapshot>>,
}

impl Location {
    fn on(host: Slug, id: SessionId) -> Self {
        Self { id, host: Some(host), recorded: None }
    }

    fn of(record: &Record) -> Self {
        let session = &record.session;
        Self { id: session.id.clone(), host: session.host.clone(), recorded: Some(session.clone()) }
    }

    /// The whole id, since a prefix may mean another session to its host.
    pub fn reference(&self) -> SessionRef {
        self.id.clone().into()
    }
}

impl Router {
    pub async fn locate(&self, reference: &SessionRef) -> Result<Location> {
        if let Ok(id) = reference.prefix().parse()
            && let Some(location) = self.locate_by_id(id).await
        {
            return Ok(location);
        }
        self.locate_by_asking(reference).await
    }

    pub async fn call_at<O: Operation>(&self, location: &Location, params: O) -> Result<O::Output> {
        match &location.host {
            Some(host) => self.fleet.call_on(host, &self.caller, params, Some(&location.id)).await,
            None => Err(Error::not_ready(&location.id, "is still in the queue")),
        }
    }

    pub fn sees(&self, record: &Record) -> bool {
        self.caller.view().sees(&record.session.owner)
    }

    /// A caller that may only write must still find its session.
    pub fn reader(&self) -> LocalCaller {
        self.fleet.host.caller(self.caller.identity().into_reader())
    }

    /// Asks no other host.
    async fn locate_by_id(&self, id: SessionId) -> Option<Location> {
        let mirrored = self.look_in_mirror(&id);
        if mirrored.as_ref().is_some_and(|location| location.host.is_some()) {
            return mirrored;
        }
        // The mirror may be behind this host's own claim.
        if self.reader().call(Get { id: id.clone().into() }).await.is_ok() {
            return Some(Location::on(self.fleet.name.clone(), id));
        }
        if mirrored.is_some() {
            return mirrored;
        }
        // It may also be behind the bucket. If that cannot be read, the hosts are still asked.
        let store = self.fleet.store().ok()?;
        let record = store.record(&id).await.ok()??.value;
        self.sees(&record).then(|| Location::of(&record))
    }

    fn look_in_mirror(&self, id: &SessionId) -> Option<Location> {
        let records = self.fleet.records.borrow();
        if let Some(record) = records.get(id).filter(|record| self.sees(record)) {
            return Some(Location::of(record));
        }
        let ended = records.ended(id).filter(|ended| self.caller.view().sees(&ended.owner))?;
        Some(Location::on(ended.host.clone(), id.clone()))
    }

    fn recorded_with_prefix(&self, prefix: &str) -> BTreeMap<SessionId, Location> {
        let records = self.fleet.records.borrow();
        let matches = records.all().filter(|record| record.session.id.starts_with(prefix) && self.sees(record));
        matches.map(|record| (record.session.id.clone(), Location::of(record))).collect()
    }

    /// Of each host's best: an unfinished task before those that are over, and the caller's own before another owner's.
    fn meant_by_name(&self, name: &SessionRef, mut named: Vec<(Task, Location)>) -> Result<Option<Location>> {
        let owner = self.caller.view().owner();
        let rank = |task: &Task| (!task.state.is_over(), !task.state.is_over() && task.owner == owner);
        named.sort_by_key(|(task, _)| (rank(task), task.added_at));
        let Some((best, location)) = named.pop() else { return Ok(None) };
        match named.last() {
            Some((rival, _)) if !best.state.is_over() && rank(rival) == rank(&best) => {
                Err(Error::ambiguous("id", name, [&rival.id, &best.id]).hint("give the id"))
            }
            _ => Ok(Some(location)),
        }
    }

    async fn locate_by_asking(&self, reference: &SessionRef) -> Result<Location> {
        let prefix = reference.prefix();
        let mut found = self.recorded_with_prefix(&prefix);
        let mut named = Vec::new();
        let mut ambiguity = None;
        let mut silent = Vec::new();

        let reader = self.reader();
        let get = Get { id: reference.clone() };
        let own = stream::once(async { (self.fleet.name.clone(), reader.call(get.clone()).await) });
        let others = self.fleet.ask_others::<SessionReport>(&reader, |_| Request::call(&get, None));
        let mut answers = pin!(stream::select(own, others));
        while let Some((host, answer)) = answers.next().await {
            match answer {
                Ok(report) => {
                    let location = Location::on(host, report.session.id.clone());
                    if *location.id == prefix {
                        return Ok(location);
                    }
                    match report.task.filter(|task| task.name.as_deref() == Some(&**reference)) {
                        Some(task) => named.push((task, location)),
                        None => {
                            found.insert(location.id.clone(), location);
                        }
                    }
                }
                // It is ambiguous on that host alone.
                Err(error) if error.code() == Some(Code::InvalidParams) => ambiguity = Some(error),
                Err(error) if error.code() == Some(Code::SessionNotFound) => {}
                Err(_) => silent.push(host),
            }
        }

        // As on one host, a name goes before a prefix.
        let is_certain =
            |(task, _): &(Task, Location)| !task.state.is_over() && task.owner == self.caller.view().owner();
        if !named.is_empty() && !named.iter().any(is_certain) {
            // Another host may have a task with a better claim to the name.
            if let Some(error) = ambiguity {
                return Err(error);
            }
            if !silent.is_empty() {
                let doubt = Code::HostUnreachable.error(format!("it is not certain which task {reference} means"));
                return Err(naming_silent_hosts(doubt, &silent).hint("give the id"));
            }
        }
        if let Some(location) = self.meant_by_name(reference, named)? {
            return Ok(location);
        }
        if let Some(error) = ambiguity {
            return Err(error);
        }
        let mut found = found.into_values();
        let Some(first) = found.next() else { return Err(naming_silent_hosts(Error::no_session(reference), &silent)) };
        match found.next() {
            Some(second) => Err(Error::ambiguous("id", reference, [&first.id, &second.id])),
            None => Ok(first),
        }
    }
}
