//! Makes the commits of a merge, and the *stage*: a worktree made for the user's hooks, or for a check.

use std::path::PathBuf;

use lemon_omp_protocol::task::CheckRun;

use super::context::Context;
use super::recovery;
use crate::api::{Error, Result};
use crate::host::git::{
    Hooks, Intent, MessageFile, Moving, Registration, Site, Workspace, WorktreeRecord, io_failure, node_modules,
    refusal,
};
use crate::host::{blocking, folders, ids};

const PREPARE_MESSAGE: &str = "prepare-commit-msg";
const CHECK_MESSAGE: &str = "commit-msg";

#[derive(Clone, Copy, PartialEq)]
pub enum CommitKind {
    /// Of the worker's files.
    Work,
    Merge,
}

impl CommitKind {
    fn first_hook(self) -> &'static str {
        match self {
            Self::Work => "pre-commit",
            Self::Merge => "pre-merge-commit",
        }
    }

    /// In git's folder.
    fn message_file(self) -> &'static str {
        match self {
            Self::Work => "COMMIT_EDITMSG",
            Self::Merge => "MERGE_MSG",
        }
    }

    /// As `prepare-commit-msg` is told it.
    fn message_source(self) -> &'static str {
        match self {
            Self::Work => "message",
            Self::Merge => "merge",
        }
    }
}

pub struct CommitDraft {
    pub kind: CommitKind,
    pub tree: String,
    pub parents: Vec<String>,
    pub message: String,
}

pub struct Builder<'a> {
    context: &'a Context,
    record: &'a WorktreeRecord,
    hooks: &'a Hooks<'a>,
    intent: Intent,
    has_committed_work: bool,
    objection: Option<CheckRun>,
}

impl<'a> Builder<'a> {
    pub fn new(context: &'a Context, record: &'a WorktreeRecord, hooks: &'a Hooks<'a>) -> Self {
        Self { context, record, hooks, intent: Intent::default(), has_committed_work: false, objection: None }
    }

    pub async fn may_run_hooks(&self) -> bool {
        let all = [CommitKind::Work.first_hook(), CommitKind::Merge.first_hook(), PREPARE_MESSAGE, CHECK_MESSAGE];
        self.hooks.has_any(&all).await
    }

    pub fn has_committed_work(&self) -> bool {
        self.has_committed_work
    }

    /// Set if the last commit failed because a hook refused its files. A worker can mend those, but not a message.
    pub fn take_objection(&mut self) -> Option<CheckRun> {
        self.objection.take()
    }

    /// A hook that also refuses a commit which changes nothing is broken, and says nothing about the work.
    pub async fn is_a_hook_broken(&mut self, tip: &str) -> Result<bool> {
        let tree = format!("{tip}^{{tree}}");
        let draft = CommitDraft { kind: CommitKind::Work, tree, parents: vec![tip.to_owned()], message: String::new() };
        let stage = self.stage(&draft).await?;
        let workspace = self.workspace(&stage).await?;
        let ran = self.run_hook(&workspace, &stage, draft.kind.first_hook(), &[]).await;
        self.objection = None;
        workspace.exchange(&self.context.config).await?;
        Ok(ran.is_err())
    }

