//! What a session began with, as far as its log does not tell.

use std::sync::Arc;

use super::Caller;
use super::lookup::Found;
use crate::api::params::GetBrief;
use crate::api::results::SessionBrief;
use crate::api::{Code, Result, Snapshot, Status, TranscriptMessage};
use crate::host::omp::Plan;
use crate::host::{blocking, history};
use crate::text::Untrusted;
use crate::tree::tasks::Brief;

/// `omp.sessions.brief`
pub async fn brief(caller: &Caller, params: GetBrief) -> Result<SessionBrief> {
    let found = caller.find(&params.id).await?;
    let session = found.snapshot();
    let earlier = earlier_messages(caller, &session).await?;
    let Some(plan) = pending_plan(caller, &found).await? else {
        return Ok(SessionBrief { earlier, ..SessionBrief::default() });
    };
    let prompt = plan.prompt.as_deref().map(Untrusted::new);
    Ok(SessionBrief { prompt, model: plan.model.clone(), thinking: plan.thinking, earlier })
}

async fn pending_plan(caller: &Caller, found: &Found) -> Result<Option<Arc<Plan>>> {
    let session = found.snapshot();
    if let Found::Live(live) = found {
        return Ok(live.plan().filter(|_| matches!(session.status, Status::Queued | Status::Starting)));
    }
    if caller.task_of(&session.id).is_none_or(|task| task.progress.has_run()) {
        return Ok(None);
    }
    let brief = Brief::load(&caller.services.ledger, &session.id).await?;
    Ok(Some(Arc::new(brief.plan)))
}

async fn earlier_messages(caller: &Caller, session: &Snapshot) -> Result<Vec<TranscriptMessage>> {
    let Some(conversation) = session.omp_session_id.clone() else { return Ok(Vec::new()) };
    let config = caller.config.clone();
    let started_at = session.started_at;
    let read = move || history::find(&config, &conversation).map(|file| file.messages_before(started_at)).transpose();
    match blocking(read).await {
        Ok(messages) => Ok(messages.unwrap_or_default()),
        Err(error) => Err(Code::RequestFailed.error(format!("cannot read the history of {}: {error}", session.id))),
    }
}
