//! Operations that wait for a session. They only read what it publishes, so giving up on one touches nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::Caller;
use super::lookup::Found;
use crate::api::params::{Log, Wait};
use crate::api::results::{LogPage, WaitEnd, Waited};
use crate::api::{Class, Error, LogEntry, Result, SessionId, SessionRef, Snapshot, WaitMode};
use crate::tree::invocation::RecentLog;
use crate::tree::invocation::exchange_git;

const MAX_WAITED: usize = 10_000;

/// One session of a wait.
pub struct WaitTarget<'a> {
    pub id: SessionId,
    /// Its state when its turn has ended.
    pub settled: BoxFuture<'a, Arc<Snapshot>>,
    /// Its present state. This is awaited only if the wait ends before the turn does.
    pub latest: BoxFuture<'a, Arc<Snapshot>>,
}

/// `omp.sessions.wait`
pub async fn wait(caller: &Caller, params: Wait) -> Result<Waited> {
    let waited = wait_for_sessions(params, |reference| find_target(caller, reference)).await?;
    // Whoever has waited for a turn finds its commits on the branch.
    for session in waited.sessions.iter().filter(|session| !session.status.is_busy()) {
        exchange_git(&caller.services.ledger, &caller.config, session).await;
    }
    Ok(waited)
}

async fn find_target(caller: &Caller, reference: SessionRef) -> Result<WaitTarget<'static>> {
    let found = caller.find(&reference).await?;
    if let Some(task) = caller.task_of(&found.snapshot().id) {
        return Ok(task_target(caller, task.id.clone(), found.snapshot()));
    }
    let (id, settled) = match &found {
        Found::Live(live) => (live.id.clone(), live.until_settled_or_asking().boxed()),
        // A shutdown has left it in the queue, so it will not settle under this supervisor.
        Found::Stored(session) if session.status.is_busy() => (session.id.clone(), std::future::pending().boxed()),
        Found::Stored(session) => (session.id.clone(), std::future::ready(session.clone()).boxed()),
    };
    Ok(WaitTarget { id, settled, latest: async move { found.snapshot() }.boxed() })
}

/// A task is waited for through its checks and repairs.
fn task_target(caller: &Caller, id: SessionId, first: Arc<Snapshot>) -> WaitTarget<'static> {
    let present = || {
        let (caller, first) = (caller.clone(), first.clone());
        async move { caller.find(&first.id.clone().into()).await.map_or(first, |found| found.snapshot()) }
    };
    let (backlog, task, at_rest) = (caller.services.backlog.clone(), id.clone(), present());
    let settled = async move {
        backlog.until_at_rest(&task).await;
        at_rest.await
    };
    WaitTarget { id, settled: settled.boxed(), latest: present().boxed() }
}

/// Carries out a wait, with its mode, its timeout and its total, for sessions that `find` may find anywhere.
pub async fn wait_for_sessions<'a, F>(params: Wait, find: impl Fn(SessionRef) -> F) -> Result<Waited>
where
    F: Future<Output = Result<WaitTarget<'a>>>,
{
    if !(1..=MAX_WAITED).contains(&params.ids.len()) {
        return Err(Class::InvalidParams.error(format!("a wait takes 1 to {MAX_WAITED} sessions")).field("ids"));
    }
    let mut named = BTreeSet::new();
    let mut turns = FuturesUnordered::new();
    let mut latest_states = Vec::new();
    for reference in params.ids {
        let WaitTarget { id, settled, latest } = find(reference).await?;
        // One that is named twice would be paid for twice in the total.
        let is_new = named.insert(id.clone());
        if is_new {
            turns.push(settled.map({
                let id = id.clone();
                move |session| (id, session)
            }));
            latest_states.push((id, latest));
        }
    }

    let mut settled = BTreeMap::new();
    let until_done = async {
        while let Some((id, session)) = turns.next().await {
            settled.insert(id, session);
            if params.mode == Some(WaitMode::Any) {
                break;
            }
        }
    };
    let timeout = params.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    let in_time = tokio::time::timeout(timeout, until_done).await;
    let reason = match in_time {
        Ok(()) if settled.values().any(|session| session.is_parked_on_question()) => WaitEnd::Asking,
        Ok(()) => WaitEnd::Settled,
        Err(_) => WaitEnd::Timeout,
    };

    let mut sessions = Vec::new();
    for (id, latest) in latest_states {
        let session = match settled.remove(&id) {
            Some(session) => session,
            None => latest.await,
        };
        sessions.push(session);
    }
    let usage = sessions.iter().map(|session| session.usage).sum();
    Ok(Waited { reason, usage, sessions })
}

