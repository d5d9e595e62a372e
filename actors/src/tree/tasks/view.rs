//! A task as callers see it, from its record, its session and the tasks that it comes after.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lemon_omp_protocol::task::{Leftover, Stage, Work};

use super::{Backlog, TaskRecord};
use crate::api::{CheckVerdict, ParkCause, Result, SessionId, Snapshot, Status, Task, TaskState, limits};
use crate::host::git::{Origin, mergeable};
use crate::host::{Config, lock};
use crate::text::Untrusted;

/// For the commit of each work: a tip, and whether it merges into that.
pub type Mergeable = HashMap<String, (String, bool)>;

impl Backlog {
    pub fn describe(&self, record: &TaskRecord) -> Task {
        let progress = &record.progress;
        let session = self.session_of(record);
        let (state, reason) = self.state_of(record, session.as_deref());
        let mut usage = session.as_ref().map_or(record.usage, |session| session.usage);
        usage += record.visitors_usage;
        let planned_check = record.check().map(|check| Untrusted::new(&check.command));
        let (commit, worktree_kept) = match record.stage() {
            Stage::Landed { commit, worktree } => (commit.clone(), *worktree == Leftover::Kept),
            _ => (None, false),
        };
        Task {
            id: record.id.clone(),
            name: record.name.clone(),
            title: record.title.clone(),
            state,
            reason: reason.map(|reason| reason.line(limits::ERROR)),
            needs_person: state == TaskState::Asking || (self.is_at_rest(record) && !state.is_over()),
            check: progress.verdict().map_or(CheckVerdict::Unchecked, |(verdict, _)| *verdict),
            check_command: progress.verdict().map(|(_, command)| command.clone()).or(planned_check),
            marked: progress.work().map(|work| work.marked.clone()).unwrap_or_default(),
            diff: progress.work().map(|work| work.size),
            work: progress.work().map(|work| work.tree.clone()),
            merges: None,
            repairs: progress.repairs(),
            max_repairs: progress.max_repairs(),
            usage,
            answer: record.answer.as_ref().map(|answer| answer.head(limits::CHILD_TEXT)),
            after: record.after.clone(),
            repo: record.origin.checkout.clone(),
            into: record.origin.head_ref.is_some().then(|| record.origin.target_name().to_owned()),
            commit,
            worktree_kept,
            owner: record.owner.clone(),
            host: record.host.clone(),
            added_at: record.added_at,
            updated_at: record.updated_at,
        }
    }

    /// The same for many, with whether each that is at rest still merges.
    pub async fn describe_for_review(&self, config: &Config, records: &[Arc<TaskRecord>]) -> Vec<Task> {
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for record in records {
            let is_at_rest = matches!(record.stage(), Stage::Ready | Stage::Conflict | Stage::Failed);
            if let Some(work) = record.progress.work().filter(|_| is_at_rest && self.unlanded_before(record).is_empty())
            {
                by_target.entry(record.origin.destination()).or_default().push((&record.origin, work));
            }
        }
        let mut merges = HashMap::new();
        for group in by_target.values() {
            let works: Vec<_> = group.iter().map(|(_, work)| *work).collect();
            match self.merge_cleanly(config, group[0].0, &works).await {
                Ok(answers) => merges.extend(answers),
                Err(error) => tracing::debug!(%error, "a review cannot tell what still merges"),
            }
        }
        let describe = |record: &Arc<TaskRecord>| {
            let merges = record.progress.work().and_then(|work| merges.get(&work.commit).copied());
            Task { merges, ..self.describe(record) }
        };
        records.iter().map(describe).collect()
    }

    /// By each work's commit. Git is asked once for each work and tip.
    async fn merge_cleanly(&self, config: &Config, origin: &Origin, works: &[&Work]) -> Result<HashMap<String, bool>> {
        let Some(tip) = origin.target(config).await? else { return Ok(HashMap::new()) };
        let mut answers = HashMap::new();
        let mut unknown = Vec::new();
        for work in works {
            match lock(&self.mergeable).get(&work.commit) {
                _ if work.parent == tip => {
                    answers.insert(work.commit.clone(), true);
                }
                Some((known_tip, merges)) if *known_tip == tip => {
                    answers.insert(work.commit.clone(), *merges);
                }
                _ => unknown.push(*work),
            }
        }
        if !unknown.is_empty() {
            let found = mergeable::merge_cleanly(config, &origin.repository, &tip, &unknown).await?;
            for (work, merges) in unknown.iter().zip(found) {
                lock(&self.mergeable).insert(work.commit.clone(), (tip.clone(), merges));
                answers.insert(work.commit.clone(), merges);
            }
        }
        Ok(answers)
    }

    /// Whether it gets no further without a person. A turn that waits for an answer still holds its slot, and does not count.
    pub fn is_at_rest(&self, record: &TaskRecord) -> bool {
        match record.stage() {
            Stage::Waiting(_) => self.obstacle(record).is_some(),
            Stage::Running => self.is_parked_on_question(record),
            _ => !record.has_job(),
        }
    }

