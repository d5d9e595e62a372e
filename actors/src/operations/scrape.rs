//! The metrics that are read off the present state and the ledger, when someone asks for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use lemon_omp_protocol::task::Fate;
use metrics::{counter, gauge, histogram};

use super::Services;
use crate::api::{
    Awaited, Grouping, Hold, HoldCause, LimitKind, Result, Snapshot, Status, TaskState, TurnOutcome, Usage, View,
};
use crate::host::measures::{self, *};
use crate::host::{clock, lock};

/// The rest are summed as `other`.
const MAX_MODELS: usize = 200;

pub struct Scraper {
    /// The names of the root's parts.
    parts: Vec<&'static str>,
    /// The models that have series of their own.
    labelled_models: Mutex<BTreeSet<String>>,
}

#[derive(Default)]
struct ModelTotal {
    calls: u64,
    usage: Usage,
}

impl Scraper {
    pub fn new(parts: Vec<&'static str>) -> Self {
        Self { parts, labelled_models: Mutex::default() }
    }

    pub async fn refresh(&self, services: &Services) -> Result<()> {
        self.register();
        let observed = services.board.sessions().map(|session| session.observe());
        let sessions: Vec<_> = observed.filter(|session| !session.status.has_ended()).collect();
        set_sessions(&sessions);
        set_tasks(services);
        set_limits(services);
        set_holds(&services.admission.holds(&View::Everything).await?);

        let health = services.ledger.health().await;
        gauge!(LEDGER_BROKEN).set(u8::from(health.problem.is_some()));
        gauge!(SET_ASIDE).set(health.set_aside as f64);

        let worktrees = services.ledger.run(|store| store.worktrees()).await?;
        let kept_sizes: Vec<_> = worktrees.iter().filter_map(|worktree| worktree.kept_bytes).collect();
        gauge!(KEPT).set(kept_sizes.len() as f64);
        gauge!(KEPT_BYTES).set(kept_sizes.iter().sum::<u64>() as f64);

        let mut totals = BTreeMap::<String, ModelTotal>::new();
        for row in services.ledger.run(|store| store.cost(&View::Everything, 0, Grouping::Model)).await? {
            let total = totals.entry(self.label_of(&row.key)).or_default();
            total.calls += row.calls;
            total.usage += row.usage;
        }
        // A model in use gets its series before its first call, so that the rise from zero is seen.
        for model in sessions.iter().filter_map(|session| session.model.as_deref()) {
            totals.entry(self.label_of(model)).or_default();
        }
        for (selector, total) in totals {
            set_model(&selector, &total);
        }
        Ok(())
    }

    /// A series appears only when it is first touched, and an alert cannot see a rise from nothing.
    fn register(&self) {
        measures::describe();
        let actors = [&self.parts[..], &["invocation", "driver"]].concat();
        let labelled: [(_, _, &[&'static str]); 6] = [
            (TURNS, "outcome", TurnOutcome::WORDS),
            (CHECKS, "result", &["passed", "failed"]),
            (LANDINGS, "outcome", &Fate::WORDS),
            (LIMITS, "limit", LimitKind::WORDS),
            (ESCALATIONS, "signal", &["SIGTERM", "SIGKILL"]),
            (RESTARTS, "actor", &actors),
        ];
        for (name, label, values) in labelled {
            for value in values {
                counter!(name, label => *value).increment(0);
            }
        }
        for name in [WORKER_CPU, LEDGER_FAILURES, NOTIFY_FAILURES] {
            counter!(name).increment(0);
        }
        for name in [START_TIME, TURN_TIME, APPROVAL_WAIT] {
            let _registered = histogram!(name);
        }
    }

    fn label_of(&self, model: &str) -> String {
        let mut labelled = lock(&self.labelled_models);
        if labelled.len() < MAX_MODELS {
            labelled.insert(model.to_owned());
        }
        if labelled.contains(model) { model.to_owned() } else { "other/other".to_owned() }
    }
}

fn set_sessions(sessions: &[Arc<Snapshot>]) {
    let with_status = |status| sessions.iter().filter(move |session| session.status == status);
    for status in [Status::Queued, Status::Starting, Status::Running, Status::Idle] {
        gauge!(WORKERS, "status" => status.as_str()).set(with_status(status).count() as f64);
    }
    for awaited in Awaited::WORDS {
        let waiting =
            sessions.iter().filter(|session| session.waiting_for.is_some_and(|what| what.as_str() == *awaited));
        let longest_ms = waiting.filter_map(|session| session.silent_ms).max().unwrap_or(0);
        gauge!(SILENCE, "waiting_for" => *awaited).set(longest_ms as f64 / 1e3);
    }
    // One that is parked on a question waits for a person, and not for a slot.
    let in_queue = || with_status(Status::Queued).filter(|session| !session.is_parked_on_question());
    // A session may be queued many times, and does not change while it is.
    let oldest = in_queue().map(|session| session.updated_at).min();
    let oldest_age_ms = oldest.map_or(0, |queued_at| clock::unix_ms().saturating_sub(queued_at));
    gauge!(QUEUE_DEPTH).set(in_queue().count() as f64);
    gauge!(QUEUE_AGE).set(oldest_age_ms as f64 / 1e3);
    gauge!(STALLED).set(sessions.iter().filter(|session| session.stalled).count() as f64);
    gauge!(PENDING).set(sessions.iter().map(|session| session.pending_approvals.len()).sum::<usize>() as f64);

    let samples = || sessions.iter().filter_map(|session| session.resources);
    gauge!(MEMORY).set(samples().map(|sample| sample.memory_bytes).sum::<u64>() as f64);
    gauge!(LARGEST).set(samples().map(|sample| sample.memory_bytes).max().unwrap_or(0) as f64);
    gauge!(PROCESSES).set(samples().map(|sample| sample.processes).sum::<u64>() as f64);
}

fn set_holds(holds: &[Hold]) {
    for cause in HoldCause::WORDS {
        gauge!(QUEUE_HELD, "cause" => *cause)
            .set(holds.iter().filter(|hold| hold.cause.as_str() == *cause).count() as f64);
    }
}

fn set_tasks(services: &Services) {
    let backlog = &services.backlog;
    let states: Vec<_> = backlog.filter(|_| true).iter().map(|record| backlog.describe(record).state).collect();
    for word in TaskState::WORDS {
        gauge!(TASKS, "state" => *word).set(states.iter().filter(|state| state.as_str() == *word).count() as f64);
    }
}

fn set_limits(services: &Services) {
    gauge!(SLOTS).set(services.settings.limits().max_sessions as f64);
    let shares = services.spending.shares(None);
    let budgets = [
        (LimitKind::HostDailyCost, "host"),
        (LimitKind::OwnerDailyCost, "owner"),
        (LimitKind::FleetDailyCost, "fleet"),
    ];
    for (kind, name) in budgets {
        let of_kind = shares.iter().filter(|(limit, _)| *limit == kind);
        gauge!(BUDGET, "budget" => name).set(of_kind.map(|(_, used)| *used).fold(0.0, f64::max));
    }
}

fn set_model(selector: &str, ModelTotal { calls, usage }: &ModelTotal) {
    let (provider, model) = selector.split_once('/').unwrap_or_default();
    let labels = [("provider", provider.to_owned()), ("model", model.to_owned())];
    counter!(COST, &labels).absolute(usage.cost.nanos() / 1000);
    counter!(TOKENS, &labels).absolute(usage.total_tokens);
    counter!(UNPRICED, &labels).absolute(usage.unpriced_tokens);
    counter!(CALLS, &labels).absolute(*calls);
}
