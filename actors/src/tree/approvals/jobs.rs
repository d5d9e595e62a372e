//! The work on one session's approvals.

use std::sync::Arc;

use lemon_omp_protocol::session::{Approval, Command};
use ractor::RpcReplyPort;

use crate::api::{ApprovalId, ApprovalRecord, ApprovalRequest, Code, Decision, Grant, Result, Ruling};
use crate::host::{clock, ids};
use crate::text::Untrusted;
use crate::tree::actor::answer;
use crate::tree::invocation::LiveSession;
use crate::tree::ledger::Ledger;

#[derive(Debug)]
pub enum Job {
    /// Looks at each of the session's approvals. It is harmless to repeat.
    Review(Option<RpcReplyPort<Result<()>>>),
    Resolve(Answer, RpcReplyPort<Result<()>>),
}

/// What a person has said to an approval.
#[derive(Debug)]
pub struct Answer {
    pub approval: ApprovalId,
    pub decision: Decision,
    pub by: Untrusted,
}

impl Job {
    /// Returns whether the ledger is now known to have every ruling that the session had.
    pub async fn run(self, ledger: &Ledger, session: &LiveSession) -> bool {
        match self {
            Self::Review(caller) => {
                let mut has_recorded_all = true;
                for approval in session.approvals() {
                    if approval.ruling.is_some() {
                        has_recorded_all &= record_ruling(ledger, session, approval).await;
                    } else if !approval.is_shown {
                        approve_or_show(ledger, session, approval).await;
                    }
                }
                if let Some(caller) = caller {
                    answer(caller, Ok(()));
                }
                has_recorded_all
            }
            Self::Resolve(given, caller) => {
                answer(caller, resolve(ledger, session, given).await);
                false
            }
        }
    }
}

/// Returns whether it could. If not, the approval stays with its session, for the next review to try again.
async fn record_ruling(ledger: &Ledger, session: &LiveSession, approval: Approval) -> bool {
    let id = approval.request.approval_id.clone();
    let is_recorded = record(ledger, approval.request, approval.ruling).await;
    if is_recorded {
        session.confirm_recorded(id).await;
    }
    is_recorded
}

/// With a ledger that fails, it is shown: nothing is approved by that.
async fn approve_or_show(ledger: &Ledger, session: &LiveSession, approval: Approval) {
    let id = approval.request.approval_id.clone();
    let outcome = match find_grant(ledger, &approval).await {
        Ok(Some(grant)) => decide(ledger, session, approval.request, Decision::ApproveOnce, grant.into()).await,
        Ok(None) | Err(_) => session.command(Command::ShowApproval(id)).await.map(drop),
    };
    if let Err(error) = outcome {
        tracing::debug!(session = %session.id, %error, "an approval was over before it was looked at");
    }
}

/// Records the request, and returns the id of a grant that covers it.
async fn find_grant(ledger: &Ledger, approval: &Approval) -> Result<Option<String>> {
    let record = ApprovalRecord { request: approval.request.clone(), ruling: None };
    let action = approval.identity.as_deref().map(ids::digest);
    ledger
        .run(move |store| {
            store.save_approval(&record)?;
            match &action {
                Some(action) => store.grant_for(action, &record.request),
                None => Ok(None),
            }
        })
        .await
}

/// The ruling is on the disk before the tool runs. If the session has ruled otherwise meanwhile, its record follows.
async fn decide(
    ledger: &Ledger,
    session: &LiveSession,
    request: Arc<ApprovalRequest>,
    decision: Decision,
    by: Untrusted,
) -> Result<()> {
    let ruling = Ruling { decision, by: Some(by.clone()), at_ms: clock::unix_ms() };
    record(ledger, request.clone(), Some(ruling)).await;
    let decided = session.command(Command::Decide(request.approval_id.clone(), decision, by)).await;
    if decided.is_err() {
        let true_ruling = session.approval(&request.approval_id).and_then(|approval| approval.ruling);
        record(ledger, request, true_ruling).await;
    }
    decided.map(drop)
}

/// Returns whether it could. A full disk holds up no decision: a later review writes it once there is room.
async fn record(ledger: &Ledger, request: Arc<ApprovalRequest>, ruling: Option<Ruling>) -> bool {
    let record = ApprovalRecord { request, ruling };
    let saved = ledger.run(move |store| store.save_approval(&record)).await;
    if let Err(error) = &saved {
        tracing::warn!(%error, "cannot record a decision yet");
    }
    saved.is_ok()
}

async fn resolve(ledger: &Ledger, session: &LiveSession, given: Answer) -> Result<()> {
    let approval =
        session.approval(&given.approval).ok_or_else(|| Code::ApprovalConflict.error("it is no longer pending"))?;
    let grant = new_grant(&approval, &given)?;
    decide(ledger, session, approval.request, given.decision, given.by).await?;
    if let Some((action, grant)) = grant
        && let Err(error) = ledger.run(move |store| store.save_grant(&action, &grant)).await
    {
        // The call is running by now.
        tracing::warn!(%error, "cannot store a grant, so the next such call asks again");
    }
    Ok(())
}

/// With the digest of the action that it covers.
fn new_grant(approval: &Approval, given: &Answer) -> Result<Option<(String, Grant)>> {
    let Some(reach) = given.decision.reach() else { return Ok(None) };
    let Some(identity) = &approval.identity else {
        return Err(Code::InvalidParams
            .error("not all of this call is known, so no grant can be made of it; nothing was run")
            .field("decision")
            .hint("approve it once, or deny it"));
    };
    let grant = Grant {
        id: ids::named("grant", 6)?,
        reach,
        request: approval.request.clone(),
        by: given.by.clone(),
        created_at_ms: clock::unix_ms(),
    };
    Ok(Some((ids::digest(identity), grant)))
}
