//! Removes what is older than `retention`: sessions' details in the ledger, and the history files that we made.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Arguments;
use crate::api::{Millis, Result, Source};
use crate::host::history::{self, SessionFile};
use crate::host::{Config, blocking, clock, folders};
use crate::tree::actor::until;
use crate::tree::invocation::Lease;

const INTERVAL: Duration = Duration::from_secs(24 * 3600);

pub async fn run(monitor: &Arguments) {
    loop {
        // Read afresh, so that nothing is deleted that an edit has asked to keep.
        let fresh = monitor.settings.refresh(&monitor.config, None).await;
        let retention = fresh.config.retention;
        if let (Some(retention), None) = (retention, fresh.refusal) {
            let cutoff = clock::unix_ms().saturating_sub(retention.as_millis() as u64);
            if let Err(error) = expire(monitor, fresh.config, cutoff).await {
                tracing::warn!(%error, "cannot remove what has expired");
            }
        }
        tokio::select! {
            () = until(monitor.settings.watch_host(), |edited| edited.retention != retention) => {}
            () = tokio::time::sleep(INTERVAL) => {}
        }
    }
}

async fn expire(Arguments { ledger, board, .. }: &Arguments, config: Arc<Config>, cutoff: Millis) -> Result<()> {
    while ledger.run(move |store| store.expire(cutoff)).await? {}
    // With part of the ledger lost, a file that is needed could look unneeded.
    ledger.require_sound().await?;
    if ledger.run(move |store| store.unneeded_histories(cutoff)).await?.is_empty() {
        return Ok(());
    }
    let files = blocking(move || in_our_folder(&config)).await;
    // Asked again, because a session may have been resumed during the scan.
    let mut unneeded = ledger.run(move |store| store.unneeded_histories(cutoff)).await?;
    for lease in board.sessions().flat_map(|session| session.leases()) {
        if let Lease::History(id) = lease {
            unneeded.remove(&id);
        }
    }
    blocking(move || {
        for file in expired(&files, &unneeded, cutoff) {
            if let Err(error) = remove(&file.path) {
                tracing::warn!(path = %file.path.display(), %error, "cannot remove an expired history file");
            }
        }
    })
    .await;
    Ok(())
}

/// None where our folder has been set to one of omp's own.
fn in_our_folder(config: &Config) -> Vec<SessionFile> {
    if history::shares_folder_with_omp(config) {
        return Vec::new();
    }
    let mut files = history::scan(config, |_, _| true).files;
    files.retain(|file| file.source == Source::Lemon && file.open_in.is_none());
    files
}

fn expired<'a>(files: &'a [SessionFile], unneeded: &HashMap<String, Millis>, cutoff: Millis) -> Vec<&'a SessionFile> {
    let is_expired = |file: &&SessionFile| {
        let Some(earliest) = unneeded.get(&*file.header.id) else { return false };
        let is_ours = file.header.created_at().is_some_and(|created| created >= *earliest) && !file.path.is_symlink();
        is_ours && file.modified < cutoff
    };
    let (mut expired, mut kept): (Vec<_>, Vec<_>) = files.iter().partition(is_expired);
    // An editor reaches a copy by the id of the session that it came from.
    while !kept.is_empty() {
        let parents: HashSet<_> = kept.iter().filter_map(|file| file.header.parent.as_deref()).collect();
        kept = expired.extract_if(.., |file| parents.contains(&*file.header.id)).collect();
    }
    expired
}

/// The subagents' folder goes first: without the file, nothing would lead to it again.
fn remove(file: &Path) -> io::Result<()> {
    folders::remove(&file.with_extension(""))?;
    std::fs::remove_file(file)
}
