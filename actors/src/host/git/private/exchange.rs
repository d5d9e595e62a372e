//! Making a private git folder and the real worktree agree, by comparing each with what it held last time.
//!
//! The branch, HEAD, the index and a half-done operation go from the side that has done more to the other. The user's
//! refs go in. The worker's other refs, stashes and reflogs come out as refs of the real worktree's own, so that the
//! strict check sees them and no `gc` takes what they need. Each step can be repeated.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::index::{self, Entries};
use super::objects::{Quarantine, bring_large_files};
use super::refs::{self, Refs, UsersRefs};
use super::side::{Change, Inside, Position, Side, index_digest};
use super::{Hostile, PrivateGit};
use crate::api::Result;
use crate::host::{Config, folders};

pub const WORKERS_REFS: &str = "refs/worktree/worker/";
pub const STASHES: &str = "refs/worktree/stash/";
const VISITED: &str = "refs/worktree/reflog/";
const MAX_MIRRORED: usize = 20_000;
const REASON: &str = "by the worker";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agreed {
    pub inside: Position,
    pub outside: Position,
    pub users: UsersRefs,
    /// As it was before `users` was read.
    pub users_stamp: String,
    /// The real worktree's own refs that stand for work in the private folder.
    pub mirrored: Refs,
    pub is_reflog_cleared: bool,
}

impl Agreed {
    /// With none, both sides count as changed, which loses nothing.
    pub fn load(private: &PrivateGit) -> Self {
        let stored = std::fs::read(file_of(private)).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    pub fn save(&self, private: &PrivateGit) -> io::Result<()> {
        folders::replace(&file_of(private), serde_json::to_vec(self)?)
    }

    pub fn hidden_work(&self) -> Option<&'static str> {
        let has = |prefix: &str| self.mirrored.keys().any(|name| name.starts_with(prefix));
        if has(STASHES) {
            Some("changes from it are in its stash")
        } else if has(VISITED) || self.is_reflog_cleared {
            Some("its reflog shows other commits, or has been cleared")
        } else {
            None
        }
    }
}

fn file_of(private: &PrivateGit) -> PathBuf {
    private.ours().join("agreed.json")
}

/// Git's real folder for the worktree, which the same code reads.
pub fn open_outside(private: &PrivateGit) -> io::Result<Hostile> {
    Hostile::open(&private.site.admin_dir(), &private.ours())
}

pub fn read_outside(private: &PrivateGit, users: &UsersRefs) -> io::Result<Side> {
    let tip = private.branch.as_ref().and_then(|branch| users.refs.get(branch));
    Side::read(&open_outside(private)?, tip.cloned(), users.head.clone())
}

pub async fn run(config: &Config, private: &PrivateGit) -> Result<()> {
    let (before, users_stamp) =
        private.on_disk(|private| Ok((Agreed::load(private), UsersRefs::stamp(private)))).await?;
    let is_known = users_stamp == before.users_stamp;
    let users = if is_known { before.users.clone() } else { UsersRefs::read(config, private).await? };
    let read_both = move |private: &PrivateGit| {
        Ok((Inside::read(&private.open()?, private.branch.as_ref())?, read_outside(private, &users)?, users))
    };
    let (inside, outside, users) = private.on_disk(read_both).await?;

    let after = Agreed {
        inside: inside.side.position.clone(),
        outside: outside.position.clone(),
        users,
        users_stamp,
        mirrored: Refs::new(),
        is_reflog_cleared: inside.is_reflog_cleared,
    };
    let mut exchange = Exchange { config, private, inside, outside, before, after };
    exchange.run().await?;
    let Exchange { before, after, .. } = exchange;
    if after.inside.index != before.inside.index {
        private.on_disk(|private| index::remember(private, &private.open()?)).await?;
    }
    if after != before {
        private.on_disk(move |private| after.save(private)).await?;
    }
    Ok(())
}

struct Exchange<'a> {
    config: &'a Config,
    private: &'a PrivateGit,
    inside: Inside,
    outside: Side,
    before: Agreed,
    after: Agreed,
}

