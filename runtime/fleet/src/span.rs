//! Operations that ask every host, and name those that did not answer.

use std::cmp::Reverse;
use std::sync::Arc;

use futures_util::StreamExt;
use lemon_omp_protocol::api::params::{
    ApprovalHistory, Cost, GetApprovals, List, ListHosts, ListWorktrees, Resolve, RevokeGrant,
};
use lemon_omp_protocol::api::results::{
    ApprovalRecords, Approvals, CostReport, HostList, Resolved, Revoked, SessionList, WorktreeList,
};
use lemon_omp_protocol::api::{
    ApprovalId, ApprovalRecord, Class, Host, HostState, Operation, Result, Slug, Snapshot, Status,
};

use super::Ask;
use super::front::Front;
use super::locate::{not_found, with_host};
use super::queue::in_serving_order;

struct Answers<T> {
    own: T,
    /// By name.
    others: Vec<(Slug, T)>,
    silent: Vec<Slug>,
}

impl Front {
    /// This host's own failure is the answer, so a bad request reads as it does outside a fleet.
    async fn everywhere<O: Operation + Clone>(&self, params: impl Fn(&Slug) -> O) -> Result<Answers<O::Output>> {
        let mut all: Vec<_> = self.fleet.ask_all(&self.here, |host| Ask::call(&params(host), None)).collect().await;
        all.sort_by(|(one, _), (other, _)| (*one == self.fleet.name, one).cmp(&(*other == self.fleet.name, other)));
        let own = all.pop().map_or_else(|| Err(super::unavailable("no host answered")), |(_, own)| own)?;
        let silent = all.iter().filter(|(_, answer)| answer.is_err()).map(|(host, _)| host.clone()).collect();
        Ok(Answers {
            own,
            silent,
            others: all.into_iter().filter_map(|(host, answer)| Some((host, answer.ok()?))).collect(),
        })
    }

    /// A host that has left has nothing open.
    fn still_in(&self, mut silent: Vec<Slug>) -> Vec<Slug> {
        silent.retain(|host| !self.fleet.roster.borrow().has_left(host));
        silent
    }

    pub async fn all_hosts(&self, params: ListHosts) -> Result<HostList> {
        let Answers { own: mut list, others, silent } = self.everywhere(|_| params.clone()).await?;
        list.hosts.extend(others.into_iter().flat_map(|(_, answer)| answer.hosts));
        let announced: Vec<_> = self.fleet.roster.borrow().hosts().collect();
        list.hosts.extend(
            announced.into_iter().filter(|host| silent.iter().any(|name| host.name.as_ref() == Some(name))).map(
                |host| Host {
                    state: if host.state == HostState::Left { host.state } else { HostState::Unreachable },
                    ..host
                },
            ),
        );
        list.hosts[1..].sort_by(|one, other| one.name.cmp(&other.name));
        list.queued = self.fleet.records.borrow().unclaimed().count();
        list.problem = self.fleet.store().err().map(|error| error.message);
        Ok(list)
    }

    pub async fn list_all(&self, mut params: List) -> Result<SessionList> {
        if let (None, Some(id)) = (params.before_ms, params.before.clone()) {
            let last = self.get_anywhere(lemon_omp_protocol::api::params::Get { id }).await?.session;
            (params.before_ms, params.before) = (Some(last.started_at), Some(last.id.clone().into()));
        }
        let (before, include_ended) = (params.position(), params.include_ended.unwrap_or(true));
        // Before the hosts are asked, so that a task which is claimed meanwhile is in one or the other.
        let records: Vec<_> =
            self.fleet.records.borrow().all().filter(|record| self.view.sees(&record.session.owner)).cloned().collect();
        let Answers { own, others, silent } = self.everywhere(|_| params.clone()).await?;
        let (mut sessions, mut has_more) = (Vec::new(), false);
        let mut queue = Vec::new();
        for (host, page) in [(self.fleet.name.clone(), own)].into_iter().chain(others) {
            has_more |= page.next.is_some();
            queue.extend(page.queue);
            sessions.extend(page.sessions.into_iter().map(|session| with_host(session, Some(&host))));
        }
        let unanswered = records.iter().filter_map(|record| match &record.session.host {
            Some(host) if silent.contains(host) => Some(self.fleet.stand_in(record)),
            _ => (record.session.status == Status::Queued).then(|| record.session.clone()),
        });
        let is_listed =
            |session: &Arc<Snapshot>| session.position() < before && (include_ended || !session.status.has_ended());
        sessions.extend(unanswered.filter(is_listed));
        let mut list = SessionList::page(sessions, params.page_size());
        list.next = list.next.or(list.sessions.last().filter(|_| has_more).map(|last| last.id.clone()));
        // A host takes from the fleet's queue only when its own is empty.
        queue.extend(in_serving_order(&records));
        list.queue = queue;
        list.unreachable = if include_ended { silent } else { self.still_in(silent) };
        Ok(list)
    }

