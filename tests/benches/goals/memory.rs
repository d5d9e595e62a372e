//! What it costs to be there: idle, and for each further worker. And a command, beside acpx's.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use lemon_omp_tests::processes::{self, Process};
use lemon_omp_tests::{Ran, Step, World, eventually, installed};

use crate::{median, milliseconds, report};

const WORKERS: usize = 8;

fn mib(pid: i32, key: &str) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap();
    rollup.split(key).nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

/// After half a minute with nothing to do: its memory, the part that is no file's, and its recent wake-ups.
fn rest(pid: i32) -> (f64, f64, u64) {
    let switches = || {
        std::thread::sleep(Duration::from_secs(15));
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|task| task.unwrap().file_name());
        let count = |thread: i32| processes::status(thread, "voluntary_ctxt_switches").unwrap().parse::<u64>().unwrap();
        threads.map(|thread| count(thread.to_str().unwrap().parse().unwrap())).sum::<u64>()
    };
    let (before, after) = (switches(), switches());
    (mib(pid, "Rss:"), mib(pid, "Anonymous:"), after.saturating_sub(before))
}

pub fn idle() {
    let (world, port) = (World::default(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    let binary = format!(
        "@sandbox-agent/cli-linux-{}/bin/sandbox-agent",
        if cfg!(target_arch = "x86_64") { "x64" } else { "arm64" }
    );
    let mut peer = world.program(installed("tests/clients/install", "node").join(binary));
    let mut peer = peer.args(["server", "--no-telemetry", "--no-token", "--port", &port.to_string()]).spawn().unwrap();
    eventually("sandbox-agent listens", || TcpStream::connect(("127.0.0.1", port)).ok());
    let [(ours, own, wakes), (theirs, their_own, _)] = std::thread::scope(|threads| {
        [world.daemon().pid, peer.id() as i32]
            .map(|pid| threads.spawn(move || rest(pid)))
            .map(|thread| thread.join().unwrap())
    });
    peer.kill().and_then(|()| peer.wait()).unwrap();
    let result = format!("{ours:.1} MiB, {own:.1} anonymous; {wakes} wake-ups in 15 s");
    report(
        "an idle daemon's RSS",
        result,
        format!("sandbox-agent {theirs:.1} MiB, {their_own:.1} anonymous"),
        "half, and none",
        ours <= theirs / 2.0 && wakes == 0,
    );
}

/// Of every process but omp's own.
fn overhead(world: &World) -> f64 {
    let all = world.inhabitants();
    let omps =
        all.iter().filter(|process| process.command.contains("--mode rpc") || process.command.ends_with("omp acp"));
    let theirs: Vec<_> = omps
        .flat_map(|omp| omp.descendants().into_iter().chain([omp.clone()]))
        .map(|process: Process| process.pid)
        .collect();
    all.iter().filter(|process| !theirs.contains(&process.pid)).map(|process| mib(process.pid, "Pss:")).sum()
}

pub fn growth(world: &World, mut add_worker: impl FnMut(usize)) -> f64 {
    add_worker(0);
    let before = overhead(world);
    (1..=WORKERS).for_each(add_worker);
    (overhead(world) - before) / WORKERS as f64
}

pub fn workers() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "100");
    let ours = growth(&world, |_| _ = world.wait(&world.start(&[], [Step::say("Done.")])));
    let command = median((0..200).map(|_| milliseconds(&mut world.command(&["status"]))));
    drop(world);

    let world = World::default();
    let acpx = |arguments: &[&str]| {
        let mut command = world.program("node");
        command
            .arg(installed("tests/clients/install", "node").join("acpx/dist/cli.js"))
            .args(["--agent", "omp acp"])
            .args(arguments);
        command
    };
    let run = |arguments: &[&str]| _ = Ran::from(acpx(arguments).output().unwrap()).ok();
    let theirs = growth(&world, |number| {
        run(&["sessions", "new", "--name", &number.to_string()]);
        run(&["prompt", "--session", &number.to_string(), "Hello"]);
    });
    let their_command = median((0..9).map(|_| milliseconds(&mut acpx(&["status", "--session", "0"]))));
    (0..=WORKERS).for_each(|number| run(&["sessions", "close", &number.to_string()]));
    report(
        "each further worker's PSS, keeper included",
        format!("{ours:.2} MiB"),
        format!("acpx {theirs:.0} MiB"),
        "1 MiB",
        ours <= 1.0,
    );
    report(
        "the command `status`",
        format!("{command:.1} ms"),
        format!("acpx {their_command:.0} ms"),
        "under 5 ms",
        command < 5.0,
    );
}
