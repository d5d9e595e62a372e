//! Freezing a task's work at the end of a turn, measuring it and checking it.

use lemon_omp_protocol::task::{Assessment, CheckRun, Conflict, Finding, Work, is_marked};

use super::builder::Builder;
use super::checking::{Checker, Interest, catch_up};
use super::context::Context;
use super::recovery;
use crate::api::{Code, DiffSize, Result};
use crate::host::check_command::CheckCommand;
use crate::host::git::{Capture, Hooks, MergeResult, Objects, WorktreeRecord, refusal};
use crate::text::Untrusted;

const MAX_MARKED: usize = 20;

#[derive(Clone)]
pub struct Assess {
    pub check: Option<CheckCommand>,
    /// The project's set-up command as it is now.
    pub setup: Option<String>,
    pub depth: Depth,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    OnlyMeasure,
    Check,
    /// Check it as merged into the target.
    CheckMerged,
}

pub async fn run(context: &Context, record: WorktreeRecord, order: Assess, interest: Interest) -> Result<Assessment> {
    let Some(mut record) = context.load(&record.id).await? else { return Ok(Assessment::default()) };
    record.origin.setup.clone_from(&order.setup);
    recovery::tidy_up(context, &record).await?;
    let capture = context.capture(&record, Objects::Repository).await?;
    let work = measure(&capture, order.check.as_ref()).await?;
    let finding = match (record.require_mergeable(&context.config).await, &work) {
        (Err(refused), _) if refused.code() == Some(Code::MergeRefused) => {
            Finding::Unfinished(refusal::cause(&refused))
        }
        (Err(error), _) => return Err(error),
        (Ok(()), Some(work)) if order.depth != Depth::OnlyMeasure => {
            let found = check(Checker { context, interest: &interest }, &record, &capture, work, &order).await;
            recovery::tidy_up(context, &record).await?;
            found?
        }
        (Ok(()), _) => Finding::Unchecked,
    };
    Ok(Assessment { work, finding })
}

async fn measure(capture: &Capture<'_>, check: Option<&CheckCommand>) -> Result<Option<Work>> {
    let parent = capture.starting_point();
    let files = capture.changed_files(parent, &capture.tree).await?;
    if files.is_empty() {
        return Ok(None);
    }
    let (command, folder) = check.map_or(("", ""), |check| (&check.command, &check.folder));
    let marked = files.iter().filter(|file| is_marked(&file.path, command, folder));
    Ok(Some(Work {
        commit: capture.our_commit(&capture.tree, parent).await?,
        parent: parent.clone(),
        tree: capture.tree.clone(),
        is_on_target: capture.disowned_base.is_none(),
        size: DiffSize {
            files: files.len() as u64,
            added: files.iter().filter_map(|file| file.added).sum(),
            removed: files.iter().filter_map(|file| file.removed).sum(),
        },
        marked: marked.take(MAX_MARKED).map(|file| Untrusted::new(&file.path)).collect(),
    }))
}

async fn check(
    checker: Checker<'_>,
    record: &WorktreeRecord,
    capture: &Capture<'_>,
    work: &Work,
    order: &Assess,
) -> Result<Finding> {
    let mut commit = work.commit.clone();
    let mut base = &work.parent;
    let mut merged = None;
    if order.depth == Depth::CheckMerged {
        let catch_up = catch_up(record, capture, &capture.target);
        match capture.try_merge(&capture.target).await? {
            MergeResult::Conflicts(files) => return Ok(Finding::Conflict(Conflict { files, catch_up })),
            MergeResult::Clean(tree) => commit = capture.our_commit(&tree, &capture.target).await?,
        }
        base = &capture.target;
        merged = Some(catch_up);
    }
    let Some(command) = &order.check else { return Ok(Finding::Unchecked) };
    let hooks = Hooks::of(&checker.context.config, &record.origin).await?;
    let mut builder = Builder::new(checker.context, record, &hooks);
    let run = checker.check(&mut builder, &commit, base, std::slice::from_ref(command)).await?.pop();
    Ok(run.map_or(Finding::Unchecked, |run| Finding::Checked(CheckRun { merged, ..run })))
}