/// `omp.sessions.log`
pub async fn log(caller: &Caller, params: Log) -> Result<LogPage> {
    let mut page = page_across_turns(caller, &params).await?;
    if params.full != Some(true) {
        let abridge = |logged: LogEntry| LogEntry { entry: logged.entry.abridged(), ..logged };
        page.entries = page.entries.into_iter().map(abridge).collect();
    }
    Ok(page)
}

/// A task's session ends before each check, and there may be more to its log after that.
async fn page_across_turns(caller: &Caller, params: &Log) -> Result<LogPage> {
    let backlog = &caller.services.backlog;
    loop {
        let mut changes = backlog.watch();
        let found = caller.find(&params.id).await?;
        let id = found.snapshot().id.clone();
        let page = whole_page(caller, found, params).await?;
        let goes_on =
            caller.task_of(&id).is_some_and(|task| task.progress.is_being_worked_on() && !backlog.is_at_rest(&task));
        if page.more || !goes_on {
            return Ok(page);
        }
        if !page.entries.is_empty() || params.follow != Some(true) || changes.changed().await.is_err() {
            return Ok(LogPage { more: true, ..page });
        }
    }
}

async fn whole_page(caller: &Caller, found: Found, params: &Log) -> Result<LogPage> {
    let mut cursor = params.after.unwrap_or(0);
    let live = match found {
        Found::Live(live) => live,
        Found::Stored(session)
            if session.status.is_busy() && params.follow == Some(true) && caller.services.lifecycle.is_draining() =>
        {
            return Err(Error::shutting_down());
        }
        Found::Stored(session) => return stored_page(caller, session.id.clone(), cursor, None).await,
    };
    let mut state = live.watch_snapshot();
    let mut logged = live.watch_log();
    loop {
        // The state first: a turn's entries are logged before its end is published.
        let more = state.borrow_and_update().status.is_busy();
        logged.mark_unchanged();
        let RecentLog { entries, floor, last } = live.recent_log(cursor, params.deltas == Some(true));
        if cursor < floor {
            return stored_page(caller, live.id.clone(), cursor, Some(floor)).await;
        }
        // A session that is queued again counts from 0 until it has found its stored log.
        if last > 0 {
            cursor = last;
        }
        if !entries.is_empty() || !more || params.follow != Some(true) {
            return Ok(LogPage { entries, cursor, more });
        }
        // Every entry but a delta comes with a new state, so a reader that wants no deltas sleeps through them.
        tokio::select! {
            _ = state.changed() => {}
            _ = logged.changed(), if params.deltas == Some(true) => {}
        }
    }
}

/// `floor` is where a live session's ring takes over.
async fn stored_page(caller: &Caller, id: SessionId, after: u64, floor: Option<u64>) -> Result<LogPage> {
    let through = floor.unwrap_or(i64::MAX as u64);
    let (entries, is_all) = caller.services.ledger.run(move |store| store.log_page(&id, after, through)).await?;
    let cursor = match floor {
        Some(floor) if is_all => floor,
        _ => entries.last().map_or(after, |logged| logged.seq),
    };
    Ok(LogPage { entries, cursor, more: !is_all || floor.is_some() })
}
