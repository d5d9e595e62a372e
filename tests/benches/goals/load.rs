//! 500 stand-ins that stream at once, while 100 subscribers listen and one client asks.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use lemon_omp_tests::{World, built};
use serde_json::{Value, json};

use crate::operations::socket;
use crate::report;

const WORKERS: usize = 500;
const SUBSCRIBERS: usize = 100;

pub fn run() {
    let world = World::default()
        .with("LEMON_OMP_BIN", built("examples/stand-in"))
        .with("LEMON_OMP_MAX_SESSIONS", WORKERS.to_string())
        .with("LEMON_OMP_MIN_FREE_MEMORY", "0");
    let (mut call, mut asker) = (socket(&world), socket(&world));
    let mut start = |_| {
        let started = call("omp.sessions.start", json!({"cwd": world.repo, "prompt": "Hello"}));
        serde_json::from_str::<Value>(&started).unwrap()["session"]["id"].take()
    };
    let ids: Vec<_> = (0..WORKERS).map(&mut start).collect();
    call("omp.sessions.wait", json!({"ids": ids}));
    let subscribers: Vec<_> = (0..SUBSCRIBERS).map(|_| world.wire()).collect();
    let mut delays = std::thread::scope(|threads| {
        for mut wire in subscribers {
            threads.spawn(move || {
                let mut settled = HashSet::new();
                while settled.len() < WORKERS {
                    // Not parsed: the subscribers share the two cores.
                    let frame = wire.read_text().unwrap();
                    let event = frame
                        .split_once(r#""reason":"settled","session":{"id":"#)
                        .filter(|_| frame.contains(r#""turns":2"#));
                    settled.extend(event.map(|(_, rest)| rest[..18].to_owned()));
                }
            });
        }
        let driver = threads.spawn(|| {
            let mut call = socket(&world);
            ids.iter().for_each(|id| _ = call("omp.sessions.send", json!({"id": id, "message": "stream 400"})));
            call("omp.sessions.wait", json!({"ids": ids}));
        });
        let mut delays = Vec::new();
        for id in ids.iter().cycle().take_while(|_| !driver.is_finished()) {
            let began = Instant::now();
            asker("omp.sessions.get", json!({"id": id}));
            delays.push(began.elapsed().as_secs_f64() * 1e3);
            std::thread::sleep(Duration::from_millis(2));
        }
        delays
    });
    delays.sort_by(f64::total_cmp);
    let (median, p99) = (delays[delays.len() / 2], delays[delays.len() * 99 / 100]);
    let beside = format!("median {median:.2} ms; each subscriber heard every end");
    report(
        "`get` p99 with 500 streaming and 100 subscribers",
        format!("{p99:.1} ms"),
        beside,
        "under 10 ms",
        p99 < 10.0,
    );
}