    /// All that it comes after, directly or not, and that have not landed. Each follows those that it comes after.
    pub fn unlanded_before(&self, record: &TaskRecord) -> Vec<Arc<TaskRecord>> {
        let mut found = Vec::new();
        let mut seen = BTreeSet::new();
        let mut next: Vec<SessionId> = record.after.clone();
        while let Some(id) = next.pop() {
            let Some(earlier) = self.get(&id).filter(|earlier| !earlier.progress.has_landed()) else { continue };
            if seen.insert(id) {
                next.extend(earlier.after.iter().cloned());
                found.push(earlier);
            }
        }
        found.sort_by_key(|earlier| earlier.position);
        found
    }

    /// The first task before it that needs a person before it can deliver.
    fn obstacle(&self, record: &TaskRecord) -> Option<Arc<TaskRecord>> {
        self.unlanded_before(record).into_iter().find(|earlier| {
            matches!(earlier.stage(), Stage::Conflict | Stage::Failed | Stage::Dropped)
                || self.is_parked_on_question(earlier)
        })
    }

    fn reworked_before(&self, record: &TaskRecord) -> Option<Arc<TaskRecord>> {
        record.after.iter().filter_map(|id| self.get(id)).find(|earlier| earlier.changed_at > record.began_at)
    }

    fn is_parked_on_question(&self, record: &TaskRecord) -> bool {
        let park = self.session_of(record).and_then(|session| session.parked.clone());
        park.is_some_and(|park| park.cause == ParkCause::Question)
    }

    fn session_of(&self, record: &TaskRecord) -> Option<Arc<Snapshot>> {
        let live = self.sessions.get(&record.id).filter(|_| *record.stage() == Stage::Running)?;
        Some(live.snapshot())
    }

    fn state_of(&self, record: &TaskRecord, session: Option<&Snapshot>) -> (TaskState, Option<Untrusted>) {
        let reason = record.progress.reason().cloned();
        match record.stage() {
            Stage::Waiting(_) => (TaskState::Waiting, Some(self.awaited_by(record).into())),
            Stage::Starting(_) => (TaskState::Queued, reason),
            Stage::Running => match session {
                Some(session) => state_in_turn(session, reason),
                None => (TaskState::Working, reason),
            },
            Stage::Checking { .. } => (TaskState::Checking, None),
            Stage::Ready if self.obstacle(record).is_some() => {
                (TaskState::Ready, Some(format!("to land, it waits {}", self.awaited_by(record)).into()))
            }
            Stage::Ready if let Some(earlier) = self.reworked_before(record) => {
                let remark = format!("{} has changed since this began from its work", earlier.label());
                (TaskState::Ready, Some(reason.map_or(remark.clone(), |reason| format!("{reason}; {remark}")).into()))
            }
            Stage::Ready => (TaskState::Ready, reason),
            Stage::Landing { .. } => (TaskState::Landing, reason),
            // So that whoever waits for the landing also learns what became of the worktree.
            Stage::Landed { worktree: Leftover::Unexamined, .. } => {
                (TaskState::Landing, Some(Untrusted::new("on the target; clearing the worktree away")))
            }
            Stage::Landed { .. } => (TaskState::Landed, reason),
            Stage::Conflict => (TaskState::Conflict, reason),
            Stage::Failed => (TaskState::Failed, reason),
            Stage::Dropped => (TaskState::Dropped, reason),
        }
    }

    fn awaited_by(&self, record: &TaskRecord) -> String {
        if let Some(obstacle) = self.obstacle(record) {
            let trouble = match obstacle.stage() {
                Stage::Conflict => "has a conflict",
                Stage::Failed => "has failed",
                Stage::Dropped => "was dropped",
                _ => "has a question",
            };
            return format!("for {}, which {trouble}", obstacle.label());
        }
        let earlier = record.after.iter().filter_map(|id| self.get(id));
        let awaited: Vec<_> = earlier.filter(|earlier| !earlier.progress.has_delivered()).collect();
        let labels: Vec<_> = awaited.iter().map(|earlier| earlier.label()).collect();
        if labels.is_empty() { "for the tasks before it".to_owned() } else { format!("for {}", labels.join(", ")) }
    }
}

/// `reason` is the task's own, such as a round of repair.
pub(super) fn state_in_turn(session: &Snapshot, reason: Option<Untrusted>) -> (TaskState, Option<Untrusted>) {
    if let Some(question) = &session.question {
        (TaskState::Asking, Some(question.text.clone()))
    } else if let Some(approval) = session.pending_approvals.first() {
        (TaskState::Asking, Some(format!("it waits for the approval of {}", approval.tool).into()))
    } else if let Some(park) = &session.parked {
        (TaskState::Paused, Some(park.reason.clone()))
    } else if session.status == Status::Queued {
        (TaskState::Queued, reason.or(session.activity.clone()))
    } else if session.stalled {
        (TaskState::Working, Some(Untrusted::new("it is stalled")))
    } else {
        (TaskState::Working, reason)
    }
}
