//! Operations on approvals and grants.

use std::sync::Arc;

use super::Caller;
use crate::api::params::{ApprovalHistory, GetApprovals, Resolve, RevokeGrant};
use crate::api::results::{ApprovalRecords, Approvals, PendingRow, Policy, Resolved, Revoked, Verdict};
use crate::api::{
    ApprovalId, ApprovalRecord, ApprovalRequest, Class, Code, Decision, Error, Grant, Lateness, Reach, Remedy, Result,
    Ruling, View,
};
use crate::host::clock;
use crate::tree::approvals::Answer;
use crate::tree::invocation::LiveSession;

fn not_taken(id: &ApprovalId, reason: Lateness, why: impl std::fmt::Display) -> Error {
    let code = if reason == Lateness::NotFound { Code::ApprovalNotFound } else { Code::ApprovalConflict };
    let mut error = code.error(format!("approval {id} {why}; this answer ran nothing")).remedy(Remedy::ListApprovals);
    error.details.approval_id = Some(id.clone());
    error.details.reason = Some(reason);
    error
}

impl Caller {
    /// Oldest first.
    pub(super) async fn pending_approvals(&self) -> Result<Vec<Arc<ApprovalRequest>>> {
        let all = self.services.approvals.sessions().await?.into_iter().flat_map(|live| live.approvals());
        let shown = all.filter(|approval| {
            approval.is_shown && approval.ruling.is_none() && self.view.sees(&approval.request.owner)
        });
        let mut pending: Vec<_> = shown.map(|approval| approval.request).collect();
        pending.sort_by_key(|request| request.requested_at_ms);
        Ok(pending)
    }

    /// With its session, while that still has it.
    pub(super) async fn find_approval(&self, id: &ApprovalId) -> Result<(ApprovalRecord, Option<Arc<LiveSession>>)> {
        let held = self.services.approvals.sessions().await?.into_iter().find_map(|live| {
            let approval = live.approval(id)?;
            Some((ApprovalRecord { request: approval.request, ruling: approval.ruling }, Some(live)))
        });
        let wanted = id.clone();
        let found = match held {
            Some(held) => Some(held),
            None => self.services.ledger.run(move |store| store.approval(&wanted)).await?.map(|record| (record, None)),
        };
        found
            .filter(|(record, _)| self.view.sees(&record.request.owner))
            .ok_or_else(|| not_taken(id, Lateness::NotFound, "does not exist"))
    }

    /// A grant for everyone is the operator's, whoever's call it was made of.
    async fn grants(&self) -> Result<Vec<Grant>> {
        let mut grants = self.services.approvals.grants().await?;
        grants.retain(|grant| {
            self.view == View::Everything || (grant.reach != Reach::Everyone && self.view.sees(&grant.request.owner))
        });
        Ok(grants)
    }
}

/// `exec.approval.resolve`
pub async fn resolve(caller: &Caller, params: Resolve) -> Result<Resolved> {
    let id = &params.approval_id;
    let decision = Decision::from(params.decision);
    let (ApprovalRecord { request, ruling }, live) = caller.find_approval(id).await?;
    let expectations =
        [(&params.expected_session_key, &*request.session_key), (&params.expected_run_id, &*request.run_id)];
    if expectations.iter().any(|(expected, actual)| expected.as_ref().is_some_and(|expected| expected != actual)) {
        return Err(not_taken(id, Lateness::Mismatch, "belongs to another session than the one expected"));
    }
    if decision.reach() == Some(Reach::Everyone) && caller.view != View::Everything {
        return Err(Class::Forbidden.error("only the operator can approve for everyone"));
    }
    if let (None, Some(live)) = (ruling, live) {
        if decision.approves() {
            caller.require_folder_of(&live.snapshot()).await?;
        }
        // A grant lets later calls run unasked, so it must reach no session that is looser than the floor.
        match decision.reach() {
            Some(Reach::Everyone) => caller.require_no_floor("a grant for everyone")?,
            Some(Reach::Session | Reach::Owner) => drop(caller.hold(live.clone())?),
            None => {}
        }
        let by = caller.name_for(params.by.as_ref());
        match caller.services.approvals.resolve(live, Answer { approval: id.clone(), decision, by: by.into() }).await {
            Ok(()) => return Ok(resolved(&request, &Ruling { decision, by: None, at_ms: clock::unix_ms() }, false)),
            // It was over first, and the ruling says how.
            Err(error) if matches!(error.code(), Some(Code::ApprovalConflict | Code::SessionNotRunning)) => {}
            Err(error) => return Err(error),
        }
    }
    let Some(ruling) = caller.find_approval(id).await?.0.ruling else {
        return Err(not_taken(id, Lateness::Expired, "ended with its session"));
    };
    let reason = match ruling.decision {
        Decision::Timeout | Decision::Expired => Lateness::Expired,
        Decision::Cancelled => Lateness::Cancelled,
        other if other != decision => Lateness::Conflict,
        _ if expectations.iter().all(|(expected, _)| expected.is_some()) => {
            return Ok(resolved(&request, &ruling, true));
        }
        _ => Lateness::AlreadyResolved,
    };
    Err(not_taken(id, reason, format!("is over: {ruling}")))
}

fn resolved(request: &ApprovalRequest, ruling: &Ruling, replayed: bool) -> Resolved {
    let approved = ruling.decision.approves();
    Resolved {
        resolved: true,
        approval_id: request.approval_id.clone(),
        session_key: request.session_key.clone(),
        run_id: request.run_id.clone(),
        decision: ruling.decision,
        outcome: if approved { Verdict::Approved } else { Verdict::Denied },
        approved,
        replayed,
        resolved_at_ms: ruling.at_ms,
        summary: format!("{} in {}: {}", request.action.tool, request.run_id, ruling.decision.in_words()),
    }
}

/// `exec.approvals.get`
pub async fn approvals(caller: &Caller, _: GetApprovals) -> Result<Approvals> {
    let grants = caller.grants().await?;
    let pending = caller.pending_approvals().await?;
    let timeout_ms = caller.config.approval_timeout.map(|timeout| timeout.as_millis() as u64);
    let pending = pending.into_iter().map(|request| PendingRow { id: request.approval_id.clone(), request });
    Ok(Approvals::new(Policy { timeout_ms, min_approval_mode: caller.floor() }, grants, pending.collect()))
}

/// `exec.approvals.history`
pub async fn approval_history(caller: &Caller, params: ApprovalHistory) -> Result<ApprovalRecords> {
    if let Some(before) = &params.before {
        caller.find_approval(before).await?;
    }
    caller.services.approvals.record_all().await?;
    let view = caller.view.clone();
    let records = caller.services.ledger.run(move |store| store.approvals(&view, &params)).await?;
    Ok(ApprovalRecords { records, unreachable: Vec::new() })
}

/// `exec.approvals.revoke`
pub async fn revoke_grant(caller: &Caller, params: RevokeGrant) -> Result<Revoked> {
    let id = &params.grant_id;
    if !caller.grants().await?.iter().any(|grant| grant.id == *id) {
        return Err(Code::NotFound.error(format!("there is no grant {id}")).remedy(Remedy::ListGrants));
    }
    caller.services.approvals.revoke_grant(id).await?;
    Ok(Revoked { revoked: params.grant_id })
}
