//! Commands as whole processes, against a running daemon.

use std::io::Write;

use lemon_omp_tests::{Step, World};
use serde_json::json;

use crate::{median, milliseconds, report};

const FILES: usize = 10_000;

pub fn list() {
    let world = World::default();
    for _ in 0..4 {
        world.wait(&world.start(&[], [Step::bash("true"), Step::stream(400)]));
    }
    let list = median((0..200).map(|_| milliseconds(&mut world.command(&["list"]))));
    let floor = median((0..200).map(|_| milliseconds(&mut world.program("/bin/true"))));
    report(
        "`list`, with 4 open sessions",
        format!("{list:.1} ms"),
        format!("`/bin/true` {floor:.1} ms"),
        "under 5 ms",
        list < 5.0,
    );
}

pub fn discover() {
    let world = World::default();
    let recorded =
        std::fs::read_to_string(lemon_omp_tests::project().join("protocol/tests/recordings/history/clean-exit.jsonl"))
            .unwrap();
    let [title, _, body] = recorded.splitn(3, '\n').collect::<Vec<_>>()[..] else { panic!("not a session file") };
    let path = |number: usize| world.state.join(format!("sessions/2027_{number:08}.jsonl"));
    for number in 0..FILES {
        let cwd = if number % 2 == 0 { world.repo.clone() } else { format!("/elsewhere/{}", number % 100).into() };
        let header = json!({"type": "session", "version": 3, "id": format!("{number:08}"), "timestamp": "2027-01-01T00:00:00Z", "cwd": cwd});
        world.write(path(number), format!("{title}\n{header}\n{body}"));
    }
    let time = || {
        assert_eq!(world.json(&["discover"]).ok().json()["sessions"][19]["lastStatus"], "completed");
        median((0..15).map(|_| milliseconds(&mut world.command(&["discover"]))))
    };
    let small = time();
    // A hole takes no disk, and would take time to read.
    for number in 0..FILES {
        let mut file = std::fs::File::options().append(true).open(path(number)).unwrap();
        file.set_len(100 << 20).unwrap();
        write!(file, "\n{}", body.repeat(if number + 100 >= FILES { 20 } else { 1 })).unwrap();
    }
    let large = time();
    let beside = format!("{large:.0} ms with each file 100 MiB");
    report(
        "`discover` among 10,000 files of 7 KB",
        format!("{small:.0} ms"),
        beside,
        "under 100 ms",
        small.max(large) < 100.0,
    );
}

/// A million calls: 20,000 sessions of 50, over 80 days, with 10 models, 100 owners and 50 repositories.
pub fn cost() {
    let world = World::default();
    world.cli(&["list"]).ok();
    world.cli(&["stop"]).ok();
    let calls = "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999999)
                 INSERT INTO calls SELECT printf('omp_%012x', i / 50), i % 50, unixepoch() * 1000 - i * 7000, 'owner' || (i / 50 % 100),
                 '/src/repo' || (i / 50 % 50), NULL, 'provider/model' || (i / 25 % 10), 1000, 100, 0, 0, 1100, 0, 4500000 FROM n";
    rusqlite::Connection::open(world.state.join("ledger.db")).unwrap().execute(calls, []).unwrap();
    assert_eq!(world.json(&["cost"]).ok().json()["usage"]["cost"], 4500.0);
    let time = |by: &str| median((0..9).map(|_| milliseconds(&mut world.command(&["cost", "--by", by]))));
    let (slowest, sessions) =
        (["model", "owner", "repo", "day"].map(time).into_iter().fold(0.0, f64::max), time("session"));
    let beside = format!("{sessions:.0} ms by session, for 20,000 rows");
    report(
        "`cost` over a million calls",
        format!("{slowest:.0} ms"),
        beside,
        "under 200 ms",
        slowest.max(sessions) < 200.0,
    );
}
