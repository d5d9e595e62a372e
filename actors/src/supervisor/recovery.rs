//! Taking over from the supervisor that had the state folder before.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::api::Result;
use crate::host::Config;
use crate::operations::Services;
use crate::tree::invocation::{LiveSession, Provenance};
use crate::tree::ledger::Unfinished;
use crate::tree::root::Restored;

/// Long enough for a dead supervisor's keepers to finish. A slow worktree check goes on after it.
const ENDINGS_WAIT: Duration = Duration::from_secs(5);

pub async fn run(services: &Services, config: &Config) -> Result<()> {
    let restored = restore(services, config).await;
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
async fn restore(services: &Services, config: &Config) -> Result<()> {
    services.spending.load(&services.ledger).await?;
    let unfinished = services.ledger.run(|store| store.unfinished_sessions()).await?;
    services.root.restore(unfinished.into_iter().map(|stored| revive(stored, config.clone())).collect()).await;
    Ok(())
}

fn revive(Unfinished { session, last_seq, plan }: Unfinished, mut config: Config) -> Restored {
    if let Some(plan) = &plan {
        plan.restrict(&mut config);
    }
    (Arc::new(LiveSession::restored(Arc::new(config), session, last_seq)), plan.map(Arc::new))
}
