//! What routing adds, how the queue scales, and what the fleet asks of NATS.

use std::time::{Duration, Instant};

use lemon_omp_tests::{Nats, World, assemble};
use serde_json::{Value, json};

use crate::operations::socket;
use crate::{median, report};

const SLOTS: usize = 4;
const TASKS_PER_SLOT: usize = 10;

fn hosts(nats: &Nats, count: usize) -> Vec<World> {
    let hosts: Vec<_> = (0..count)
        .map(|number| nats.stand_in_host(&format!("h{number}")).with("LEMON_OMP_FLEET_BEAT_MS", "2000"))
        .collect();
    assemble(&hosts);
    hosts
}

pub fn routing() {
    let nats = Nats::start(1, "");
    let hosts = hosts(&nats, 2);
    let id = hosts[0].cli(&["start", "hold"]).ok().stdout.trim().to_owned();
    let [here, there] = [0, 1].map(|door| {
        let mut call = socket(&hosts[door]);
        median((0..2000).map(|_| {
            let began = Instant::now();
            call("omp.sessions.rename", json!({"id": id, "title": "A title"}));
            began.elapsed().as_secs_f64() * 1e3
        }))
    });
    let beside = format!("{here:.2} ms at its own host");
    report(
        "what routing adds to `rename`",
        format!("{:.2} ms", there - here),
        beside,
        "under 2 ms",
        there - here < 2.0,
    );
}

/// Messages into and out of the server, and bytes out of it.
fn traffic(nats: &Nats) -> [f64; 3] {
    let report = nats.report(0, "/varz");
    ["in_msgs", "out_msgs", "out_bytes"].map(|key| report[key].as_f64().unwrap())
}

/// Tasks a second; and the traffic of an idle second, and of one task.
fn measure(count: usize) -> (f64, [[f64; 3]; 2]) {
    let nats = Nats::start(1, "");
    let (hosts, tasks) = (hosts(&nats, count), count * SLOTS * TASKS_PER_SLOT);
    let (mut call, before) = (socket(&hosts[0]), traffic(&nats));
    std::thread::sleep(Duration::from_secs(10));
    let (rested, began) = (traffic(&nats), Instant::now());
    let batch = json!({"tasks": vec![json!({"workspace": "app", "prompt": "stream 20"}); tasks], "queue": true});
    let queued: Value = serde_json::from_str(&call("omp.sessions.startMany", batch)).unwrap();
    let ids: Vec<_> = queued["results"].as_array().unwrap().iter().map(|result| &result["session"]["id"]).collect();
    let waited = call("omp.sessions.wait", json!({"ids": ids}));
    let (seconds, after) = (began.elapsed().as_secs_f64(), traffic(&nats));
    assert_eq!(waited.matches(r#""lastTurn":"completed""#).count(), tasks);
    let idle = [0, 1, 2].map(|what| (rested[what] - before[what]) / 10.0);
    (
        tasks as f64 / seconds,
        [idle, [0, 1, 2].map(|what| (after[what] - rested[what] - idle[what] * seconds) / tasks as f64)],
    )
}

pub fn scaling() {
    let ((one, few), (ten, many)) = (measure(1), measure(10));
    let (share, beside) = (ten / one / 10.0, format!("1 host {one:.1}"));
    report(
        "tasks of a second each, per second, on 10 hosts",
        format!("{ten:.1}, {share:.2}x in line"),
        beside,
        "0.9x",
        share >= 0.9,
    );
    for (at, what) in ["an idle second", "one task"].into_iter().enumerate() {
        let tell =
            |[sent, delivered, bytes]: [f64; 3]| format!("{sent:.1} in, {delivered:.1} out, {:.1} KB", bytes / 1e3);
        report(
            &format!("NATS messages for {what}, on 10 hosts"),
            tell(many[at]),
            format!("1 host {}", tell(few[at])),
            "none",
            true,
        );
    }
}
