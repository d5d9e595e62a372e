//! Operations that ask every host, and name those that did not answer.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use lemon_omp_protocol::api::params::{
    ApprovalHistory, Cost, Get, GetApprovals, List, ListHosts, ListWorktrees, Resolve, RevokeGrant,
};
use lemon_omp_protocol::api::results::{
    ApprovalRecords, Approvals, CostReport, HoldList, HostList, Resolved, Revoked, SessionList, WorktreeList,
};
use lemon_omp_protocol::api::{
    ApprovalId, ApprovalRecord, Class, HostState, Operation, Result, Slug, Snapshot, Status,
};
use serde::de::DeserializeOwned;

use crate::errors::naming_silent_hosts;
use crate::queue::in_serving_order;
use crate::records::Record;
use crate::requests::Request;
use crate::router::Router;
use crate::sessions::with_host;

/// What the other hosts have said.
pub struct Answers<T> {
    pub by_host: BTreeMap<Slug, T>,
    /// Those that failed or did not answer, by name.
    pub silent: Vec<Slug>,
}

impl Router {
    pub async fn ask_others<T: DeserializeOwned>(&self, request_for: impl Fn(&Slug) -> Request) -> Answers<T> {
        let mut by_host = BTreeMap::new();
        let mut silent = Vec::new();
        let mut answers = self.fleet.ask_others(&self.caller, request_for);
        while let Some((host, answer)) = answers.next().await {
            if let Ok(answer) = answer {
                by_host.insert(host, answer);
            } else {
                silent.push(host);
            }
        }
        silent.sort();
        Answers { by_host, silent }
    }

    /// Returns this host's answer and the others'. A failure here is the answer, so that a bad request reads as it
    /// does outside a fleet.
    pub async fn call_everywhere<O: Operation>(
        &self,
        params_for: impl Fn(&Slug) -> O,
    ) -> Result<(O::Output, Answers<O::Output>)> {
        let own = self.caller.call(params_for(&self.fleet.name));
        let others = self.ask_others(|host| Request::call(&params_for(host), None));
        let (own, others) = tokio::join!(own, others);
        Ok((own?, others))
    }

    /// A host that has left has nothing open, so its silence hides nothing of that.
    pub fn without_those_that_left(&self, mut silent: Vec<Slug>) -> Vec<Slug> {
        silent.retain(|host| !self.fleet.roster.has_left(host));
        silent
    }

    /// This host comes first.
    pub async fn all_hosts(&self, params: ListHosts) -> Result<HostList> {
        let (mut list, others) = self.call_everywhere(|_| params.clone()).await?;
        let mut hosts: Vec<_> = others.by_host.into_values().flat_map(|answer| answer.hosts).collect();
        for name in &others.silent {
            let Some(mut host) = self.fleet.roster.host(name) else { continue };
            if host.state != HostState::Left {
                host.state = HostState::Unreachable;
            }
            hosts.push(host);
        }
        hosts.sort_by(|one, other| one.name.cmp(&other.name));
        list.hosts.extend(hosts);
        list.queued = self.fleet.queue_depth();
        list.problem = self.fleet.store().err().map(|error| error.message);
        Ok(list)
    }

    pub async fn list_all(&self, mut params: List) -> Result<SessionList> {
        if let Some(cursor) = params.unresolved_cursor() {
            let last = self.get_anywhere(Get { id: cursor.clone() }).await?.session;
            params = params.after(&last);
        }
        // Before the hosts are asked, so that a task which is claimed meanwhile is in one or the other.
        let records: Vec<_> = self.fleet.records.borrow().all().filter(|record| self.sees(record)).cloned().collect();
        let (own, Answers { by_host, silent }) = self.call_everywhere(|_| params.clone()).await?;

        let mut sessions = Vec::new();
        let mut queue = Vec::new();
        let mut has_more = false;
        for (host, page) in [(self.fleet.name.clone(), own)].into_iter().chain(by_host) {
            has_more |= page.next.is_some();
            queue.extend(page.queue);
            sessions.extend(page.sessions.into_iter().map(|session| with_host(session, Some(&host))));
        }
        let recorded = records.iter().filter_map(|record| self.if_unlisted(record, &silent));
        sessions.extend(recorded.filter(|session| params.includes(session)));
        // A host takes from the fleet's queue only when its own is empty.
        queue.extend(in_serving_order(&records));

        let mut list = SessionList::page(sessions, params.page_size());
        if has_more {
            list.next = list.sessions.last().map(|last| last.id.clone());
        }
        list.queue = queue;
        list.unreachable = if params.includes_ended() { silent } else { self.without_those_that_left(silent) };
        Ok(list)
    }

