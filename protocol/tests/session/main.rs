//! The session's rules, with no process: frames go in as omp's JSON, and the clock jumps.

mod approvals;
mod commands;
mod orderings;
mod recorded;
mod rig;
mod silences;
mod stops;
mod truth;
mod turns;