    pub async fn total_cost(&self, params: Cost) -> Result<CostReport> {
        let Answers { own, others, silent } = self.everywhere(|_| params.clone()).await?;
        let rows = own.rows.into_iter().chain(others.into_iter().flat_map(|(_, report)| report.rows)).collect();
        Ok(CostReport { unreachable: silent, ..CostReport::new(own.by, own.since, rows, own.daily_limit) })
    }

    pub async fn all_worktrees(&self, params: ListWorktrees) -> Result<WorktreeList> {
        let Answers { own: WorktreeList { mut worktrees, .. }, others, silent } =
            self.everywhere(|_| params.clone()).await?;
        worktrees.extend(others.into_iter().flat_map(|(_, list)| list.worktrees));
        worktrees.sort_by_key(|worktree| worktree.created_at);
        Ok(WorktreeList { worktrees, unreachable: silent })
    }

    pub async fn all_approvals(&self, params: GetApprovals) -> Result<Approvals> {
        let Answers { mut own, others, silent } = self.everywhere(|_| params.clone()).await?;
        for (_, other) in others {
            own.approvals.extend(other.approvals);
            own.pending.extend(other.pending);
        }
        Ok(Approvals { unreachable: self.still_in(silent), ..Approvals::new(own.policy, own.approvals, own.pending) })
    }

    /// Within one millisecond, hosts go by name.
    pub async fn all_approval_history(&self, params: ApprovalHistory) -> Result<ApprovalRecords> {
        let last = match &params.before {
            Some(id) => Some(self.find_approval(id).await?),
            None => None,
        };
        let page = |host: &Slug| match &last {
            Some((home, record)) if home != host => ApprovalHistory {
                before: None,
                before_ms: Some(record.request.requested_at_ms + u64::from(host > home)),
                ..params
            },
            _ => params.clone(),
        };
        let Answers { own, mut others, silent } = self.everywhere(page).await?;
        others.insert(others.partition_point(|(host, _)| *host < self.fleet.name), (self.fleet.name.clone(), own));
        let mut records: Vec<_> = others.into_iter().flat_map(|(_, page)| page.records).collect();
        records.sort_by_key(|record| Reverse(record.request.requested_at_ms));
        records.truncate(params.page_size());
        Ok(ApprovalRecords { records, unreachable: silent })
    }

    async fn find_approval(&self, id: &ApprovalId) -> Result<(Slug, ApprovalRecord)> {
        let missing = match self.here.approval(id).await {
            Ok(record) => return Ok((self.fleet.name.clone(), record)),
            Err(error) => error,
        };
        let (mut answers, mut silent) = (self.fleet.ask_all(&self.here, |_| Ask::Approval(id.clone())), Vec::new());
        while let Some((host, answer)) = answers.next().await {
            match answer {
                Ok(record) => return Ok((host, record)),
                Err(error) => silent.extend((error.class != Class::NotFound).then_some(host)),
            }
        }
        Err(not_found(missing, &self.still_in(silent)))
    }

    pub async fn resolve_anywhere(&self, params: Resolve) -> Result<Resolved> {
        let (host, _) = self.find_approval(&params.approval_id).await?;
        self.fleet.ask(&host, &self.here, Ask::call(&params, None)).await
    }

    pub async fn revoke_anywhere(&self, params: RevokeGrant) -> Result<Revoked> {
        let Answers { others, silent, .. } = self.everywhere(|_| GetApprovals {}).await?;
        match others.iter().find(|(_, answer)| answer.approvals.iter().any(|grant| grant.id == params.grant_id)) {
            Some((host, _)) => self.fleet.ask(host, &self.here, Ask::call(&params, None)).await,
            None => self.here.call(params).await.map_err(|error| not_found(error, &silent)),
        }
    }
}
