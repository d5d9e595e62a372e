//! What the supervisor tells the outside: metrics, through the `metrics` crate, and notifications.
//!
//! No recorder is installed here. No label holds a session id, a path or a prompt.

use std::collections::BTreeMap;
use std::sync::Arc;

use lemon_omp_protocol::session::Approval;
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};

use crate::api::{Awaited, Grouping, LimitKind, Millis, Result, Snapshot, Status, TurnOutcome, Usage, View};
use crate::notifier::{Notification, NotifierMsg};
use crate::tree::Tree;
use crate::{clock, ledger};

/// The rest are summed as `other`.
const MAX_MODELS: usize = 200;

macro_rules! declare {
    ($($describe:ident $constant:ident = $name:literal, $help:literal;)*) => {
        $(pub const $constant: &str = concat!("lemon_omp_", $name);)*

        fn describe() {
            $($describe!($constant, $help);)*
        }
    };
}

declare! {
    describe_gauge WORKERS = "workers", "Sessions that are queued or open, by status.";
    describe_gauge SLOTS = "slots", "How many sessions may be open.";
    describe_gauge QUEUE_DEPTH = "queue_depth", "Tasks in the queue.";
    describe_gauge QUEUE_AGE = "queue_age_seconds", "How long the oldest task has been in the queue.";
    describe_gauge SILENCE = "silence_seconds", "The longest time that a running omp has been silent, by what it waits for.";
    describe_gauge STALLED = "workers_stalled", "Workers whose model has been silent past the stall timeout.";
    describe_gauge PENDING = "approvals_pending", "Tool calls that wait for a person.";
    describe_gauge MEMORY = "worker_memory_bytes", "Resident memory of all workers' processes.";
    describe_gauge LARGEST = "largest_worker_memory_bytes", "Resident memory of the largest worker's processes.";
    describe_gauge PROCESSES = "worker_processes", "Processes of all workers.";
    describe_gauge BUDGET = "budget_used_ratio", "The share of a daily cost limit that is spent; for owners, the highest.";
    describe_gauge KEPT = "kept_worktrees", "Worktrees that were kept when their session ended.";
    describe_gauge KEPT_BYTES = "kept_worktree_bytes", "Their size when they were kept.";
    describe_gauge LEDGER_BROKEN = "ledger_broken", "1 if the ledger is damaged or deleted, so that no session can start.";
    describe_gauge SET_ASIDE = "ledger_rows_set_aside", "Rows of the ledger that could not be read.";
    describe_counter COST = "cost_microdollars_total", "What model calls have cost, from the ledger.";
    describe_counter TOKENS = "tokens_total", "Tokens of model calls, from the ledger.";
    describe_counter UNPRICED = "unpriced_tokens_total", "Those of them that have no listed price.";
    describe_counter CALLS = "model_calls_total", "Model calls, from the ledger.";
    describe_counter WORKER_CPU = "worker_cpu_seconds_total", "CPU time of all workers' processes.";
    describe_counter TURNS = "turns_total", "Turns that have ended, by outcome.";
    describe_counter LIMITS = "limits_hit_total", "Sessions that reached a limit.";
    describe_counter RESTARTS = "actor_restarts_total", "Crashes inside the supervisor.";
    describe_counter ESCALATIONS = "kill_escalations_total", "Endings that needed this signal.";
    describe_counter LEDGER_FAILURES = "ledger_failures_total", "Queries of the ledger that failed.";
    describe_counter NOTIFY_FAILURES = "notify_failures_total", "Notifications that failed or were dropped.";
    describe_histogram START_TIME = "start_seconds", "From a slot to omp having the prompt.";
    describe_histogram TURN_TIME = "turn_seconds", "From a prompt to the end of its turn.";
    describe_histogram APPROVAL_WAIT = "approval_wait_seconds", "From a request for approval to its end.";
}

/// A series appears only when it is first touched, and an alert cannot see a rise from nothing.
pub fn register() {
    describe();
    let labelled: [(_, _, &[&str]); 4] = [
        (TURNS, "outcome", TurnOutcome::WORDS),
        (LIMITS, "limit", LimitKind::WORDS),
        (ESCALATIONS, "signal", &["SIGTERM", "SIGKILL"]),
        (RESTARTS, "actor", crate::root::ACTORS),
    ];
    for (name, label, values) in labelled {
        values.iter().for_each(|value| counter!(name, label => *value).increment(0));
    }
    [WORKER_CPU, LEDGER_FAILURES, NOTIFY_FAILURES].into_iter().for_each(|name| counter!(name).increment(0));
    [START_TIME, TURN_TIME, APPROVAL_WAIT].into_iter().for_each(|name| _ = histogram!(name));
}

fn seconds_since(then: Millis) -> f64 {
    clock::unix_ms().saturating_sub(then) as f64 / 1e3
}

fn notify(tree: &Tree, notification: Notification) {
    if tree.config.notify.is_some() {
        tree.notifier.tell(NotifierMsg::Notify(notification, tree.config.clone()));
    }
}

pub fn started(session: &Snapshot) {
    histogram!(START_TIME).record(seconds_since(session.launched_at.unwrap_or(session.started_at)));
}

