//! The names of the metrics, which go through the `metrics` crate.
//!
//! No recorder is installed here. No label holds a session id, a path or a prompt.

use metrics::{describe_counter, describe_gauge, describe_histogram, histogram};

use super::clock;
use crate::api::Millis;

macro_rules! declare {
    ($($describe:ident $constant:ident = $name:literal, $help:literal;)*) => {
        $(pub const $constant: &str = concat!("lemon_omp_", $name);)*

        pub fn describe() {
            $($describe!($constant, $help);)*
        }
    };
}

declare! {
    describe_gauge WORKERS = "workers", "Sessions that are queued or open, by status.";
    describe_gauge TASKS = "tasks", "Tasks, by state.";
    describe_gauge SLOTS = "slots", "How many sessions may be open.";
    describe_gauge QUEUE_DEPTH = "queue_depth", "Tasks in the queue.";
    describe_gauge QUEUE_AGE = "queue_age_seconds", "How long the oldest task has been in the queue.";
    describe_gauge QUEUE_HELD = "queue_held", "Holds on the queue, by cause.";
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
    describe_counter CHECKS = "checks_total", "Runs of a task's check, by result.";
    describe_counter LANDINGS = "landings_total", "Tasks that have left the merge queue, by outcome.";
    describe_counter LIMITS = "limits_hit_total", "Sessions that reached a limit.";
    describe_counter RESTARTS = "actor_restarts_total", "Crashes inside the supervisor.";
    describe_counter ESCALATIONS = "kill_escalations_total", "Endings that needed this signal.";
    describe_counter LEDGER_FAILURES = "ledger_failures_total", "Queries of the ledger that failed.";
    describe_counter NOTIFY_FAILURES = "notify_failures_total", "Notifications that failed or were dropped.";
    describe_histogram START_TIME = "start_seconds", "From a slot to omp having the prompt.";
    describe_histogram TURN_TIME = "turn_seconds", "From a prompt to the end of its turn.";
    describe_histogram APPROVAL_WAIT = "approval_wait_seconds", "From a request for approval to its end.";
}

pub fn record_time_since(name: &'static str, then: Millis) {
    let elapsed_ms = clock::unix_ms().saturating_sub(then);
    histogram!(name).record(elapsed_ms as f64 / 1e3);
}
