//! What omp may run of its workspace's own code. It is judged at each launch, since a worker may have written some.

use std::path::{Path, PathBuf};

use super::Context;
use crate::api::{ApprovalMode, Class, Result, Snapshot};
use crate::host::blocking;
use crate::host::omp::workspace_code::{self, Code, Content, Guard};

/// `None` for a session that asks for no approvals, which runs all of it.
pub(super) async fn guard(Context { session, publisher, services, .. }: &Context) -> Result<Option<Guard>> {
    let snapshot = session.snapshot();
    let root = snapshot.worktree.as_ref().map_or(&snapshot.repo, |worktree| &worktree.path).clone();
    let checkouts = [snapshot.repo.clone(), root.clone()];
    let (found, asks) = blocking({
        let config = session.config.clone();
        let snapshot = snapshot.clone();
        move || {
            require_unmoved(&snapshot)?;
            let found = workspace_code::find(&config, Path::new(&root), Path::new(&snapshot.cwd));
            let asks = match snapshot.approval_mode {
                Some(mode) => mode > ApprovalMode::Yolo,
                None => workspace_code::asks_by_own_settings(&config),
            };
            Result::Ok((found, asks))
        }
    })
    .await?;

    let mut records = Vec::new();
    for checkout in checkouts.into_iter().filter(|_| !found.is_empty()) {
        records.push(services.ledger.run(move |store| store.trusted_code(&checkout)).await?);
    }
    let is_trusted = move |code: &Code| {
        let digests: Vec<_> = records.iter().filter_map(|record| record.get(&code.name)).collect();
        !digests.is_empty() && Content::of(code).is_ok_and(|content| digests.contains(&&content.digest))
    };
    let (trusted, untrusted) = blocking(move || found.into_iter().partition(is_trusted)).await;
    let guard = Guard { trusted, untrusted };
    session.floors.set_runs_untrusted_code(!asks && !guard.untrusted.is_empty());
    if !asks {
        return Ok(None);
    }
    let notice = guard.notice(&snapshot.repo)?;
    publisher.add_notices(notice.filter(|notice| !snapshot.notices.iter().any(|shown| **shown == **notice)));
    Ok(Some(guard))
}

/// The folder was judged by its real path, and a worker may since have put a symlink in its place.
fn require_unmoved(session: &Snapshot) -> Result<()> {
    let cwd = PathBuf::from(&session.cwd);
    match cwd.canonicalize() {
        Ok(real) if session.worktree.is_none() && real != cwd => Err(Class::Forbidden
            .error(format!("{} has become a link to {}", cwd.display(), real.display()))
            .hint("start a session in that folder, if it is yours")),
        _ => Ok(()),
    }
}