pub fn turn_ended(tree: &Tree, session: Arc<Snapshot>) {
    session.last_turn.inspect(|outcome| counter!(TURNS, "outcome" => outcome.as_str()).increment(1));
    session.turn_started_at.inspect(|began| histogram!(TURN_TIME).record(seconds_since(*began)));
    notify(tree, Notification::TurnEnded { session });
}

pub fn limit_hit(tree: &Tree, session: Arc<Snapshot>, limit: LimitKind) {
    tracing::warn!(session = %session.id, %limit, "reached a limit");
    counter!(LIMITS, "limit" => limit.as_str()).increment(1);
    notify(tree, Notification::LimitHit { session, limit });
}

pub fn approval(tree: &Tree, session: Arc<Snapshot>, approval: &Approval) {
    match &approval.ruling {
        _ if !approval.is_shown => {}
        None => notify(tree, Notification::ApprovalRequested { session, approval: approval.request.clone() }),
        Some(_) => histogram!(APPROVAL_WAIT).record(seconds_since(approval.request.requested_at_ms)),
    }
}

/// Sets the metrics that are read off the present state and the ledger.
pub async fn refresh(tree: &Tree) -> Result<()> {
    let sessions: Vec<_> =
        tree.lives().map(|live| live.observe()).filter(|session| !session.status.has_ended()).collect();
    let figures = |figure: &dyn Fn(&Snapshot) -> Option<u64>| {
        sessions.iter().filter_map(|session| figure(session)).map(|figure| figure as f64).collect::<Vec<_>>()
    };
    let sum = |figure: &dyn Fn(&Snapshot) -> Option<u64>| figures(figure).iter().fold(0.0, |sum, figure| sum + figure);
    let most = |figure: &dyn Fn(&Snapshot) -> Option<u64>| figures(figure).into_iter().fold(0.0, f64::max);
    for status in [Status::Queued, Status::Starting, Status::Running, Status::Idle] {
        gauge!(WORKERS, "status" => status.as_str()).set(sum(&|session| (session.status == status).then_some(1)));
    }
    for awaited in Awaited::WORDS {
        let silence = most(&|session| {
            session.silent_ms.filter(|_| session.waiting_for.is_some_and(|what| what.as_str() == *awaited))
        });
        gauge!(SILENCE, "waiting_for" => *awaited).set(silence / 1e3);
    }
    let (limits, now) = (tree.limits(), clock::unix_ms());
    let waited =
        |session: &Snapshot| (session.status == Status::Queued).then(|| now.saturating_sub(session.started_at));
    let memory = |session: &Snapshot| Some(session.resources?.memory_bytes);
    gauge!(SLOTS).set(limits.max_sessions as f64);
    gauge!(QUEUE_DEPTH).set(figures(&waited).len() as f64);
    gauge!(QUEUE_AGE).set(most(&waited) / 1e3);
    gauge!(STALLED).set(sum(&|session| session.stalled.then_some(1)));
    gauge!(PENDING).set(sum(&|session| Some(session.pending_approvals.len() as u64)));
    gauge!(MEMORY).set(sum(&memory));
    gauge!(LARGEST).set(most(&memory));
    gauge!(PROCESSES).set(sum(&|session| Some(session.resources?.processes)));
    let shares = tree.spend.borrow().shares(&limits, None, now);
    for (kind, name) in
        [(LimitKind::HostDailyCost, "host"), (LimitKind::OwnerDailyCost, "owner"), (LimitKind::FleetDailyCost, "fleet")]
    {
        gauge!(BUDGET, "budget" => name)
            .set(shares.iter().filter(|(of, _)| *of == kind).map(|(_, used)| *used).fold(0.0, f64::max));
    }

    let health = ledger::health(tree).await;
    gauge!(LEDGER_BROKEN).set(u8::from(health.problem.is_some()));
    gauge!(SET_ASIDE).set(health.set_aside as f64);

    let (models, kept) =
        ledger::run(tree, |store| Ok((store.cost(&View::Everything, 0, Grouping::Model)?, store.worktrees()?))).await?;
    let kept: Vec<_> = kept.iter().filter_map(|worktree| worktree.kept_bytes).collect();
    gauge!(KEPT).set(kept.len() as f64);
    gauge!(KEPT_BYTES).set(kept.iter().sum::<u64>() as f64);
    let mut totals = BTreeMap::<String, (u64, Usage)>::new();
    // A model in use gets its series before its first call, so that the rise from zero is seen.
    let in_use =
        sessions.iter().filter_map(|session| Some((session.model.as_deref()?.to_owned(), 0, Usage::default())));
    for (model, calls, usage) in models.into_iter().map(|row| (row.key, row.calls, row.usage)).chain(in_use) {
        tree.labelled_models.send_modify(|known| _ = known.len() < MAX_MODELS && known.insert(model.clone()));
        let total = totals
            .entry(if tree.labelled_models.borrow().contains(&model) { model } else { "other/other".to_owned() })
            .or_default();
        total.0 += calls;
        total.1 += usage;
    }
    for (selector, (calls, usage)) in totals {
        let (provider, model) = selector.split_once('/').unwrap_or_default();
        let labels = [("provider", provider.to_owned()), ("model", model.to_owned())];
        for (name, value) in [
            (COST, usage.cost.nanos() / 1000),
            (TOKENS, usage.total_tokens),
            (UNPRICED, usage.unpriced_tokens),
            (CALLS, calls),
        ] {
            counter!(name, &labels).absolute(value);
        }
    }
    Ok(())
}