impl Exchange<'_> {
    async fn run(&mut self) -> Result<()> {
        let by_worker = self.inside.side.position.since(&self.before.inside);
        let by_user = self.outside.position.since(&self.before.outside);
        self.after.mirrored = self.other_work()?;
        let has_other_work_changed = self.after.mirrored != self.before.mirrored;

        let mut is_workers_turn = by_worker > Change::None && by_worker >= by_user;
        let mut index = None;
        if by_worker > Change::None || has_other_work_changed {
            let quarantine = Quarantine::fill(self.config, self.private).await?;
            if by_worker == Change::Index && by_user == Change::Index {
                is_workers_turn = self.has_worker_staged(&quarantine).await?;
            }
            index = if is_workers_turn { self.list_indexes(&quarantine).await? } else { None };
            self.fetch(&quarantine, index.as_ref()).await?;
            quarantine.remove().await?;
        }
        if by_worker == Change::Commits && by_user == Change::Commits && !self.has_users_commits().await? {
            self.set_workers_tip_aside().await?;
            is_workers_turn = false;
        }

        let mut updates = self.updates_of_mirrors();
        if is_workers_turn {
            updates.push_str(&self.bring_over(index).await?);
        }
        if !updates.is_empty() {
            // A `gc` in the checkout sees another worktree's refs only through their reflogs.
            let update = ["update-ref", "-m", REASON, "--create-reflog", "--stdin"];
            self.private.site.refs_git(self.config).feed(&update, updates.as_bytes()).await?;
        }
        self.lend_refs().await?;
        if !is_workers_turn && by_user > Change::None {
            self.hand_in().await?;
        }
        Ok(())
    }

    fn other_work(&self) -> Result<Refs> {
        let Inside { side, refs, stashes, visited, .. } = &self.inside;
        let mut mirrored = Refs::new();
        for (name, object) in refs {
            let is_lent = [&self.before, &self.after].iter().any(|then| then.users.refs.get(name) == Some(object));
            let is_own_branch = Some(name) == self.private.branch.as_ref();
            if !is_lent && !is_own_branch && !name.starts_with("refs/remotes/") {
                mirrored.insert(name.replacen("refs/", WORKERS_REFS, 1), object.clone());
            }
        }
        mirrored.extend(stashes.iter().map(|commit| (format!("{STASHES}{commit}"), commit.clone())));
        let left = visited.iter().filter(|commit| Some(*commit) != side.position.head.commit.as_ref());
        mirrored.extend(left.map(|commit| (format!("{VISITED}{commit}"), commit.clone())));
        if mirrored.len() > MAX_MIRRORED {
            return Err(self.private.failure(format!("it has more than {MAX_MIRRORED} refs and reflog entries")));
        }
        Ok(mirrored)
    }

    /// A mere `git status` rewrites an index too. In doubt it has.
    async fn has_worker_staged(&self, quarantine: &Quarantine<'_>) -> Result<bool> {
        let digest = self.before.inside.index.clone();
        let Some(file) = self.private.on_disk(move |private| index::remembered(private, &digest)).await? else {
            return Ok(true);
        };
        let (workers, agreed) = (quarantine.git(), quarantine.git().with("GIT_INDEX_FILE", file));
        let (workers, agreed) = tokio::join!(Entries::list(&workers), Entries::list(&agreed));
        Ok(Some(workers?) != agreed.ok())
    }

    /// The worker's and the real one, unless they are known to agree.
    async fn list_indexes(&self, quarantine: &Quarantine<'_>) -> Result<Option<(Entries, Entries)>> {
        let is_as_agreed = self.after.inside.index == self.before.inside.index
            && self.after.outside.index == self.before.outside.index;
        if is_as_agreed || !folders::is_dir(&self.private.site.path).await {
            return Ok(None);
        }
        let (workers, real) = (quarantine.git(), self.private.site.git(self.config));
        tokio::try_join!(Entries::list(&workers), Entries::list(&real)).map(Some)
    }

    async fn fetch(&mut self, quarantine: &Quarantine<'_>, index: Option<&(Entries, Entries)>) -> Result<()> {
        let position = &self.inside.side.position;
        let commits = position.tip.iter().chain(&position.head.commit).chain(self.after.mirrored.values());
        let mut wanted: BTreeSet<_> = commits.cloned().collect();
        wanted.extend(index.into_iter().flat_map(|(workers, real)| workers.new_blobs(real)));
        let mut dispensable = BTreeSet::from_iter(self.inside.side.operation.commits());
        wanted.extend(dispensable.iter().cloned());
        let real = &self.outside.position;
        for known in real.tip.iter().chain(&real.head.commit).chain(self.before.mirrored.values()) {
            wanted.remove(known);
        }
        if wanted.is_empty() {
            return Ok(());
        }
        self.private.on_disk(bring_over_large_files).await?;
        if quarantine.fetch(&wanted).await.is_ok() {
            return Ok(());
        }
        // A reflog or an old ref may name what a `gc` outside has taken since. The branch and the index may not.
        dispensable.extend(self.after.mirrored.values().cloned());
        let missing = quarantine.missing(&dispensable).await?;
        self.after.mirrored.retain(|_, object| !missing.contains(object));
        wanted.retain(|object| !missing.contains(object));
        quarantine.fetch(&wanted).await.map_err(|error| self.private.failure(error))
    }

    async fn has_users_commits(&self) -> Result<bool> {
        let (Some(users), Some(workers)) = (&self.after.outside.tip, &self.after.inside.tip) else { return Ok(true) };
        self.private.site.repository.git(self.config).is_ancestor(users, workers).await
    }

    /// Both have committed. The files hold the changes of both, so the worker's then show as uncommitted.
    async fn set_workers_tip_aside(&mut self) -> Result<()> {
        let (Some(branch), Some(tip)) = (&self.private.branch, self.after.inside.tip.clone()) else { return Ok(()) };
        let name = format!("{branch}-aside-{tip:.7}");
        self.after.mirrored.insert(name.replacen("refs/", WORKERS_REFS, 1), tip.clone());
        self.private.on_disk(move |private| refs::write(&private.open()?, &[(&name, Some(&tip))])).await
    }

    /// For `update-ref --stdin`. Deletions go first and alone, since a new name may lie below an old one.
    fn updates_of_mirrors(&self) -> String {
        let (old, new) = (&self.before.mirrored, &self.after.mirrored);
        let gone = old.keys().filter(|name| !new.contains_key(*name));
        let changed = new.iter().filter(|(name, object)| old.get(*name) != Some(object));
        transaction(gone.map(|name| format!("delete {name}\n")).collect())
            + &transaction(changed.map(|(name, object)| format!("update {name} {object}\n")).collect())
    }

    /// Returns what is left for `update-ref --stdin`.
    async fn bring_over(&mut self, index: Option<(Entries, Entries)>) -> Result<String> {
        if let Some((workers, real)) = index {
            workers.replace(&real, self.config, self.private).await?;
        }
        let operation = self.inside.side.operation.disarmed(self.private.branch.as_deref());
        self.after.outside.operation = operation.digest();
        let is_new = self.after.outside.operation != self.outside.position.operation;
        let write = move |private: &PrivateGit| {
            let admin_dir = open_outside(private)?;
            if is_new {
                operation.write(&admin_dir)?;
            }
            index_digest(&admin_dir)
        };
        self.after.outside.index = self.private.on_disk(write).await?;
        Ok(self.move_head().await? + &self.move_branch())
    }

    /// On any other branch of the worker's, the real HEAD is detached, since the user's branch of that name is not it.
    async fn move_head(&mut self) -> Result<String> {
        let workers = &self.inside.side.position.head;
        let real = &mut self.after.outside.head;
        if let Some(own) = self.private.branch.as_ref().filter(|own| workers.branch.as_ref() == Some(own)) {
            if real.branch != workers.branch {
                self.private.site.refs_git(self.config).run(&["symbolic-ref", "HEAD", own]).await?;
            }
            real.branch = Some(own.clone());
            real.commit = workers.commit.clone().or(self.outside.position.tip.clone());
            return Ok(String::new());
        }
        let Some(commit) = workers.commit.clone().or(real.commit.clone()) else { return Ok(String::new()) };
        let is_there = real == workers || (real.branch.is_none() && real.commit.as_ref() == Some(&commit));
        if is_there {
            return Ok(String::new());
        }
        let update = transaction(format!("option no-deref\nupdate HEAD {commit}\n"));
        *real = refs::Head { branch: None, commit: Some(commit) };
        Ok(update)
    }

    /// With the old value, so that a commit which the user makes just now is not overwritten.
    fn move_branch(&mut self) -> String {
        let (Some(branch), Some(tip)) = (&self.private.branch, &self.after.inside.tip) else { return String::new() };
        match self.after.outside.tip.replace(tip.clone()) {
            Some(old) if old == *tip => String::new(),
            Some(old) => transaction(format!("update {branch} {tip} {old}\n")),
            None => transaction(format!("create {branch} {tip}\n")),
        }
    }

    /// A ref follows the user's unless the worker has moved it, or has it checked out.
    async fn lend_refs(&mut self) -> Result<()> {
        let (old, new) = (&self.before.users.refs, &self.after.users.refs);
        let names: BTreeSet<_> = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
        let follows = |name: &&String| {
            let is_in_use = [&self.private.branch, &self.after.inside.head.branch].contains(&&Some(name.to_string()));
            !is_in_use && self.inside.refs.get(*name).is_none_or(|workers| Some(workers) == old.get(*name))
        };
        let changes: Vec<_> =
            names.into_iter().filter(follows).map(|name| (name.clone(), new.get(name).cloned())).collect();
        if changes.is_empty() {
            return Ok(());
        }
        let write = move |private: &PrivateGit| {
            let changes: Vec<_> = changes.iter().map(|(name, object)| (name, object.as_ref())).collect();
            refs::write(&private.open()?, &changes)
        };
        self.private.on_disk(write).await
    }

    async fn hand_in(&mut self) -> Result<()> {
        let (position, operation) = (self.outside.position.clone(), self.outside.operation.clone());
        self.after.inside = position.clone();
        let write = move |private: &PrivateGit| {
            let git_dir = private.open()?;
            index::hand_in(&private.site.admin_dir(), &git_dir)?;
            operation.write(&git_dir)?;
            let own = private.branch.as_ref().zip(position.tip.as_ref());
            let current = position.head.branch.as_ref().zip(position.head.commit.as_ref());
            let branches: Vec<_> = own.into_iter().chain(current).map(|(name, tip)| (name, Some(tip))).collect();
            refs::write(&git_dir, &branches)?;
            position.head.write(&git_dir)
        };
        self.private.on_disk(write).await
    }
}

fn transaction(updates: String) -> String {
    if updates.is_empty() { updates } else { format!("start\n{updates}commit\n") }
}

fn bring_over_large_files(private: &PrivateGit) -> io::Result<()> {
    bring_large_files(&private.open()?, Path::new("lfs/objects"), &private.large_file_store()?)
}
