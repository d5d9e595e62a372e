//! Finding the host of a session, and the operations that may have to do without one.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use lemon_omp_actors::relay::gather;
use lemon_omp_protocol::api::params::{Cancel, Close, Get, Log, Wait};
use lemon_omp_protocol::api::results::{Cancelled, LogPage, OneSession, SessionReport, Waited};
use lemon_omp_protocol::api::{Code, Error, Operation, Result, SessionId, SessionRef, Slug, Snapshot};

use super::Ask;
use super::front::Front;
use super::records::Record;
use super::store::session_key;
use lemon_omp_present::phrases;

#[derive(Clone)]
pub struct Home {
    pub id: SessionId,
    /// `None` while it is in the queue.
    pub host: Option<Slug>,
    record: Option<Arc<Record>>,
}

impl From<Arc<Record>> for Home {
    fn from(record: Arc<Record>) -> Self {
        Self { id: record.session.id.clone(), host: record.session.host.clone(), record: Some(record) }
    }
}

/// A silent host might have it.
pub fn not_found(mut error: Error, silent: &[Slug]) -> Error {
    if !silent.is_empty() {
        error.message = format!("{error} ({})", phrases::unreachable(silent)).into();
    }
    error
}

impl Front {
    pub async fn locate(&self, reference: &SessionRef) -> Result<Home> {
        let (fleet, prefix, mut found) = (&self.fleet, reference.prefix(), BTreeMap::new());
        let get = Get { id: reference.clone() };
        if let Ok(id) = prefix.parse::<SessionId>() {
            let (record, ended) = {
                let records = fleet.records.borrow();
                (
                    records.get(&id).cloned(),
                    records.home_of_ended(&id).filter(|(_, owner)| self.view.sees(owner)).cloned(),
                )
            };
            let record = record.filter(|record| self.view.sees(&record.session.owner));
            match (record, ended) {
                (Some(record), _) if record.session.host.is_some() => return Ok(record.into()),
                (None, Some((host, _))) => return Ok(Home { id, host: Some(host), record: None }),
                // The mirror may be behind this host's own claim.
                _ if self.own.call(get.clone()).await.is_ok() => {
                    return Ok(Home { id, host: Some(fleet.name.clone()), record: None });
                }
                (Some(record), _) => return Ok(record.into()),
                (None, None) if let Some(home) = self.read_record(&id).await => return Ok(home),
                (None, None) => {}
            }
        }
        let fits =
            |record: &&Arc<Record>| record.session.id.starts_with(&prefix) && self.view.sees(&record.session.owner);
        found.extend(
            fleet.records.borrow().all().filter(fits).map(|record| (record.session.id.clone(), record.clone().into())),
        );
        let (mut answers, mut silent) =
            (fleet.ask_all::<SessionReport>(&self.own, |_| Ask::call(&get, None)), Vec::new());
        while let Some((host, answer)) = answers.next().await {
            match answer {
                Ok(SessionReport { session, .. }) => {
                    let home = Home { id: session.id.clone(), host: Some(host), record: None };
                    if *home.id == prefix {
                        return Ok(home);
                    }
                    found.insert(home.id.clone(), home);
                }
                Err(error) if error.code() == Some(Code::InvalidParams) => return Err(error),
                Err(error) => silent.extend((error.code() != Some(Code::SessionNotFound)).then_some(host)),
            }
        }
        match (found.pop_first(), found.pop_first()) {
            (Some((one, _)), Some((other, _))) => Err(Error::ambiguous("id", reference, [&one, &other])),
            (Some((_, only)), None) => Ok(only),
            (None, _) => Err(not_found(Error::no_session(reference), &silent)),
        }
    }

    /// Past the mirror.
    async fn read_record(&self, id: &SessionId) -> Option<Home> {
        let (record, _) = self.fleet.store().ok()?.get::<Record>(session_key(id)).await.ok()??;
        self.view.sees(&record.session.owner).then(|| Arc::new(record).into())
    }

    pub async fn call_at<O: Operation>(&self, home: &Home, params: O) -> Result<O::Output> {
        match &home.host {
            Some(host) => self.fleet.ask(host, &self.here, Ask::call(&params, Some(&home.id))).await,
            None => Err(Error::not_ready(&home.id, "is still in the queue")),
        }
    }

    async fn state(&self, home: &Home) -> Result<Arc<Snapshot>> {
        match (self.call_at(home, Get { id: home.id.clone().into() }).await, &home.record) {
            (Ok(report), _) => Ok(with_host(report.session, home.host.as_ref())),
            (Err(_), Some(record)) => Ok(self.fleet.stand_in(record)),
            (Err(error), None) => Err(error),
        }
    }

