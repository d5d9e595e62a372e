//! Operations that wait for a session. They only read what it publishes, so giving up on one touches nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Caller;
use super::lookup::Found;
use crate::api::params::{Log, Wait};
use crate::api::results::{LogPage, WaitEnd, Waited};
use crate::api::{Class, LogEntry, Result, SessionId, SessionRef, Snapshot, WaitMode};
use crate::tree::invocation::RecentLog;

const MAX_WAITED: usize = 10_000;

/// `omp.sessions.wait`
pub async fn wait(caller: &Caller, params: Wait) -> Result<Waited> {
    let follow = |reference: SessionRef| async move {
        let found = caller.find(&reference).await?;
        let turn = if let Found::Live(live) = &found { Some(live.until_settled()) } else { None };
        let now = found.snapshot();
        Ok((now.clone(), async move { if let Some(turn) = turn { turn.await } else { now } }, async move {
            found.snapshot()
        }))
    };
    gather(params, follow).await
}

/// `follow` gives a session's state now, its state when its turn has ended, and its state when the wait gives up.
pub async fn gather<Found, Settled, Latest>(params: Wait, follow: impl Fn(SessionRef) -> Found) -> Result<Waited>
where
    Found: Future<Output = Result<(Arc<Snapshot>, Settled, Latest)>>,
    Settled: Future<Output = Arc<Snapshot>>,
    Latest: Future<Output = Arc<Snapshot>>,
{
    if !(1..=MAX_WAITED).contains(&params.ids.len()) {
        return Err(Class::InvalidParams.error(format!("a wait takes 1 to {MAX_WAITED} sessions")).field("ids"));
    }
    let (mut targets, mut pending, mut named) = (Vec::new(), FuturesUnordered::new(), BTreeSet::new());
    for reference in params.ids {
        let ((now, settled, latest), index) = (follow(reference).await?, targets.len());
        // One that is named twice would be paid for twice in the total.
        if named.insert(now.id.clone()) {
            pending.push(async move { (index, settled.await) });
            targets.push(Err(latest));
        }
    }
    let gather = async {
        while let Some((index, settled)) = pending.next().await {
            targets[index] = Ok(settled);
            if params.mode == Some(WaitMode::Any) {
                break;
            }
        }
    };
    let waited = tokio::time::timeout(params.timeout_ms.map_or(Duration::MAX, Duration::from_millis), gather).await;
    let mut sessions = Vec::new();
    for target in targets {
        sessions.push(match target {
            Ok(settled) => settled,
            Err(latest) => latest.await,
        });
    }
    Ok(Waited {
        reason: if waited.is_ok() { WaitEnd::Settled } else { WaitEnd::Timeout },
        usage: sessions.iter().map(|session| session.usage).sum(),
        sessions,
    })
}

/// `omp.sessions.log`
pub async fn log(caller: &Caller, params: Log) -> Result<LogPage> {
    let mut page = whole_page(caller, &params).await?;
    if params.full != Some(true) {
        page.entries =
            page.entries.into_iter().map(|logged| LogEntry { entry: logged.entry.abridged(), ..logged }).collect();
    }
    Ok(page)
}

async fn whole_page(caller: &Caller, params: &Log) -> Result<LogPage> {
    let mut cursor = params.after.unwrap_or(0);
    let live = match caller.find(&params.id).await? {
        Found::Live(live) => live,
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
        cursor = last;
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
    let cursor = floor.filter(|_| is_all).or(entries.last().map(|logged| logged.seq)).unwrap_or(after);
    Ok(LogPage { entries, cursor, more: !is_all || floor.is_some() })
}
