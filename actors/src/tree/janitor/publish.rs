//! Publishing a task: one commit on the remote's target, a branch for it there, and a pull request.
//!
//! A commit is recorded before it is pushed. So after a kill at any step, the next try knows the branch for its own.

use lemon_omp_protocol::publishing::{Description, without_mentions};

use super::builder::Builder;
use super::candidate::Candidate;
use super::context::Context;
use super::{landing, recovery};
use crate::api::params::Publish;
use crate::api::results::{Published, PullRequest};
use crate::api::{CheckVerdict, Code, Error, Remedy, Result, Task, counted};
use crate::host::forge::{ForgeClient, Request};
use crate::host::git::{Capture, Hooks, MergeResult, Route, WorktreeRecord, refusal};
use crate::host::ids;
use crate::text::Untrusted;
use crate::tree::ledger::Publication;

const BRANCH_PREFIX: &str = "lemon";

pub struct PublishOrder {
    pub request: Publish,
    pub task: Task,
    pub prompt: String,
    pub first_answer: Option<Untrusted>,
    pub last_answer: Option<Untrusted>,
    pub commit_message: String,
    /// The files that the task's verdict is about, if that is known.
    pub checked_tree: Option<String>,
    /// The project's set-up command, for the worktree that hooks run in.
    pub setup: Option<String>,
}

pub async fn run(context: &Context, record: WorktreeRecord, order: PublishOrder) -> Result<Published> {
    let mut record = context.reload(&record).await?;
    record.origin.setup.clone_from(&order.setup);
    // A remote that does not answer must not hold up a shutdown.
    let published = tokio::select! {
        published = publish(context, &record, &order) => published,
        _ = context.lifecycle.until_stopping() => {
            Err(Code::OutcomeUnknown.error("the supervisor was stopped (outcome unknown)").hint("publish again"))
        }
    };
    if let Err(error) = recovery::tidy_up(context, &record).await {
        tracing::warn!(worktree = %record.id, %error, "cannot tidy up after publishing");
    }
    match &published {
        Ok(Published { id, remote, branch, commit, .. }) => {
            tracing::info!(task = %id, remote, branch, commit, "published")
        }
        // Not its message, which may quote a hook.
        Err(error) => tracing::info!(task = %order.task.id, code = error.code().map(Code::as_str), "not published"),
    }
    published
}

async fn publish(context: &Context, record: &WorktreeRecord, order: &PublishOrder) -> Result<Published> {
    let config = &context.config;
    let request = &order.request;
    let route = Route::of(config, &record.origin, request.remote.as_deref()).await?;
    let is_push_only = request.push_only == Some(true);
    let forge = if is_push_only { None } else { ForgeClient::find(config, &route, request.forge).await? };
    let work = landing::capture_to_land(context, record).await.map_err(reworded)?;
    let hooks = Hooks::of(config, &record.origin).await?;
    let tip = route.fetch_target().await?;

    let job = Publishing { context, record, order, route: &route, work: &work, hooks: &hooks, tip: &tip };
    let mut report = job.push().await?;
    let tree = record.shared_git(config).tree_of(&report.commit).await?;
    let is_as_checked = order.checked_tree == Some(tree);
    report.notes = job.notes(&report.commit, is_as_checked).await?;
    match forge {
        Some(forge) => report.pull_request = Some(job.propose(&forge, &report, is_as_checked).await?),
        None if is_push_only => {}
        None => {
            let note = format!("no pull request was opened: the URL of {} names no known forge", report.remote);
            report.notes.push(note.into());
        }
    }
    Ok(report)
}

struct Publishing<'a> {
    context: &'a Context,
    record: &'a WorktreeRecord,
    order: &'a PublishOrder,
    route: &'a Route<'a>,
    work: &'a Capture<'a>,
    hooks: &'a Hooks<'a>,
    /// Of the target on the remote.
    tip: &'a str,
}