    /// The recorded session, if it may be in no host's list.
    fn if_unlisted(&self, record: &Record, silent: &[Slug]) -> Option<Arc<Snapshot>> {
        let session = &record.session;
        if session.host.as_ref().is_some_and(|host| silent.contains(host)) {
            return Some(self.fleet.last_known(session));
        }
        (session.status == Status::Queued).then(|| session.clone())
    }

    pub async fn hold_everywhere<O: Operation<Output = HoldList> + Clone + Sync>(&self, params: O) -> Result<HoldList> {
        let (own, others) = self.call_everywhere(|_| params.clone()).await?;
        let mut holds = own.holds;
        holds.extend(others.by_host.into_values().flat_map(|list| list.holds));
        Ok(HoldList { holds, unreachable: self.without_those_that_left(others.silent) })
    }

    pub async fn total_cost(&self, params: Cost) -> Result<CostReport> {
        if let Some(reference) = &params.id {
            let location = self.locate(reference).await?;
            return self.call_at(&location, Cost { id: Some(location.reference()), ..params }).await;
        }
        let (own, others) = self.call_everywhere(|_| params.clone()).await?;
        let mut rows = own.rows;
        rows.extend(others.by_host.into_values().flat_map(|report| report.rows));
        Ok(CostReport { unreachable: others.silent, ..CostReport::new(own.by, own.since, rows, own.daily_limit) })
    }

    pub async fn all_worktrees(&self, params: ListWorktrees) -> Result<WorktreeList> {
        let (own, others) = self.call_everywhere(|_| params.clone()).await?;
        let mut worktrees = own.worktrees;
        worktrees.extend(others.by_host.into_values().flat_map(|list| list.worktrees));
        worktrees.sort_by_key(|worktree| worktree.created_at);
        Ok(WorktreeList { worktrees, unreachable: others.silent })
    }

    pub async fn all_approvals(&self, params: GetApprovals) -> Result<Approvals> {
        let (mut all, others) = self.call_everywhere(|_| params.clone()).await?;
        for other in others.by_host.into_values() {
            all.approvals.extend(other.approvals);
            all.pending.extend(other.pending);
        }
        let unreachable = self.without_those_that_left(others.silent);
        Ok(Approvals { unreachable, ..Approvals::new(all.policy, all.approvals, all.pending) })
    }

    /// Within one millisecond, hosts go by name.
    pub async fn all_approval_history(&self, params: ApprovalHistory) -> Result<ApprovalRecords> {
        let cursor = match &params.before {
            Some(id) => Some(self.find_approval(id).await?),
            None => None,
        };
        // Only its own host knows the cursor's id, so the others go on from its time.
        let params_for = |host: &Slug| match &cursor {
            Some((cursor_host, record)) if cursor_host != host => {
                let at = record.request.requested_at_ms;
                let before_ms = if host > cursor_host { at + 1 } else { at };
                ApprovalHistory { before: None, before_ms: Some(before_ms), ..params }
            }
            _ => params.clone(),
        };
        let (own, Answers { mut by_host, silent }) = self.call_everywhere(params_for).await?;
        by_host.insert(self.fleet.name.clone(), own);
        let mut records: Vec<_> = by_host.into_values().flat_map(|page| page.records).collect();
        records.sort_by_key(|record| Reverse(record.request.requested_at_ms));
        records.truncate(params.page_size());
        Ok(ApprovalRecords { records, unreachable: silent })
    }

    /// With its host.
    async fn find_approval(&self, id: &ApprovalId) -> Result<(Slug, ApprovalRecord)> {
        let not_here = match self.caller.approval(id).await {
            Ok(record) => return Ok((self.fleet.name.clone(), record)),
            Err(error) => error,
        };
        let mut silent = Vec::new();
        let mut answers = self.fleet.ask_others(&self.caller, |_| Request::Approval(id.clone()));
        while let Some((host, answer)) = answers.next().await {
            match answer {
                Ok(record) => return Ok((host, record)),
                Err(error) if error.class == Class::NotFound => {}
                Err(_) => silent.push(host),
            }
        }
        Err(naming_silent_hosts(not_here, &self.without_those_that_left(silent)))
    }

    pub async fn resolve_anywhere(&self, params: Resolve) -> Result<Resolved> {
        let (host, _) = self.find_approval(&params.approval_id).await?;
        self.fleet.call_on(&host, &self.caller, params, None).await
    }

    pub async fn revoke_anywhere(&self, params: RevokeGrant) -> Result<Revoked> {
        let others = self.ask_others::<Approvals>(|_| Request::call(&GetApprovals {}, None)).await;
        for (host, answer) in &others.by_host {
            if answer.approvals.iter().any(|grant| grant.id == params.grant_id) {
                return self.fleet.call_on(host, &self.caller, params, None).await;
            }
        }
        self.caller.call(params).await.map_err(|error| naming_silent_hosts(error, &others.silent))
    }
}
