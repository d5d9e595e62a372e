//! What the sandbox costs, beside Codex's and srt's.

use std::process::Command;
use std::time::Instant;

use lemon_omp_protocol::api::SandboxLevel;
use lemon_omp_tests::{Step, Wire, World, installed, script};
use serde_json::{Value, json};

use crate::memory::growth;
use crate::starting::until_first_text;
use crate::{median, milliseconds, report};

const ROUNDS: usize = 31;
const BUILD_ROUNDS: usize = 9;
const SOURCE_FILES: usize = 200;

/// With the sandbox off, and full.
fn worlds(prepare: impl Fn(World) -> World) -> [World; 2] {
    [SandboxLevel::Off, SandboxLevel::Full].map(|level| prepare(World::default().with_sandbox(level)))
}

/// The two take turns, so that a slow spell of the machine falls on both.
fn medians(rounds: usize, mut measure: impl FnMut(usize) -> f64) -> [f64; 2] {
    let rounds: Vec<_> = (0..=rounds).map(|_| [measure(0), measure(1)]).skip(1).collect();
    [0, 1].map(|side| median(rounds.iter().map(|round| round[side])))
}

fn start_stand_in(world: &World, wire: &mut Wire) -> Value {
    let params = json!({"cwd": world.repo, "prompt": "hold", "model": "stand/in"});
    wire.call("omp.sessions.start", params)["session"]["id"].take()
}

/// What each adds to running `/bin/true`.
fn peers() -> String {
    let world = World::default();
    let programs = installed("tests/clients/install", "sandboxes").join(".bin");
    let time = |mut command: Command| median((0..9).map(|_| milliseconds(&mut command)));
    let confined = |name: &str, arguments: &[&str]| {
        let mut command = world.program(programs.join(name));
        command.args(arguments).arg("/bin/true");
        time(command)
    };
    let bare = time(world.program("/bin/true"));
    format!("Codex {:.0} ms, srt {:.0} ms", confined("codex", &["sandbox", "--"]) - bare, confined("srt", &[]) - bare)
}

pub fn confining() {
    let worlds = worlds(|world| world.with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "100"));
    let mut wires = worlds.each_ref().map(World::wire);
    let [off, full] = medians(ROUNDS, |side| {
        let began = Instant::now();
        let id = start_stand_in(&worlds[side], &mut wires[side]);
        let took = began.elapsed();
        wires[side].call("omp.sessions.close", json!({"id": id}));
        took.as_secs_f64() * 1e3
    });
    report(
        "what confining adds to a start",
        format!("{:.1} ms", full - off),
        peers(),
        "under 15 ms",
        full - off < 15.0,
    );

    let [off, full] = [0, 1].map(|side| growth(&worlds[side], |_| _ = start_stand_in(&worlds[side], &mut wires[side])));
    let beside = format!("{off:.2} MiB with the sandbox off");
    report("what it adds to a worker's PSS", format!("{:.2} MiB", full - off), beside, "under 1 MiB", full - off < 1.0);
}

/// Many short processes and small files, where a sandbox costs the most.
pub fn build() {
    let worlds = worlds(|world| {
        for number in 0..SOURCE_FILES {
            world.write(
                format!("{number}.c"),
                format!("#include <stdio.h>\nvoid f{number}(void) {{ puts(\"{number}\"); }}\n"),
            );
        }
        world.write("Makefile", "all.so: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -shared -o $@ $^\n");
        world
    });
    let timed = "rm -f *.o *.so; began=$(date +%s%N); make -s CFLAGS=-fPIC && echo $(($(date +%s%N) - began)) > took";
    let [off, full] = medians(BUILD_ROUNDS, |side| {
        worlds[side].run(&[], [Step::bash(timed), Step::say("Built.")]);
        worlds[side].sh("cat took; rm took").parse::<f64>().unwrap() / 1e6
    });
    let beside = format!("{off:.0} ms with the sandbox off");
    report("a build inside", format!("{full:.0} ms, {:.2}x", full / off), beside, "at most 1.05x", full <= off * 1.05);
}

pub fn gateway() {
    let worlds = worlds(|world| world);
    let prompt = script([Step::say("Hello.")]);
    let ids = worlds.each_ref().map(|world| json!(world.wait(&world.start(&[], [Step::say("Hello.")])).id));
    let mut wires = worlds.each_ref().map(World::wire);
    let [off, full] = medians(ROUNDS, |side| {
        let wire = &mut wires[side];
        let cursor = wire.call("omp.sessions.log", json!({"id": ids[side], "deltas": true}))["cursor"].take();
        let began = Instant::now();
        wire.call("omp.sessions.send", json!({"id": ids[side], "message": prompt}));
        until_first_text(wire, &ids[side], cursor);
        let took = began.elapsed();
        worlds[side].wait(ids[side].as_str().unwrap());
        took.as_secs_f64() * 1e3
    });
    let beside = format!("from a message to its first text: {off:.1} ms without it");
    report(
        "what the gateway adds to the first token",
        format!("{:.1} ms", full - off),
        beside,
        "under 5 ms",
        full - off < 5.0,
    );
}
