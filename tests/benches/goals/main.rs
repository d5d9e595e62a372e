//! Measures the speed goals, with each peer in the same run. Names on the command line choose among them.

mod commands;
mod fleet;
mod front_ends;
mod load;
mod memory;
mod network;
mod operations;
mod sandbox;
mod screens;
mod scripts;
mod stage;
mod starting;
mod streaming;
mod tasks;
mod worktrees;

use std::process::Command;
use std::time::{Duration, Instant};

use lemon_omp_tests::{Ran, project};

const BENCHMARKS: &[(&str, fn())] = &[
    ("stream", streaming::run),
    ("workloads", streaming::workloads),
    ("idle", memory::idle),
    ("workers", memory::workers),
    ("start", starting::run),
    ("confine", sandbox::confining),
    ("build", sandbox::build),
    ("gateway", sandbox::gateway),
    ("load", load::run),
    ("list", commands::list),
    ("discover", commands::discover),
    ("cost", commands::cost),
    ("isolate", worktrees::run),
    ("land", tasks::land),
    ("review", tasks::review),
    ("latency", network::latency),
    ("get", network::throughput),
    ("screens", screens::run),
    ("hook", scripts::hook),
    ("chunks", scripts::chunks),
    ("routing", fleet::routing),
    ("scaling", fleet::scaling),
    ("operations", operations::run),
    ("front-ends", front_ends::run),
];

fn main() {
    // As users build it: without the libraries' test features that this package turns on. `cargo test --bench goals` uses the debug build.
    for what in [&["-p", "lemon-omp"][..], &["-p", "lemon-omp-tests", "--example", "stand-in"]] {
        let mut build = Command::new(env!("CARGO"));
        // Build scripts watch these, and would run again.
        let is_this_packages = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        std::env::vars().map(|(name, _)| name).filter(is_this_packages).for_each(|name| _ = build.env_remove(name));
        assert!(
            cfg!(debug_assertions)
                || build.args(["build", "--release"]).args(what).current_dir(project()).status().unwrap().success()
        );
    }
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| measure | result | beside it | goal | met |\n|---|---|---|---|---|");
    for (_, run) in BENCHMARKS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name)) {
        run();
    }
}

fn report(measure: &str, result: String, beside: String, goal: &str, met: bool) {
    println!("| {measure} | {result} | {beside} | {goal} | {} |", if met { "yes" } else { "NO" });
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The whole process, from spawn to exit.
fn milliseconds(command: &mut Command) -> f64 {
    let began = Instant::now();
    let output = command.output().unwrap();
    let took = began.elapsed();
    Ran::from(output).ok();
    took.as_secs_f64() * 1e3
}

/// The median in milliseconds of 25 runs, or of as many as begin within half a second.
fn sample(mut once: impl FnMut() -> Duration) -> f64 {
    let began = Instant::now();
    median((0..25).take_while(|_| began.elapsed() < Duration::from_millis(500)).map(|_| once().as_secs_f64() * 1e3))
}

/// To about two digits.
fn figure(milliseconds: f64) -> String {
    format!("{milliseconds:.*}", usize::from(milliseconds < 10.0) + usize::from(milliseconds < 1.0))
}