    pub async fn get_anywhere(&self, params: Get) -> Result<SessionReport> {
        Ok(self.state(&self.locate(&params.id).await?).await?.into())
    }

    async fn until_claimed(&self, id: &SessionId) {
        let mut records = self.fleet.records.subscribe();
        let _ = records.wait_for(|records| records.get(id).is_none_or(|record| record.session.host.is_some())).await;
    }

    /// A task that is withdrawn from the queue, or else its host.
    async fn withdraw(&self, reference: &SessionRef) -> Result<Result<Arc<Snapshot>, Home>> {
        loop {
            let home = self.locate(reference).await?;
            if home.host.is_some() {
                return Ok(Err(home));
            }
            if let Some(ended) = self.fleet.withdraw(&home.id).await? {
                return Ok(Ok(ended));
            }
            let _ = tokio::time::timeout(self.fleet.beat, self.until_claimed(&home.id)).await;
        }
    }

    pub async fn cancel_anywhere(&self, params: Cancel) -> Result<Cancelled> {
        match self.withdraw(&params.id).await? {
            Ok(_) => Ok(Cancelled { cancelled: true }),
            Err(home) => self.call_at(&home, Cancel { id: home.id.clone().into() }).await,
        }
    }

    pub async fn close_anywhere(&self, params: Close) -> Result<OneSession> {
        match self.withdraw(&params.id).await? {
            Ok(session) => Ok(OneSession { session }),
            Err(home) => self.call_at(&home, Close { id: home.id.clone().into() }).await,
        }
    }

    /// Following goes on through a silence, as a wait does.
    pub async fn log_anywhere(&self, params: Log) -> Result<LogPage> {
        let mut home = self.locate(&params.id).await?;
        loop {
            let page = self.call_at(&home, Log { id: home.id.clone().into(), ..params.clone() }).await;
            match (page, params.follow == Some(true)) {
                (Err(_), false) if home.host.is_none() => {
                    return Ok(LogPage { entries: Vec::new(), cursor: 0, more: true });
                }
                (Err(_), true) if self.is_worth_waiting_for(&home) => home = self.look_again(home).await,
                (page, _) => return page,
            }
        }
    }

    fn is_worth_waiting_for(&self, home: &Home) -> bool {
        home.record.as_ref().is_some_and(|record| !self.fleet.stand_in(record).status.has_ended())
    }

    async fn look_again(&self, home: Home) -> Home {
        match home.host {
            Some(_) => tokio::time::sleep(self.fleet.beat).await,
            None => self.until_claimed(&home.id).await,
        }
        match self.locate(&home.id.clone().into()).await {
            Ok(found) => found,
            Err(_) => tokio::time::sleep(self.fleet.beat).map(|()| home).await,
        }
    }

    /// It outlasts a host's silence, until that host is given up.
    async fn until_settled(&self, mut home: Home, now: Arc<Snapshot>) -> Arc<Snapshot> {
        if !now.status.is_busy() {
            return now;
        }
        loop {
            let wait = Wait { ids: vec![home.id.clone().into()], mode: None, timeout_ms: None };
            if let Some(settled) = self.call_at(&home, wait).await.ok().and_then(|mut waited| waited.sessions.pop()) {
                return settled;
            }
            let last =
                Record { session: Arc::new(Snapshot { host: home.host.clone(), ..Snapshot::clone(&now) }), task: None };
            let standing_in = self.fleet.stand_in(home.record.as_deref().unwrap_or(&last));
            if standing_in.status.has_ended() {
                return standing_in;
            }
            home = self.look_again(home).await;
        }
    }

    pub async fn wait_anywhere(&self, params: Wait) -> Result<Waited> {
        let follow = |reference: SessionRef| async move {
            let home = self.locate(&reference).await?;
            let (now, get) = (self.state(&home).await?, Get { id: home.id.clone().into() });
            let (first, settled) = (now.clone(), self.until_settled(home, now.clone()));
            Ok((now, settled, async move { self.get_anywhere(get).await.map_or(first, |report| report.session) }))
        };
        gather(params, follow).await
    }
}

/// A session from before its daemon had a name has none.
pub fn with_host(mut session: Arc<Snapshot>, host: Option<&Slug>) -> Arc<Snapshot> {
    if session.host.as_ref() != host {
        Arc::make_mut(&mut session).host = host.cloned();
    }
    session
}
