//! The real binary, real omp and real git. Each test has a [`World`](lemon_omp_tests::World) of its own.

mod acp;
mod approvals;
mod attaching;
mod bridge;
mod budgets;
mod cancelling;
mod catalog;
mod chat_tool;
mod command_line;
mod containment;
mod control_plane;
mod cost;
mod crashes;
mod daemon;
mod embedding;
mod fleet;
mod fleet_faults;
mod fleet_tasks;
mod floods;
mod floors;
mod gateway;
mod history;
mod holds;
mod hooks;
mod keeping_work;
mod landing;
mod ledger;
mod merge_queue;
mod merging;
mod monitoring;
mod moving;
mod network;
mod night;
mod orderings;
mod outside_clients;
mod owners;
mod panel;
mod panel_tasks;
mod parallel;
mod power_cuts;
mod primitives;
mod project_settings;
mod publishing;
mod questions;
mod queue;
mod real_projects;
mod recipes;
mod restarting;
mod sandbox;
mod sandbox_git;
mod sandbox_history;
mod sandbox_network;
mod sandbox_owners;
mod sandbox_work;
mod scripts;
mod service;
mod settings;
mod spares;
mod starting;
mod task_commands;
mod task_kills;
mod tasks;
mod telegram;
mod truthfulness;
mod turns;
mod upgrading;
mod watching;
mod web;
mod web_logins;
mod web_review;
mod worktree_likeness;

mod prelude {
    pub use lemon_omp_protocol::api::{
        Dollars, ExitReason, SandboxLevel, Snapshot, Status, Task, TaskState, TurnOutcome,
    };
    pub use lemon_omp_tests::processes::Process;
    pub use lemon_omp_tests::*;
    pub use nix::sys::signal::Signal;
    pub use serde_json::{Value, json};

    #[track_caller]
    pub fn assert_paid_for(session: &Snapshot, calls: u64) {
        let expected = (TOKENS_PER_CALL * calls, Dollars::from(DOLLARS_PER_CALL * calls as f64));
        assert_eq!((session.usage.total_tokens, session.usage.cost), expected);
    }

    /// The `OMP_*` code of a `--json` command that exits with `status`.
    #[track_caller]
    pub fn code(ran: Ran, status: i32) -> String {
        ran.exits(status).error()["details"]["code"].as_str().unwrap_or_default().to_owned()
    }

    /// The keeper's outer half, its inner half, and omp, of the world's one open session.
    pub fn worker(world: &World) -> [Process; 3] {
        let omp = world.daemon().descendants().into_iter().find(Process::is_worker).unwrap();
        let inner = Process::find(omp.parent).unwrap();
        let outer = Process::find(inner.parent).unwrap();
        [outer, inner, omp]
    }

    pub fn signal(child: &std::process::Child, signal: Signal) {
        Process::find(child.id() as i32).unwrap().signal(signal);
    }

    pub fn kill_daemon(world: &World) {
        let daemon = world.daemon();
        daemon.signal(Signal::SIGKILL);
        eventually("the daemon is gone", || (!daemon.is_alive()).then_some(()));
    }
}
