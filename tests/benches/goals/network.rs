//! The WebSocket, with client and daemon on the same machine.

use std::time::{Duration, Instant};

use lemon_omp_tests::{Step, Wire, World, built};
use nix::time::{ClockId, clock_gettime};
use serde_json::json;

use crate::report;

fn connect(world: &mut World) -> Wire {
    let address = world.listen();
    Wire::open_websocket(&address).connect(json!({"auth": {"token": world.token("bench", &[])}}))
}

/// Real omp does not say when it wrote a frame.
pub fn latency() {
    let mut world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let mut wire = connect(&mut world);
    wire.request("omp.sessions.start", json!({"cwd": world.repo, "prompt": "ticks 3000"}));
    let mut delays = Vec::new();
    loop {
        let (text, now) = (wire.read_text().unwrap(), Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).unwrap()));
        let frame: serde_json::Value = serde_json::from_str(&text).unwrap();
        match frame["payload"]["session"]["activeTools"][0]["intent"].as_str() {
            Some(written) => delays.push((now.as_nanos() - written.parse::<u128>().unwrap()) as f64 / 1e6),
            None if frame["payload"]["reason"] == "settled" => break,
            None => {}
        }
    }
    delays.sort_by(f64::total_cmp);
    let (median, p99) = (delays[delays.len() / 2], delays[delays.len() * 99 / 100]);
    report(
        "from omp's frame to a WebSocket subscriber, p99",
        format!("{p99:.2} ms"),
        format!("median {median:.2} ms"),
        "under 2 ms",
        p99 < 2.0,
    );
}

pub fn throughput() {
    const REQUESTS: usize = 100_000;
    const IN_FLIGHT: usize = 32;
    let mut world = World::default();
    let mut wire = connect(&mut world);
    let id = world.start(&[], [Step::bash("true"), Step::stream(100)]);
    world.wait(&id);
    let request = json!({"type": "req", "id": "1", "method": "omp.sessions.get", "params": {"id": id}}).to_string();
    let mut rate = |in_flight: usize| {
        let began = Instant::now();
        (0..in_flight).for_each(|_| wire.write_line(&request));
        for left in (0..REQUESTS).rev() {
            while !wire.read_text().unwrap().starts_with(r#"{"type":"res","id":"1","ok":true"#) {}
            if left >= in_flight {
                wire.write_line(&request);
            }
        }
        REQUESTS as f64 / began.elapsed().as_secs_f64()
    };
    let (many, one) = (rate(IN_FLIGHT), rate(1));
    report(
        "`omp.sessions.get` a second, 32 in flight",
        format!("{many:.0}"),
        format!("{one:.0} one at a time"),
        "20,000",
        many >= 20_000.0,
    );
}