    pub fn checkout(&self) -> &'a String {
        &self.record.origin.checkout
    }

    pub async fn record_move(&mut self, moving: Moving) -> Result<()> {
        self.intent.moving = Some(moving);
        self.save_intent().await
    }

    async fn save_intent(&self) -> Result<()> {
        let worktree = self.record.id.clone();
        let intent = self.intent.clone();
        self.context.ledger.run(move |store| store.save_landing(&worktree, &intent)).await
    }

    /// By the user, and signed if their commits are. No branch holds it.
    pub async fn commit(&mut self, mut draft: CommitDraft) -> Result<String> {
        if self.hooks.has_any(&[draft.kind.first_hook(), PREPARE_MESSAGE, CHECK_MESSAGE]).await {
            let stage = self.stage(&draft).await?;
            self.run_hooks(&stage, &mut draft).await?;
        }
        let git = self.record.shared_git(&self.context.config);
        let signs = git.maybe(&["config", "--type=bool", "commit.gpgSign"]).await?.is_some_and(|value| value == "true");
        let message = git.feed(&["stripspace"], draft.message.as_bytes()).await?;
        let mut command = vec!["commit-tree", if signs { "--gpg-sign" } else { "--no-gpg-sign" }, &draft.tree];
        command.extend(draft.parents.iter().flat_map(|parent| ["-p", parent]));
        let committed = git.feed(&command, &message).await;
        let commit = committed.map_err(|error| refusal::to_mend(format!("nothing was merged: {error}")))?;
        if draft.kind == CommitKind::Work {
            self.has_committed_work = true;
        }
        Ok(String::from_utf8_lossy(&commit).trim_end().to_owned())
    }

    /// The staged `tree` with what hooks have done to the files that it changes, if they have done anything.
    pub async fn tree_after_hooks(&self, tree: &str) -> Result<Option<String>> {
        let Some(stage) = &self.intent.stage else { return Ok(None) };
        let git = stage.git(&self.context.config);
        let list_written = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", "HEAD", tree];
        let files = git.bytes(&list_written).await?;
        git.run(&["read-tree", tree]).await?;
        git.feed(&["update-index", "-z", "--stdin"], &files).await?;
        let after = git.text(&["write-tree"]).await?;
        Ok((after != tree).then_some(after))
    }

    /// A worktree whose HEAD is the first parent, and whose index and files are the draft's.
    async fn stage(&mut self, draft: &CommitDraft) -> Result<Site> {
        let config = &self.context.config;
        let stage = match self.intent.stage.clone() {
            Some(stage) => {
                stage.git(config).run(&["read-tree", "--reset", "-u", &draft.tree]).await?;
                stage
            }
            None => self.make_stage_for(draft).await.map_err(|error| {
                self.unless_stopped(Error { message: format!("nothing was merged: {error}").into(), ..error })
            })?,
        };
        stage.git(config).run(&["update-ref", "--no-deref", "HEAD", &draft.parents[0]]).await?;
        let merge_head = stage.admin_dir().join("MERGE_HEAD");
        match draft.parents.get(1) {
            Some(merged) => write_line(merge_head, merged).await.map_err(io_failure(&stage.path))?,
            None => blocking(move || folders::discard_file(&merge_head)).await,
        }
        Ok(stage)
    }

    async fn make_stage_for(&mut self, draft: &CommitDraft) -> Result<Site> {
        let git = self.record.shared_git(&self.context.config);
        let commit = git.our_commit(&draft.tree, &draft.parents, "staged").await?;
        let stage = self.fresh_stage(&commit).await?;
        let lenders = [&self.record.path, &self.record.origin.checkout];
        self.set_up(&stage, &lenders, self.context.lifecycle.until_stopping()).await?;
        Ok(stage)
    }

    /// A worktree with the files of `commit` and no others. It takes the place of an earlier one.
    pub async fn fresh_stage(&mut self, commit: &str) -> Result<Site> {
        let config = &self.context.config;
        let record = self.record;
        let origin = &record.origin;
        self.scrap_stage().await;
        let suffix = ids::named("-merge", 4)?;
        let path = origin.place(config, &record.id).await? + &suffix;
        let stage = Site { repository: origin.repository.clone(), name: format!("{}{suffix}", record.id), path };
        self.intent.stage = Some(stage.clone());
        self.save_intent().await?;

        let commit = commit.to_owned();
        let has_checkout = folders::is_dir(&origin.checkout).await;
        let checkout = if has_checkout { origin.checkout.clone() } else { origin.repository.common_dir.clone() };
        // Its notices are those that the worker got as it began.
        self.context.check_out(Registration { site: stage.clone(), checkout, commit, branch: None }).await?;
        Ok(stage)
    }

    /// With no set-up command, it borrows `node_modules` from the first of `lenders` that has them.
    pub async fn set_up(&self, stage: &Site, lenders: &[&String], stop: impl Future) -> Result<()> {
        let config = &self.context.config;
        let origin = &self.record.origin;
        match origin.setup_command(config) {
            Some(command) => stage.set_up(config, self.workspace(stage).await?, command, &origin.checkout, stop).await,
            None => node_modules::lend(config, stage, lenders, &origin.checkout).await,
        }
    }

    /// For what is to run in the stage as it is now.
    pub async fn workspace(&self, stage: &Site) -> Result<Workspace> {
        stage.workspace(&self.context.config, self.checkout()).await
    }

    pub async fn scrap_stage(&mut self) {
        if let Some(stage) = self.intent.stage.take() {
            recovery::scrap(self.context, &stage).await;
        }
    }

    /// Only a commit takes in what its hook has staged.
    async fn run_hooks(&mut self, stage: &Site, draft: &mut CommitDraft) -> Result<()> {
        let config = &self.context.config;
        let workspace = self.workspace(stage).await?;
        let message = self.run_each_hook(&workspace, stage, draft).await;
        workspace.exchange(config).await?;
        draft.message = message?;
        if draft.kind == CommitKind::Work {
            draft.tree = stage.git(config).text(&["write-tree"]).await?;
        }
        Ok(())
    }

    /// In the order of `git commit` and `git merge`. Returns the message.
    async fn run_each_hook(&mut self, workspace: &Workspace, stage: &Site, draft: &CommitDraft) -> Result<String> {
        self.run_hook(workspace, stage, draft.kind.first_hook(), &[]).await?;

        let file = MessageFile::new(workspace, stage, draft.kind.message_file());
        let name = file.path().display().to_string();
        file.write(draft.message.trim_end()).await?;
        self.run_hook(workspace, stage, PREPARE_MESSAGE, &[&name, draft.kind.message_source()]).await?;
        self.run_hook(workspace, stage, CHECK_MESSAGE, &[&name]).await?;
        file.read().await
    }

    async fn run_hook(&mut self, workspace: &Workspace, stage: &Site, name: &str, arguments: &[&str]) -> Result<()> {
        let lifecycle = &self.context.lifecycle;
        let ran = self.hooks.run(workspace, &stage.path, name, arguments, lifecycle.until_stopping()).await;
        let Err(said) = ran else { return Ok(()) };
        let refused = refusal::to_mend(format!("nothing was merged, because the {name} hook failed: {said}"));
        if ![PREPARE_MESSAGE, CHECK_MESSAGE].contains(&name) && !lifecycle.is_stopping() {
            let command = format!("git hook run {name}").into();
            let failure = Some(format!("the {name} hook refused it").into());
            self.objection = Some(CheckRun { command, failure, output: said.into(), merged: None });
        }
        Err(self.unless_stopped(refused))
    }

    /// A shutdown ends hooks and the set-up command, and is then the true reason for their failure.
    fn unless_stopped(&self, failure: Error) -> Error {
        if self.context.lifecycle.is_stopping() { refusal::stopped() } else { failure }
    }
}

async fn write_line(file: PathBuf, text: &str) -> std::io::Result<()> {
    let line = format!("{text}\n");
    blocking(move || std::fs::write(file, line)).await
}
