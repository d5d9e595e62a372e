//! Taking over from the supervisor that had the state folder before.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::api::Result;
use crate::host::Config;
use crate::operations::{HandedOver, RestartHandover, Services};
use crate::tree::invocation::{LiveSession, Provenance};
use crate::tree::ledger::Unfinished;
use crate::tree::root::Restored;

/// Long enough for a dead supervisor's keepers to finish. A slow worktree check goes on after it.
const ENDINGS_WAIT: Duration = Duration::from_secs(5);

pub async fn run(services: &Services, config: &Arc<Config>, handover: RestartHandover) -> Result<()> {
    let restored = restore(services, config, handover).await;
    // A ledger that is damaged or gone refuses every start, and the supervisor stays up to say so.
    if services.ledger.require_sound().await.is_ok() {
        restored?;
    }
    services.backlog.begin();
    let interrupted = services.board.sessions().filter(|session| session.provenance == Provenance::Interrupted);
    let endings = join_all(interrupted.map(async |session| session.until_ended().await));
    if tokio::time::timeout(ENDINGS_WAIT, endings).await.is_err() {
        tracing::info!("some sessions of an earlier supervisor are still ending");
    }
    Ok(())
}

/// The spending comes first, so that no queued task starts past a daily limit.
async fn restore(services: &Services, config: &Arc<Config>, handover: RestartHandover) -> Result<()> {
    services.spending.load(&services.ledger).await?;
    let unfinished = services.ledger.run(|store| store.unfinished_sessions()).await?;
    let mut handed_over = handover.receive(services, config).await;
    let mut sessions = Vec::new();
    for stored in unfinished {
        let handed_over = handed_over.remove(&stored.session.id).unwrap_or_default();
        sessions.push(revive(stored, config, handed_over));
    }
    services.root.restore(sessions).await;
    Ok(())
}

fn revive(Unfinished { session, last_seq, plan }: Unfinished, host: &Config, handed_over: HandedOver) -> Restored {
    let mut config = handed_over.config.as_deref().unwrap_or(host).clone();
    if let Some(plan) = &plan {
        plan.restrict(&mut config);
    }
    let mut session = LiveSession::restored(Arc::new(config), session, last_seq);
    session.client = handed_over.client;
    if let Some(plan) = &plan {
        session.floors.restore(&plan.floors);
    }
    (Arc::new(session), plan.map(Arc::new))
}
