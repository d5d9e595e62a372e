//! From asking for a session to the model's first text.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use lemon_omp_tests::{Step, Wire, World, script};
use serde_json::{Value, json};

use crate::{median, report};

const ROUNDS: usize = 9;

fn bare(world: &World, prompt: &str) -> f64 {
    let began = Instant::now();
    let mut omp = world.program("omp").args(["--mode", "rpc"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(omp.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains(r#""type":"ready""#)).unwrap();
    writeln!(omp.stdin.as_ref().unwrap(), "{}", json!({"type": "prompt", "message": prompt})).unwrap();
    lines.find(|line| line.contains("text_delta")).unwrap();
    let took = began.elapsed();
    drop(omp.stdin.take());
    (lines.count(), omp.wait().unwrap()).1.success().then_some(took.as_secs_f64() * 1e3).unwrap()
}

pub fn until_first_text(wire: &mut Wire, id: &Value, mut cursor: Value) {
    loop {
        let mut page =
            wire.call("omp.sessions.log", json!({"id": id, "after": cursor, "follow": true, "deltas": true}));
        if page["entries"].as_array().unwrap().iter().any(|logged| logged["entry"]["kind"] == "textDelta") {
            break;
        }
        cursor = page["cursor"].take();
    }
}

fn supervised(world: &World, prompt: &str) -> f64 {
    let (mut wire, began) = (world.wire(), Instant::now());
    let id = wire.call("omp.sessions.start", json!({"cwd": world.repo, "prompt": prompt}))["session"]["id"].take();
    until_first_text(&mut wire, &id, json!(0));
    let took = began.elapsed();
    wire.call("omp.sessions.close", json!({"id": id}));
    took.as_secs_f64() * 1e3
}

pub fn run() {
    let (prompt, plain, spare) =
        (script([Step::say("Hello.")]), World::default(), World::default().with("LEMON_OMP_SPARES", "1"));
    let round = || {
        let times = [bare(&plain, &prompt), supervised(&plain, &prompt), supervised(&spare, &prompt)];
        // The next spare boots, and must not slow what is timed next.
        std::thread::sleep(Duration::from_secs(4));
        times
    };
    let rounds: Vec<_> = (0..=ROUNDS).map(|_| round()).skip(1).collect();
    let [bare, ours, spare] = [0, 1, 2].map(|who| median(rounds.iter().map(|round| round[who])));
    let beside = format!("bare omp {bare:.0} ms");
    report(
        "from start to first text",
        format!("{ours:.0} ms, {:.2}x", ours / bare),
        beside.clone(),
        "at most 1.15x",
        ours <= bare * 1.15,
    );
    report(
        "the same, with a spare",
        format!("{spare:.0} ms, {:.1}x faster", bare / spare),
        beside,
        "5x faster",
        spare * 5.0 <= bare,
    );
}
