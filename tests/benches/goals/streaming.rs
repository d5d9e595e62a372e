//! What it costs to follow real omp through a long streamed answer.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use lemon_omp_tests::{Step, World, omp_folder, processes, project, script};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;

use crate::{median, report};

/// These come to 44 KB.
const WORDS: usize = 7500;
const ROUNDS: usize = 5;

/// All its threads, and none of its children.
fn cpu_ms(pid: i32) -> f64 {
    Duration::from(clock_gettime(ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).unwrap()).unwrap()).as_secs_f64() * 1e3
}

fn peak_mib(pid: i32) -> f64 {
    processes::status(pid, "VmHWM").unwrap().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

pub fn run() {
    let prompt = script([Step::stream(WORDS)]);
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [daemon(&prompt), rpc_client(&prompt)]).collect();
    let [cpu, peer_cpu, peak, peer_peak] =
        [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(who, what)| median(rounds.iter().map(|round| round[who][what])));
    let beside = format!("`RpcClient` {peer_cpu:.0} ms, {:.1}x as much", peer_cpu / cpu);
    report("daemon's CPU to follow a 44 KB answer", format!("{cpu:.0} ms"), beside, "a quarter", cpu <= peer_cpu / 4.0);
    report(
        "daemon's peak memory meanwhile",
        format!("{peak:.1} MiB"),
        format!("`RpcClient` {peer_peak:.0} MiB"),
        "under 16 MiB",
        peak < 16.0,
    );
}

/// A whole `run`, so the session's start and end are counted against us; the peer's are not.
fn daemon(prompt: &str) -> [f64; 2] {
    let world = World::default();
    let daemon = world.daemon().pid;
    let before = cpu_ms(daemon);
    assert_eq!(world.cli(&["run", prompt]).ok().stdout.split_whitespace().count(), WORDS);
    [cpu_ms(daemon) - before, peak_mib(daemon)]
}

fn rpc_client(prompt: &str) -> [f64; 2] {
    let (world, bin) = (World::default(), omp_folder("18.2.3"));
    let mut command = world.program(bin.join("bun"));
    command.arg("--no-install").arg(project().join("tests/benches/goals/rpc-client.ts"));
    command.arg(bin.join("../@oh-my-pi/pi-coding-agent/src/modes/rpc/rpc-client.ts")).arg(bin.join("omp")).arg(prompt);
    let mut peer = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
    let (pid, mut stdin) = (peer.id() as i32, peer.stdin.take().unwrap());
    let mut lines = BufReader::new(peer.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let before = cpu_ms(pid);
    writeln!(stdin).unwrap();
    assert_eq!(lines.next().unwrap(), "done");
    let sample = [cpu_ms(pid) - before, peak_mib(pid)];
    writeln!(stdin).unwrap();
    assert!(lines.next().unwrap().parse::<usize>().unwrap() > 43_000);
    peer.wait().unwrap();
    sample
}
