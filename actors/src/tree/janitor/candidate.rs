//! One worker's work on its way to the target: the commits that bring it to a given tip.

use super::builder::{Builder, CommitDraft, CommitKind};
use super::context::Context;
use crate::api::{Code, Error, Result};
use crate::host::git::{Capture, Frozen, MergeResult, WorktreeRecord, refusal, submodules, write_changes};
use crate::text::Untrusted;

pub struct Candidate<'a> {
    context: &'a Context,
    pub record: &'a WorktreeRecord,
    pub work: &'a Capture<'a>,
    /// Made from the worktree's title unless given.
    message: Option<String>,
    /// Its caller has asked for exactly the work that a diff has shown.
    is_exact: bool,
    /// Made by the first build of a merge commit, and used by all later ones.
    frozen: Option<Frozen>,
}

/// The `commit` that brings the `work` to a tip. No branch holds it.
pub struct Built {
    pub commit: String,
    pub work: Frozen,
}

impl<'a> Candidate<'a> {
    pub fn new(
        context: &'a Context,
        record: &'a WorktreeRecord,
        work: &'a Capture<'a>,
        message: Option<String>,
    ) -> Self {
        Self { context, record, work, message, is_exact: false, frozen: None }
    }

    pub fn exact(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
    }

    pub async fn try_merge(&self, tip: &str) -> Result<MergeResult> {
        match &self.frozen {
            Some(frozen) => self.work.merge(tip, &frozen.commit).await,
            None => self.work.try_merge(tip).await,
        }
    }

    /// One commit by the user, of the `merged` tree.
    pub async fn squash_onto(&self, builder: &mut Builder<'_>, tip: &str, merged: &str) -> Result<Built> {
        let draft = self.draft(merged, vec![tip.to_owned()]);
        let commit = self.commit_work(builder, draft).await?;
        self.require_nothing_hidden(merged, &commit).await?;
        Ok(Built { commit, work: self.work.freeze().await? })
    }

    /// A merge commit, which brings the worker's own commits along.
    pub async fn merge_onto(&mut self, builder: &mut Builder<'_>, tip: &str, merged: &str) -> Result<Built> {
        let frozen = match self.frozen.clone() {
            Some(frozen) => frozen,
            None => self.freeze(builder, tip, merged).await?,
        };
        self.frozen = Some(frozen.clone());
        // Merged anew, since a hook may have changed the work.
        let result = self.work.merge(tip, &frozen.commit).await?;
        let usual_message = || format!("Merge branch '{}'\n\n{}", self.record.branch(), self.title());
        let draft = CommitDraft {
            kind: CommitKind::Merge,
            tree: self.require_clean(result)?,
            parents: vec![tip.to_owned(), frozen.commit.clone()],
            message: self.message.clone().unwrap_or_else(usual_message),
        };
        Ok(Built { commit: builder.commit(draft).await?, work: frozen })
    }

    /// The work as one commit, which no later step of the worker can change.
    async fn freeze(&self, builder: &mut Builder<'_>, tip: &str, merged: &str) -> Result<Frozen> {
        let work = self.work;
        let frozen_as = |commit| Frozen { head: work.head.clone(), tree: work.tree.clone(), commit };
        let Some(draft) = self.draft_of_work(tip, merged).await? else { return Ok(frozen_as(work.head.clone())) };
        let drafted_tree = draft.tree.clone();
        let frozen = frozen_as(self.commit_work(builder, draft).await?);
        let changed = self.require_nothing_hidden(&drafted_tree, &frozen.commit).await?;
        if !changed.is_empty() && self.is_exact {
            frozen.adopt(&self.context.config, self.record).await?;
            let what = "nothing was merged, because your hooks changed files since that diff";
            let error = refusal::with_files(Code::WorktreeChanged, what, changed);
            return Err(error.hint("read the diff again; it shows their changes"));
        }
        Ok(frozen)
    }

