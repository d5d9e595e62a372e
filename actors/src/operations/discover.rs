//! The stored sessions of a workspace: those that worked in the folder itself, and those of its repository's workers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::omp::history::Header;

use super::Caller;
use super::places::{WorkingFolder, repo_of};
use crate::api::params::Discover;
use crate::api::results::Discovered;
use crate::api::{LastStatus, Result, Snapshot, StoredSession, View, WorktreeName};
use crate::host::git::{Repository, worktree_around};
use crate::host::history::{self, Scan, SessionFile};
use crate::host::{blocking, clock, folders};

const RECENTLY_WRITTEN_MS: u64 = 2 * 60 * 1000;
const MAX_DAMAGED: usize = 20;

#[derive(Clone)]
pub struct Workspace {
    pub cwd: PathBuf,
    pub repository: Option<Repository>,
    /// The names of the worktrees that ever came from the repository.
    workers: BTreeSet<String>,
}

impl Workspace {
    /// Outside a repository, or without git, a workspace is only its folder.
    pub async fn at(caller: &Caller, cwd: &str) -> Result<Self> {
        let Ok(repository) = Repository::containing(&caller.config, cwd).await else {
            return Ok(Self { cwd: cwd.into(), repository: None, workers: BTreeSet::new() });
        };
        let registered = repository.worktrees(&caller.config).await.unwrap_or_default();
        let mut checkouts: Vec<_> = registered.into_iter().map(|worktree| worktree.path).collect();
        // Git lists a submodule's checkout by its git folder.
        checkouts.push(repo_of(cwd).await);
        for record in caller.services.ledger.run(|store| store.worktrees()).await? {
            let has_moved_here =
                record.origin.repository != repository && folders::exists(repository.admin_dir(&record.id)).await;
            if has_moved_here {
                caller.services.janitor.locate(&caller.config, record, Some(repository.clone())).await?;
            }
        }
        let workers = caller.services.ledger.run(move |store| store.worktrees_from(&checkouts)).await?;
        Ok(Self { cwd: cwd.into(), repository: Some(repository), workers })
    }

    /// This and the methods below read files, so they are for a blocking thread.
    pub fn includes(&self, folder: &Path) -> bool {
        if folder == self.cwd {
            return true;
        }
        let Some((name, _)) = worktree_around(folder) else { return false };
        self.workers.contains(&*name) || self.worktree_at(folder).is_some()
    }

    /// The worktree that holds `folder`, if it is one of ours that git still knows.
    fn worktree_at(&self, folder: &Path) -> Option<WorktreeName> {
        self.repository.as_ref()?.registered_worktree(folder)
    }

    /// `our_last_run` tells a session that we ran and that crashed from one that another omp has open.
    pub fn describe(&self, file: &SessionFile, our_last_run: Option<&Snapshot>) -> std::io::Result<StoredSession> {
        let summary = file.summary()?;
        let ours = our_last_run.filter(|run| run.ended_at.is_none_or(|ended| ended >= file.modified));
        let is_recent = clock::unix_ms().saturating_sub(file.modified) < RECENTLY_WRITTEN_MS;
        // A close can leave an aborted message behind, which says nothing of the work that was cut off.
        let was_cut_off = ours.is_some_and(|run| run.interrupted);
        let last_status = if was_cut_off { LastStatus::Interrupted } else { summary.last_status };
        Ok(StoredSession {
            omp_session_id: file.header.id.clone(),
            title: summary.title,
            cwd: file.header.cwd.clone(),
            created_at: file.header.created_at(),
            updated_at: file.modified,
            model: summary.model,
            last_status,
            interrupted: last_status == LastStatus::Interrupted,
            active_elsewhere: is_recent && !summary.exited && ours.is_none(),
            live_id: ours.filter(|run| !run.status.has_ended()).map(|run| run.id.clone()),
            source: file.source,
            worktree: self.worktree_at(&file.cwd),
        })
    }
}

impl Caller {
    /// The stored sessions that are `wanted` and this caller's. One belongs to whoever ran it last, and one that we
    /// never ran to the operator.
    pub(super) async fn scan(&self, wanted: impl Fn(&Header, &Path) -> bool + Send + 'static) -> Result<Scan> {
        let config = self.config.clone();
        let view = self.view.clone();
        let is_operator = view == View::Everything;
        let seen = if is_operator {
            Default::default()
        } else {
            self.services.ledger.run(move |store| store.history_seen_by(&view)).await?
        };
        // A session that has only just started may not be in the ledger with omp's id yet.
        let foreign: Vec<_> = self
            .services
            .board
            .snapshots()
            .filter(|run| !self.view.sees(&run.owner))
            .filter_map(|run| run.omp_session_id.clone())
            .collect();
        let sees_unowned = is_operator || self.shares_history;
        let is_own =
            move |header: &Header| !foreign.contains(&header.id) && *seen.get(&*header.id).unwrap_or(&sees_unowned);
        let mut scan =
            blocking(move || history::scan(&config, |header, folder| wanted(header, folder) && is_own(header))).await;
        if !is_operator {
            scan.damaged.clear();
        }
        Ok(scan)
    }

    /// For each of these stored sessions, our latest session that had it open.
    pub(super) async fn last_runs(&self, files: &[SessionFile]) -> Result<Vec<Option<Snapshot>>> {
        let open: Vec<_> = self.services.board.begun().collect();
        let ids: Vec<_> = files.iter().map(|file| file.header.id.clone()).collect();
        self.services
            .ledger
            .run(move |store| {
                let last_run = |id| match open.iter().find(|session| session.omp_session_id.as_ref() == Some(id)) {
                    Some(session) => Ok(Some(Snapshot::clone(session))),
                    None => store.last_run_of(id),
                };
                ids.iter().map(last_run).collect()
            })
            .await
    }
}

/// `omp.sessions.discover`
pub async fn discover(caller: &Caller, params: Discover) -> Result<Discovered> {
    let folder = WorkingFolder::resolve(caller, &params.cwd).await?;
    let workspace = Workspace::at(caller, &folder.path).await?;
    let offset = params.offset.unwrap_or(0);
    let limit = params.limit.map_or(20, usize::from);
    let wanted = workspace.clone();
    let scan = caller.scan(move |_, folder| wanted.includes(folder)).await?;
    let next = offset.checked_add(limit).filter(|next| *next < scan.files.len());
    let page: Vec<_> = scan.files.into_iter().skip(offset).take(limit).collect();
    let runs = caller.last_runs(&page).await?;
    let describe_page = move || {
        // A file that has gone since the scan is left out.
        page.iter().zip(runs).filter_map(|(file, run)| workspace.describe(file, run.as_ref()).ok()).collect()
    };
    let sessions = blocking(describe_page).await;
    let damaged = scan.damaged.iter().take(MAX_DAMAGED).map(|path| path.display().to_string()).collect();
    Ok(Discovered { sessions, next, damaged })
}