impl Publishing<'_> {
    async fn push(&self) -> Result<Published> {
        let mut publication = self.publication().await?;
        self.route.require_branch_name(&publication.branch).await?;
        let tree = self.tree_on_tip().await?;
        let there = self.route.pushed_tip(&publication.branch).await?;
        require_ours(&publication, there.as_ref())?;

        // The same work is not pushed again, which would run the forge's checks anew and dismiss its approvals.
        let source = Some(ids::digest(&format!("{} {tree} {}", self.tip, self.order.commit_message)));
        if let Some(commit) = &there
            && there == publication.pushed
            && source == publication.source
        {
            self.save(&publication).await?;
            return Ok(self.report(&publication, commit, false));
        }

        let commit = self.commit(&tree).await?;
        publication = Publication { pushed: there.clone(), pending: Some(commit.clone()), source: None, ..publication };
        self.save(&publication).await?;
        self.route.push(self.hooks, &commit, &publication.branch, there.as_deref()).await?;
        publication = Publication { pushed: Some(commit.clone()), pending: None, source, ..publication };
        self.save(&publication).await?;
        Ok(self.report(&publication, &commit, true))
    }

    /// Of the branch that was asked for, or else the one that was used last, or else a new one.
    async fn publication(&self) -> Result<Publication> {
        let PublishOrder { task, request, .. } = self.order;
        let id = task.id.clone();
        let remote = self.route.push_to.name.clone();
        let chosen = request.branch.as_deref().map(str::to_owned);
        let usual = format!("{BRANCH_PREFIX}/{}", task.label());
        let found = self.context.ledger.run(move |store| {
            let last = store.published_branch(&id, &remote)?;
            let branch = chosen.as_ref().or(last.as_ref()).unwrap_or(&usual);
            store.publication(id.clone(), remote.clone(), branch.clone())
        });
        found.await
    }

    async fn save(&self, publication: &Publication) -> Result<()> {
        let publication = publication.clone();
        self.context.ledger.run(move |store| store.save_publication(&publication)).await
    }

    async fn tree_on_tip(&self) -> Result<String> {
        let target = self.route.target_in_full();
        let local = self.record.origin.target_name();
        if self.work.is_entangled_beyond(self.tip).await? {
            let cause = format!("its work cannot be told from commits of {local} that {target} lacks");
            return Err(refused(cause).hint(format!("push {local} first")));
        }
        match self.work.pick_onto(self.tip).await? {
            MergeResult::Clean(tree) if self.work.changed_files(self.tip, &tree).await?.is_empty() => {
                Err(refused(format!("{target} has all its work already")).hint(format!("pull {local}")))
            }
            MergeResult::Clean(tree) => Ok(tree),
            MergeResult::Conflicts(files) => {
                let cure = match self.work.commits_missing_from(self.tip).await? {
                    0 => format!("pull {local}, and tell the task to merge it"),
                    _ => format!("it builds on commits that {target} lacks; get those there first"),
                };
                let what = format!("nothing was published, because these files conflict with {target}");
                Err(refusal::with_files(Code::PublishRefused, &what, files).hint(cure))
            }
        }
    }

    async fn commit(&self, tree: &str) -> Result<String> {
        let message = without_mentions(&self.order.commit_message);
        let candidate = Candidate::new(self.context, self.record, self.work, Some(message));
        let mut builder = Builder::new(self.context, self.record, self.hooks);
        let commit = candidate.squash_onto(&mut builder, self.tip, tree).await.map_err(reworded)?.commit;
        if self.order.request.with_setup_files != Some(true) {
            self.require_no_setup_files(&commit).await?;
        }
        Ok(commit)
    }

    /// One that the worker has changed or copied counts as its work, and may still hold a secret.
    async fn require_no_setup_files(&self, commit: &str) -> Result<()> {
        if !self.work.brings_setup(self.tip, commit).await? {
            return Ok(());
        }
        let changed = self.work.changed_files(self.tip, commit).await?.into_iter().map(|file| file.path);
        let (named, others): (Vec<_>, Vec<_>) = changed.partition(|path| self.work.setup.lists(path.as_ref()));
        let (cause, files) = if named.is_empty() {
            ("one of these is a copy of a file of the set-up", others)
        } else {
            ("these are files of the set-up", named)
        };
        let what = format!("nothing was published, because {cause}");
        Err(refusal::with_files(Code::PublishRefused, &what, files).remedy(Remedy::AllowSetupFiles))
    }

    fn report(&self, publication: &Publication, commit: &str, pushed: bool) -> Published {
        Published {
            id: publication.task.clone(),
            remote: publication.remote.clone(),
            branch: publication.branch.clone(),
            onto: self.route.target_in_full(),
            commit: commit.to_owned(),
            pushed,
            pull_request: None,
            notes: Vec::new(),
        }
    }

    async fn notes(&self, commit: &str, is_as_checked: bool) -> Result<Vec<Untrusted>> {
        let mut notes = Vec::new();
        let missing = self.work.commits_missing_from(self.tip).await?;
        if missing > 0 {
            let target = self.route.target_in_full();
            notes.push(format!("left out: {} below its work, which {target} lacks", counted(missing, "commit")));
        }
        if self.order.task.check == CheckVerdict::Unchecked {
            notes.push("no check has run on it".to_owned());
        } else if !is_as_checked {
            notes.push("its check has not run on this branch, whose files may differ".to_owned());
        }
        for link in self.work.changed_submodules(self.tip, commit).await? {
            let (path, worktree) = (link.path.display(), &self.record.path);
            notes.push(format!("the new commit of the submodule {path} was not pushed; it is in {worktree}"));
        }
        notes.extend(self.work.left_out.iter().map(|path| format!("left out: {path}, a repository of its own")));
        Ok(notes.into_iter().map(Untrusted::from).collect())
    }

    async fn propose(&self, forge: &ForgeClient<'_>, pushed: &Published, is_as_checked: bool) -> Result<PullRequest> {
        let PublishOrder { task, prompt, first_answer, last_answer, commit_message, request, .. } = self.order;
        let description = Description {
            task,
            prompt,
            first_answer: first_answer.as_deref(),
            last_answer: last_answer.as_deref(),
            is_as_checked,
        };
        let request = Request {
            branch: &pushed.branch,
            target: &self.route.target,
            title: &without_mentions(commit_message.lines().next().unwrap_or_default()),
            section: &description.section(),
            is_draft: request.draft == Some(true),
        };
        forge.open_or_update(&request).await.map_err(|error| {
            let Published { branch, remote, .. } = pushed;
            Error { message: format!("{branch} is on {remote}, but for its pull request {error}").into(), ..error }
        })
    }
}

/// `there` is where the branch is on the remote.
fn require_ours(publication: &Publication, there: Option<&String>) -> Result<()> {
    let Publication { branch, remote, pushed, pending, .. } = publication;
    match there {
        Some(commit) if there != pushed.as_ref() && there != pending.as_ref() => {
            let cause = format!("{branch} on {remote} is at {commit:.12}, which was not pushed for this task");
            Err(refused(cause).remedy(Remedy::NameAnotherBranch))
        }
        _ => Ok(()),
    }
}

fn refused(cause: String) -> Error {
    Code::PublishRefused.error(format!("nothing was published, because {cause}"))
}

/// The steps that are shared with a merge speak of that.
fn reworded(error: Error) -> Error {
    if error.code() != Some(Code::MergeRefused) {
        return error;
    }
    let mut reworded =
        Code::PublishRefused.error(error.message.replacen("nothing was merged", "nothing was published", 1));
    reworded.details.hint = error.details.hint.map(|hint| hint.replace("merge again", "publish again").into());
    reworded.details.files = error.details.files;
    reworded
}
