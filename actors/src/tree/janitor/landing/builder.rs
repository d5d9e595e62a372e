//! Makes the commits of a merge. Where the user has hooks, they see each commit staged in a worktree made for that.

use std::path::Path;
use std::sync::Arc;

use super::hooks::{Hooks, stopped};
use super::intent::{Intent, Moving};
use super::{dependencies, refusal};
use crate::api::Result;
use crate::tree::janitor::Janitor;
use crate::tree::janitor::WorktreeRecord;
use crate::tree::janitor::git::io_failure;
use crate::tree::janitor::site::Site;

const MESSAGE_HOOKS: [&str; 2] = ["prepare-commit-msg", "commit-msg"];

pub struct Draft {
    pub tree: String,
    /// Otherwise it is the commit of the worker's files.
    pub is_merge: bool,
    pub parents: Vec<String>,
    pub message: String,
}

pub struct Builder<'a> {
    tree: &'a Arc<Janitor>,
    record: &'a WorktreeRecord,
    hooks: &'a Hooks<'a>,
    intent: Intent,
    has_committed_work: bool,
}

impl Draft {
    fn first_hook(&self) -> &'static str {
        if self.is_merge { "pre-merge-commit" } else { "pre-commit" }
    }
}

impl<'a> Builder<'a> {
    pub fn new(tree: &'a Arc<Janitor>, record: &'a WorktreeRecord, hooks: &'a Hooks<'a>) -> Self {
        Self { tree, record, hooks, intent: Intent::default(), has_committed_work: false }
    }

    /// Whether hooks may run, so that it is worth asking first if the checkout would take the result.
    pub fn is_slow(&self) -> bool {
        MESSAGE_HOOKS.iter().chain(&["pre-commit", "pre-merge-commit"]).any(|name| self.hooks.has(name))
    }

    pub fn has_committed_work(&self) -> bool {
        self.has_committed_work
    }

    pub async fn intend(&mut self, moving: Moving) -> Result<()> {
        self.intent.moving = Some(moving);
        self.intent.save(self.tree, &self.record.id).await
    }

    /// By the user, and signed if their commits are. No branch holds it.
    pub async fn commit(&mut self, mut draft: Draft) -> Result<String> {
        if MESSAGE_HOOKS.iter().chain(&[draft.first_hook()]).any(|name| self.hooks.has(name)) {
            let stage = self.stage(&draft).await?;
            self.run_hooks(&stage, &mut draft).await?;
        }
        let git = self.record.shared_git(&self.tree.config);
        let signs = git.maybe(&["config", "--type=bool", "commit.gpgSign"]).await?.is_some_and(|value| value == "true");
        let message = git.feed(&["stripspace"], draft.message.as_bytes()).await?;
        let mut command = vec!["commit-tree", if signs { "--gpg-sign" } else { "--no-gpg-sign" }, &draft.tree];
        command.extend(draft.parents.iter().flat_map(|parent| ["-p", parent]));
        let commit = git.feed(&command, &message).await;
        let commit = commit
            .map_err(|error| refusal(format!("nothing was merged: {error}"), "mend the cause and merge again"))?;
        self.has_committed_work |= !draft.is_merge;
        Ok(String::from_utf8_lossy(&commit).trim_end().to_owned())
    }

    /// The staged `tree` with what hooks have done to the files that it changes, if they have done anything.
    pub async fn as_the_hooks_left(&self, tree: &str) -> Result<Option<String>> {
        let Some(stage) = &self.intent.stage else { return Ok(None) };
        let git = stage.git(&self.tree.config);
        let files = git
            .bytes(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", "HEAD", tree])
            .await?;
        git.bytes(&["read-tree", tree]).await?;
        git.feed(&["update-index", "-z", "--stdin"], &files).await?;
        Ok(Some(git.text(&["write-tree"]).await?).filter(|left| left != tree))
    }

    /// A worktree whose HEAD is the first parent, and whose index and files are the draft's.
    async fn stage(&mut self, draft: &Draft) -> Result<Site> {
        let config = &self.tree.config;
        let stage = match self.intent.stage.clone() {
            Some(stage) => {
                stage.git(config).bytes(&["read-tree", "--reset", "-u", &draft.tree]).await?;
                stage
            }
            None => self.make_stage(draft).await.map_err(|error| match self.tree.lifecycle.is_stopping() {
                true => stopped(),
                false => crate::api::Error { message: format!("nothing was merged: {error}").into(), ..error },
            })?,
        };
        stage.git(config).bytes(&["update-ref", "--no-deref", "HEAD", &draft.parents[0]]).await?;
        if let Some(merged) = draft.parents.get(1) {
            std::fs::write(stage.admin_dir().join("MERGE_HEAD"), format!("{merged}\n"))
                .map_err(io_failure(&stage.path))?;
        }
        Ok(stage)
    }

    async fn make_stage(&mut self, draft: &Draft) -> Result<Site> {
        let (tree, record) = (self.tree, self.record);
        let origin = &record.origin;
        let suffix = crate::host::ids::named("-merge", 4)?;
        let path = origin.place(&tree.config, &record.id).await? + &suffix;
        let stage = Site { repository: origin.repository.clone(), name: format!("{}{suffix}", record.id), path };
        self.intent.stage = Some(stage.clone());
        self.intent.save(tree, &record.id).await?;

        let commit = record.shared_git(&tree.config).our_commit(&draft.tree, &draft.parents, "staged").await?;
        let checkout =
            if Path::new(&origin.checkout).is_dir() { &origin.checkout } else { &origin.repository.common_dir };
        stage.check_out(tree, checkout, &commit, None).await?;
        match &tree.config.worktree_setup {
            Some(command) => stage.set_up(tree, command, &origin.checkout, tree.lifecycle.until_stopping()).await?,
            None => dependencies::lend(&tree.config, &stage, [&record.path, &origin.checkout]).await?,
        }
        Ok(stage)
    }

    /// In the order of `git commit` and `git merge`. Only a commit takes in what its hook has staged.
    async fn run_hooks(&self, stage: &Site, draft: &mut Draft) -> Result<()> {
        self.hooks.run(&stage.path, draft.first_hook(), &[]).await?;
        let (name, source) = if draft.is_merge { ("MERGE_MSG", "merge") } else { ("COMMIT_EDITMSG", "message") };
        let file = stage.admin_dir().join(name).display().to_string();
        std::fs::write(&file, format!("{}\n", draft.message.trim_end())).map_err(io_failure(&file))?;
        self.hooks.run(&stage.path, "prepare-commit-msg", &[&file, source]).await?;
        self.hooks.run(&stage.path, "commit-msg", &[&file]).await?;
        draft.message = String::from_utf8_lossy(&std::fs::read(&file).map_err(io_failure(&file))?).into_owned();
        if !draft.is_merge {
            draft.tree = stage.git(&self.tree.config).text(&["write-tree"]).await?;
        }
        Ok(())
    }
}
