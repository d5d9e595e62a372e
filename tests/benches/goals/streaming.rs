//! What it costs to follow real omp through a long streamed answer.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use lemon_omp_tests::{OMP_VERSION, Step, World, omp_folder, processes, project, script};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use serde_json::json;

use crate::{median, report};

/// These come to 44 KB.
const WORDS: usize = 7500;
const ROUNDS: usize = 5;
const PROMPT: &str = "Do the workload.";

/// All its threads, and none of its children.
pub fn cpu_ms(pid: i32) -> f64 {
    Duration::from(clock_gettime(ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).unwrap()).unwrap()).as_secs_f64() * 1e3
}

fn peak_mib(pid: i32) -> f64 {
    processes::status(pid, "VmHWM").unwrap().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

/// The medians of CPU and of peak memory, ours and then the peer's.
fn compare(rounds: usize, steps: &[Step]) -> [f64; 4] {
    let rounds: Vec<_> = (0..rounds).map(|_| [daemon(steps), rpc_client(steps)]).collect();
    [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(who, what)| median(rounds.iter().map(|round| round[who][what])))
}

pub fn run() {
    let [cpu, peer_cpu, peak, peer_peak] = compare(ROUNDS, &[Step::stream(WORDS)]);
    let beside = format!("`RpcClient` {peer_cpu:.0} ms, {:.1}x as much", peer_cpu / cpu);
    report("daemon's CPU to follow a 44 KB answer", format!("{cpu:.0} ms"), beside, "a quarter", cpu <= peer_cpu / 4.0);
    let beside = format!("`RpcClient` {peer_peak:.0} MiB");
    report("daemon's peak memory meanwhile", format!("{peak:.1} MiB"), beside, "a tenth", peak <= peer_peak / 10.0);
}

pub fn workloads() {
    // omp stops a model whose thinking repeats itself.
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..44_000).map(|at| if at % 6 == 5 { ' ' } else { random.lowercase() }).collect();
    let done = || Step::say("Done.");
    let in_fragments = |step| Step { fragment_bytes: Some(6), ..step };
    let helper = |number| json!({"name": format!("Helper{number}"), "agent": "task", "task": script([Step::bash("true"), Step::hand_back("Done.")])});
    let helpers = Step::tool("task", json!({"context": "A test.", "tasks": (0..16).map(helper).collect::<Vec<_>>()}));
    let workloads = [
        ("44 KB of thinking", vec![in_fragments(Step { thinking: Some(text.clone()), ..done() })]),
        ("44 KB of tool arguments", vec![in_fragments(Step::write("large.txt", &text)), done()]),
        ("200 MB of tool output", vec![Step::bash("seq 24000000"), done()]),
        ("16 subagents", vec![helpers, done()]),
        (
            "a history of 200 tool calls",
            (0..200).map(|number| Step::bash(&format!("seq {number} 400"))).chain([done()]).collect(),
        ),
    ];
    for (name, steps) in workloads {
        let [cpu, peer_cpu, peak, peer_peak] = compare(1, &steps);
        let (result, beside) =
            (format!("{cpu:.0} ms, {peak:.1} MiB"), format!("`RpcClient` {peer_cpu:.0} ms, {peer_peak:.0} MiB"));
        report(
            &format!("CPU and peak memory for {name}"),
            result,
            beside,
            "a quarter of the CPU",
            cpu <= peer_cpu / 4.0,
        );
    }
}

/// A whole `run`, so the session's start and end are counted against us; the peer's are not.
fn daemon(steps: &[Step]) -> [f64; 2] {
    let world = World::default();
    let (daemon, prompt) = (world.daemon().pid, world.model.assign(PROMPT, steps.to_vec()));
    let before = cpu_ms(daemon);
    world.cli(&["run", prompt]).ok();
    assert!(world.model.calls().len() >= steps.len());
    [cpu_ms(daemon) - before, peak_mib(daemon)]
}

fn rpc_client(steps: &[Step]) -> [f64; 2] {
    let (world, bin) = (World::default(), omp_folder(OMP_VERSION));
    let (mut command, prompt) = (world.program(bin.join("bun")), world.model.assign(PROMPT, steps.to_vec()));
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
    assert!(lines.next().unwrap().parse::<usize>().unwrap() > 0 && world.model.calls().len() >= steps.len());
    peer.wait().unwrap();
    sample
}
