//! The operations on a session that may have to do without its host: it has none yet, or that one is silent.

use std::sync::Arc;

use futures_util::FutureExt;
use lemon_omp_actors::fleet::{WaitTarget, wait_for_sessions};
use lemon_omp_protocol::api::params::{Cancel, Close, Get, Log, Wait};
use lemon_omp_protocol::api::results::{Cancelled, LogPage, OneSession, SessionReport, Waited};
use lemon_omp_protocol::api::{Result, SessionId, SessionRef, Slug, Snapshot};

use crate::locate::Location;
use crate::router::Router;
use crate::sync::{until_value, wait_at_most};

enum Withdrawal {
    /// It was taken from the queue, and has ended so.
    Done(Arc<Snapshot>),
    /// It has a host, which must be asked.
    TooLate(Location),
}

impl Router {
    pub async fn get_anywhere(&self, params: Get) -> Result<SessionReport> {
        let location = self.locate(&params.id).await?;
        self.report(&location).await
    }

    pub async fn cancel_anywhere(&self, params: Cancel) -> Result<Cancelled> {
        match self.withdraw(&params.id).await? {
            Withdrawal::Done(_) => Ok(Cancelled { cancelled: true }),
            Withdrawal::TooLate(location) => self.call_at(&location, Cancel { id: location.reference() }).await,
        }
    }

    pub async fn close_anywhere(&self, params: Close) -> Result<OneSession> {
        match self.withdraw(&params.id).await? {
            Withdrawal::Done(session) => Ok(OneSession { session }),
            Withdrawal::TooLate(location) => self.call_at(&location, Close { id: location.reference() }).await,
        }
    }

    /// Following goes on through a silence, as a wait does.
    pub async fn log_anywhere(&self, params: Log) -> Result<LogPage> {
        let is_following = params.follow == Some(true);
        let mut location = self.locate(&params.id).await?;
        loop {
            match self.call_at(&location, Log { id: location.reference(), ..params.clone() }).await {
                Err(_) if !is_following && location.host.is_none() => {
                    return Ok(LogPage { entries: Vec::new(), cursor: 0, more: true });
                }
                Err(_) if is_following && self.may_answer_later(&location) => {
                    location = self.locate_later(location).await;
                }
                page => return page,
            }
        }
    }

    pub async fn wait_anywhere(&self, params: Wait) -> Result<Waited> {
        wait_for_sessions(params, |reference| self.find_target(reference)).await
    }

    async fn report(&self, location: &Location) -> Result<SessionReport> {
        match self.call_at(location, Get { id: location.reference() }).await {
            Ok(report) => Ok(SessionReport { session: with_host(report.session, location.host.as_ref()), ..report }),
            Err(error) => match &location.recorded {
                Some(recorded) => Ok(self.fleet.last_known(recorded).into()),
                None => Err(error),
            },
        }
    }

    async fn withdraw(&self, reference: &SessionRef) -> Result<Withdrawal> {
        loop {
            let location = self.locate(reference).await?;
            if location.host.is_some() {
                return Ok(Withdrawal::TooLate(location));
            }
            if let Some(ended) = self.fleet.withdraw(&location.id).await? {
                return Ok(Withdrawal::Done(ended));
            }
            wait_at_most(self.fleet.beat, "the claim to be mirrored", self.until_claimed(&location.id)).await;
        }
    }

    async fn until_claimed(&self, id: &SessionId) {
        until_value(&self.fleet.records, |records| records.get(id).is_none_or(|record| record.is_claimed())).await;
    }

    fn may_answer_later(&self, location: &Location) -> bool {
        location.recorded.as_ref().is_some_and(|recorded| !self.fleet.last_known(recorded).status.has_ended())
    }

    /// Once there may be news of it. If it cannot be found then, it is where it was.
    async fn locate_later(&self, location: Location) -> Location {
        match location.host {
            Some(_) => tokio::time::sleep(self.fleet.beat).await,
            None => self.until_claimed(&location.id).await,
        }
        if let Ok(found) = self.locate(&location.reference()).await {
            return found;
        }
        tokio::time::sleep(self.fleet.beat).await;
        location
    }

    async fn find_target(&self, reference: SessionRef) -> Result<WaitTarget<'_>> {
        let location = self.locate(&reference).await?;
        let SessionReport { session: first, task, .. } = self.report(&location).await?;
        let get = Get { id: location.reference() };
        let settled = self.until_settled(location, first.clone(), task.is_some());
        let id = first.id.clone();
        let latest = async move { self.get_anywhere(get).await.map_or(first, |report| report.session) };
        Ok(WaitTarget { id, settled: settled.boxed(), latest: latest.boxed() })
    }

    /// It outlasts a host's silence, until that host is given up. A task goes on after its session has ended, with a
    /// check and perhaps a repair, so only its host can tell when it has settled.
    async fn until_settled(&self, mut location: Location, first: Arc<Snapshot>, is_task: bool) -> Arc<Snapshot> {
        if !first.status.is_busy() && !is_task {
            return first;
        }
        loop {
            let wait = Wait { ids: vec![location.reference()], mode: None, timeout_ms: None };
            if let Ok(waited) = self.call_at(&location, wait).await
                && let Some(settled) = waited.sessions.first()
            {
                return settled.clone();
            }
            let recorded = match &location.recorded {
                Some(recorded) => recorded.clone(),
                None => with_host(first.clone(), location.host.as_ref()),
            };
            let last_known = self.fleet.last_known(&recorded);
            let may_return = location.host.as_ref().is_some_and(|host| !self.fleet.roster.is_given_up(host));
            if last_known.status.has_ended() && !(is_task && may_return) {
                return last_known;
            }
            location = self.locate_later(location).await;
        }
    }
}

/// A session from before its daemon had a name has none.
pub fn with_host(mut session: Arc<Snapshot>, host: Option<&Slug>) -> Arc<Snapshot> {
    if session.host.as_ref() != host {
        Arc::make_mut(&mut session).host = host.cloned();
    }
    session
}