    /// `None` if the worker's own last commit will do.
    async fn draft_of_work(&self, tip: &str, merged: &str) -> Result<Option<CommitDraft>> {
        let work = self.work;
        // In the first two cases one commit replaces the worker's, which would bring what no diff has shown.
        if work.disowned_base.is_some() {
            Ok(Some(self.draft(merged, vec![tip.to_owned()])))
        } else if work.history_holds_setup().await? {
            Ok(Some(self.draft(&work.tree, work.foundation.clone())))
        } else if work.is_committed().await? {
            Ok(None)
        } else {
            Ok(Some(self.draft(&work.tree, vec![work.head.clone()])))
        }
    }

    fn draft(&self, tree: &str, parents: Vec<String>) -> CommitDraft {
        let message = self.message.clone().unwrap_or_else(|| self.title());
        CommitDraft { kind: CommitKind::Work, tree: tree.to_owned(), parents, message }
    }

    async fn commit_work(&self, builder: &mut Builder<'_>, draft: CommitDraft) -> Result<String> {
        let drafted_tree = draft.tree.clone();
        match builder.commit(draft).await {
            Ok(commit) => Ok(commit),
            Err(refused) => Err(self.refusal_with_fixes(builder, &drafted_tree, refused).await),
        }
    }

    /// Returns the files that hooks have changed.
    async fn require_nothing_hidden(&self, drafted_tree: &str, commit: &str) -> Result<Vec<String>> {
        let changed = self.work.changed_files(drafted_tree, commit).await?;
        let changed: Vec<_> = changed.into_iter().map(|file| file.path).collect();
        if changed.iter().any(|path| self.work.hides(path.as_ref())) {
            let what = "nothing was merged, because a hook added files of the set-up";
            return Err(refusal::with_files(Code::MergeRefused, what, changed).hint("have git ignore them"));
        }
        Ok(changed)
    }

    /// A formatter mends files and fails, and passes at the next try. So its changes go to the worker's files.
    async fn refusal_with_fixes(&self, builder: &Builder<'_>, drafted_tree: &str, refused: Error) -> Error {
        match self.keep_fixes(builder, drafted_tree).await {
            Ok(true) => {
                refused.hint(format!("what it changed is now in {}; read the diff and merge again", self.record.path))
            }
            Ok(false) => refused,
            Err(error) => {
                let code = error.code().map(Code::as_str);
                tracing::debug!(worktree = %self.record.id, code, "cannot keep what a hook changed");
                refused
            }
        }
    }

    /// Returns whether there were any.
    async fn keep_fixes(&self, builder: &Builder<'_>, drafted_tree: &str) -> Result<bool> {
        let Some(fixed) = builder.tree_after_hooks(drafted_tree).await? else { return Ok(false) };
        if !self.record.has_folder().await {
            return Ok(false);
        }
        write_changes(&self.context.config, self.record, drafted_tree, &fixed).await?;
        Ok(true)
    }

    /// Gives the checkout the submodules' commits that `new` points to. Returns a note for each.
    pub async fn carry_submodules(&self, old: &str, new: &str) -> Result<Vec<Untrusted>> {
        let config = &self.context.config;
        let mut notes = Vec::new();
        for link in self.work.changed_submodules(old, new).await? {
            let note = submodules::carry(config, self.record, &self.work.setup, &link.path, &link.new.object).await?;
            notes.push(note.into());
        }
        Ok(notes)
    }

    /// Returns the merged tree.
    pub fn require_clean(&self, result: MergeResult) -> Result<String> {
        let files = match result {
            MergeResult::Clean(tree) => return Ok(tree),
            MergeResult::Conflicts(files) => files,
        };
        let target = self.record.origin.target_name();
        let cure = match &self.work.disowned_base {
            Some(_) => format!("commit, run `{}`", self.work.catch_up_command(target)),
            None => format!("merge {target} into its branch"),
        };
        Err(refusal::with_files(Code::MergeConflict, "nothing was merged, because these files conflict", files)
            .hint(format!("have the worker {cure} and resolve them, or do that in {}", self.record.path)))
    }

    fn title(&self) -> String {
        match &self.record.title {
            Some(title) => title.line(72).to_string(),
            None => format!("Work of {}", self.record.id),
        }
    }
}
