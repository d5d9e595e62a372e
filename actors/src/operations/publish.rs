//! Publishing a task as a branch and a pull request.

use lemon_omp_protocol::attachment::own_words;

use super::Caller;
use super::task_review::require_reviewed;
use crate::api::params::Publish;
use crate::api::results::Published;
use crate::api::{Code, Error, Result, Task, TaskState};
use crate::tree::janitor::PublishOrder;
use crate::tree::tasks::Brief;

/// `omp.tasks.publish`
pub async fn publish(caller: &Caller, request: Publish) -> Result<Published> {
    // The forge's CI runs the work, with the repository's secrets and no approval.
    caller.require_no_floor("publishing")?;
    let record = caller.task(&request.id).await?;
    let task = caller.services.backlog.describe(&record);
    if task.state != TaskState::Ready {
        return Err(not_ready(&task));
    }
    if request.work.is_some() {
        require_reviewed(&record, request.work.as_slice())?;
    }
    let worktree = caller.linked_worktree_of(&record.id.clone().into()).await?;
    let brief = Brief::load(&caller.services.ledger, &record.id).await?;
    // One that the merge queue has sent back is checked as merged into its target, which gives other files.
    let checked = record.progress.work().filter(|_| !record.progress.was_sent_back());
    let order = PublishOrder {
        request,
        task,
        prompt: own_words(brief.plan.prompt.as_deref().or(record.title.as_deref()).unwrap_or_default()).to_owned(),
        first_answer: record.account.clone(),
        last_answer: record.answer.clone(),
        commit_message: record.commit_message(&brief),
        checked_tree: checked.map(|work| work.tree.clone()),
        setup: record.project.setup.clone(),
    };
    caller.services.janitor.publish(&caller.config, worktree, order).await
}

fn not_ready(task: &Task) -> Error {
    let reason = task.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let cure = match task.state {
        TaskState::Failed | TaskState::Conflict => "send it a message, or retry it",
        TaskState::Asking => "answer it first",
        TaskState::Landing | TaskState::Landed => "push the branch that it lands on",
        TaskState::Dropped => "add it again",
        _ => "wait for it",
    };
    let message = format!("only a task that is ready can be published, and this one's state is {}{reason}", task.state);
    Code::TaskNotReady.error(message).hint(cure).session(&task.id)
}
