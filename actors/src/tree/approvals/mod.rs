//! The approvals actor owns the grants, and the record of what was decided.
//!
//! What is pending lives with each session, which alone answers omp. This actor looks at each new request, has it
//! approved if a grant covers it and shown if none does, and carries people's answers in. It does one thing at a
//! time, so a grant is stored before the next call that it covers is looked at. Its crash costs nothing: it reads
//! the sessions' approvals again as it starts.

use std::sync::Arc;

use lemon_omp_protocol::session::{Approval, Command};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use crate::api::{ApprovalId, ApprovalRecord, ApprovalRequest, Code, Decision, Grant, Result, Ruling};
use crate::invocation::Live;
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{clock, ids, ledger};

pub enum ApprovalsMsg {
    /// From a session whose approvals have changed; at its end, with a port for when they are recorded.
    Changed(Arc<Live>, Option<RpcReplyPort<Result<()>>>),
    /// From a caller, with who they are. It fails if the approval is no longer pending, and then makes no grant.
    Resolve(Arc<Live>, ApprovalId, Decision, Untrusted, RpcReplyPort<Result<()>>),
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Approvals;

impl Actor for Approvals {
    type Msg = ApprovalsMsg;
    type State = Arc<Tree>;
    type Arguments = Arc<Tree>;

    async fn pre_start(
        &self,
        myself: ActorRef<ApprovalsMsg>,
        tree: Arc<Tree>,
    ) -> Result<Arc<Tree>, ActorProcessingErr> {
        // Before the board is read, so that no change falls between the two.
        tree.approvals.set(myself.clone());
        tree.lives().for_each(|live| _ = myself.cast(ApprovalsMsg::Changed(live, None)));
        Ok(tree)
    }

    async fn handle(
        &self,
        _: ActorRef<ApprovalsMsg>,
        message: ApprovalsMsg,
        tree: &mut Arc<Tree>,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            ApprovalsMsg::Changed(live, reply) => {
                for approval in live.approvals() {
                    attend(tree, &live, approval).await;
                }
                reply.map(|reply| reply.send(Ok(())));
            }
            ApprovalsMsg::Resolve(live, id, decision, by, reply) => {
                _ = reply.send(resolve(tree, &live, id, decision, by).await)
            }
            #[cfg(feature = "faults")]
            ApprovalsMsg::Panic => panic!("injected fault"),
        }
        Ok(())
    }
}

/// A ledger that fails leaves the approval where it is, for the next change to try again; nothing is approved by it.
async fn attend(tree: &Tree, live: &Live, approval: Approval) {
    let (id, request) = (approval.request.approval_id.clone(), approval.request.clone());
    let record = ApprovalRecord { request: request.clone(), ruling: approval.ruling.clone() };
    if approval.ruling.is_some() {
        if ledger::run(tree, move |store| store.save_approval(&record)).await.is_ok() {
            live.forget_approval(&id);
        }
    } else if !approval.is_shown {
        let action = approval.identity.as_deref().map(ids::digest);
        let grant = ledger::run(tree, move |store| {
            store.save_approval(&record)?;
            action.as_deref().map_or(Ok(None), |action| store.grant_for(action, &request))
        });
        let _ = match grant.await {
            Ok(Some(grant)) => decide(tree, live, approval.request, Decision::ApproveOnce, grant.into()).await,
            _ => live.command(Command::ShowApproval(id)).await.map(drop),
        };
    }
}

/// The ruling is on the disk before the tool runs. If the session has ruled otherwise meanwhile, its record follows.
async fn decide(
    tree: &Tree,
    live: &Live,
    request: Arc<ApprovalRequest>,
    decision: Decision,
    by: Untrusted,
) -> Result<()> {
    let ruling = Ruling { decision, by: Some(by.clone()), at_ms: clock::unix_ms() };
    record(tree, request.clone(), Some(ruling)).await;
    let decided = live.command(Command::Decide(request.approval_id.clone(), decision, by)).await;
    if decided.is_err() {
        let known = live.approvals().into_iter().find(|known| known.request.approval_id == request.approval_id);
        record(tree, request, known.and_then(|known| known.ruling)).await;
    }
    decided.map(drop)
}

/// A full disk holds up no decision: [`attend`] writes it once there is room.
async fn record(tree: &Tree, request: Arc<ApprovalRequest>, ruling: Option<Ruling>) {
    let record = ApprovalRecord { request, ruling };
    if let Err(error) = ledger::run(tree, move |store| store.save_approval(&record)).await {
        tracing::warn!(%error, "cannot record a decision yet");
    }
}

async fn resolve(tree: &Tree, live: &Live, id: ApprovalId, decision: Decision, by: Untrusted) -> Result<()> {
    let approval = live.approvals().into_iter().find(|approval| approval.request.approval_id == id);
    let Approval { request, identity, .. } =
        approval.ok_or_else(|| Code::ApprovalConflict.error("it is no longer pending"))?;
    let grant = match (decision.reach(), identity) {
        (None, _) => None,
        (Some(reach), Some(identity)) => Some((
            ids::digest(&identity),
            Grant {
                id: ids::named("grant", 6)?,
                reach,
                request: request.clone(),
                by: by.clone(),
                created_at_ms: clock::unix_ms(),
            },
        )),
        (Some(_), None) => {
            let refusal = Code::InvalidParams
                .error("not all of this call is known, so no grant can be made of it; nothing was run");
            return Err(refusal.field("decision").hint("approve it once, or deny it"));
        }
    };
    decide(tree, live, request, decision, by).await?;
    if let Some((action, grant)) = grant {
        // The call is running by now. Without the grant, the next one only asks again.
        let _ = ledger::run(tree, move |store| store.save_grant(&action, &grant)).await;
    }
    Ok(())
}
