//! The session's rules, with no process: frames go in as omp's JSON, and the clock jumps.

mod approvals;
mod budgets;
mod clients;
mod commands;
mod directives;
mod endings;
mod fallbacks;
mod messages;
mod orderings;
mod parking;
mod questions;
mod recorded;
mod rig;
mod scripts;
#[path = "../seed/mod.rs"]
mod seed;
mod silences;
mod stops;
mod subagents;
mod tools;
mod truth;
mod turns;
