//! The duty that writes the records of this host's sessions.
//!
//! A record is written whenever its session's status changes. Every few beats all of them are compared with the truth,
//! which mends what a failed write, a crash or a cut has left wrong.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use lemon_omp_actors::Events;
use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{Code, Event, ExitReason, Result, SessionId, Snapshot, Status};
use tokio::time::MissedTickBehavior;

use crate::records::Record;
use crate::state::Fleet;

type Sessions = BTreeMap<SessionId, Arc<Snapshot>>;
type Statuses = BTreeMap<SessionId, Status>;

pub async fn record(fleet: Arc<Fleet>) -> Result<()> {
    fleet.until_joined().await;
    let mut events = fleet.host.operator().events();
    let mut clock = tokio::time::interval(fleet.patience());
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut recorded = Statuses::new();
    loop {
        let sessions = tokio::select! {
            event = events.next() => latest_states(event, &mut events),
            _ = clock.tick() => {
                recorded = statuses_in_mirror(&fleet);
                true_states(&fleet, &recorded).await
            }
        };
        let mut writes = Vec::new();
        for (id, session) in sessions {
            let before =
                if session.status.has_ended() { recorded.remove(&id) } else { recorded.insert(id, session.status) };
            if before != Some(session.status) && !is_told_by_claim(&fleet, &session) {
                writes.push(write(&fleet, session));
            }
        }
        for error in join_all(writes).await.into_iter().filter_map(Result::err) {
            tracing::debug!(%error, "a record stays wrong until the next comparison");
        }
    }
}

/// Of this event and of all that are waiting behind it.
fn latest_states(first: Event, events: &mut Events) -> Sessions {
    let mut sessions = Sessions::new();
    let mut next = Some(first);
    while let Some(event) = next {
        if let Event::Session(event) = event {
            sessions.insert(event.session.id.clone(), event.session);
        }
        next = events.next().now_or_never();
    }
    sessions
}

fn statuses_in_mirror(fleet: &Fleet) -> Statuses {
    let records = fleet.records.borrow();
    records.of(&fleet.name).map(|record| (record.session.id.clone(), record.session.status)).collect()
}

/// Of every session that is live here, or is recorded as that.
async fn true_states(fleet: &Fleet, recorded: &Statuses) -> Sessions {
    let live = fleet.host.live_sessions();
    let mut sessions: Sessions = live.into_iter().map(|session| (session.id.clone(), session)).collect();
    for id in recorded.keys() {
        if sessions.contains_key(id) {
            continue;
        }
        match account_for(fleet, id).await {
            Ok(Some(session)) => {
                sessions.insert(id.clone(), session);
            }
            Ok(None) => {}
            Err(error) => tracing::debug!(session = %id, %error, "a record cannot be compared for now"),
        }
    }
    sessions
}

/// What the ledger says of a session that the bucket gives to this host. A task that an earlier daemon claimed, and
/// died before it wrote down, gets its end here.
async fn account_for(fleet: &Fleet, id: &SessionId) -> Result<Option<Arc<Snapshot>>> {
    // Past the mirror, which may be behind.
    let Some(stored) = fleet.store()?.record(id).await? else { return Ok(None) };
    let task = stored.value.session;
    if task.host.as_ref() != Some(&fleet.name) || fleet.claims.is_under_way(id) {
        return Ok(None);
    }
    let session = match fleet.host.operator().call(Get { id: id.clone().into() }).await {
        Ok(report) => report.session,
        Err(error) if error.code() == Some(Code::SessionNotFound) => {
            fleet.host.record_end(&task, ExitReason::Stopped, None).await?
        }
        Err(error) => return Err(error),
    };
    Ok(Some(session))
}

/// Until a claimed task runs, the record of its claim says all that there is to say. One that has run, and is
/// queued again, has a record of the usual kind.
fn is_told_by_claim(fleet: &Fleet, session: &Snapshot) -> bool {
    let has_claim = fleet.records.borrow().get(&session.id).is_some_and(|record| record.task.is_some());
    has_claim && matches!(session.status, Status::Queued | Status::Starting)
}

async fn write(fleet: &Fleet, session: Arc<Snapshot>) -> Result<()> {
    let store = fleet.store()?;
    if session.status.has_ended() {
        return store.delete_record(&session.id).await;
    }
    let outline = Snapshot { host: Some(fleet.name.clone()), ..session.outline() };
    store.put_record(&Record { session: Arc::new(outline), task: None }).await?;
    Ok(())
}
