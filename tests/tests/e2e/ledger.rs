//! Old and unreadable rows, a ledger that is damaged or gone, backups, and the retention of history files.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;

use rusqlite::Connection;

use crate::monitoring::with_metrics;
use crate::prelude::*;

fn with_stand_in() -> World {
    World::default().with("LEMON_OMP_BIN", built("examples/stand-in"))
}

fn ledger(world: &World) -> PathBuf {
    world.state.join("ledger.db")
}

/// Stops the daemon first.
fn edit(world: &World, sql: &str) {
    world.cli(&["stop"]).ok();
    Connection::open(ledger(world)).unwrap().execute_batch(sql).unwrap();
}

fn set_aside(world: &World) -> Vec<(String, String)> {
    let ledger = Connection::open(ledger(world)).unwrap();
    let mut query = ledger.prepare("SELECT source, content FROM set_aside ORDER BY source").unwrap();
    query.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_broken(world: &World, metrics: &str, cause: &str, cure: &str) {
    world.cli(&["status"]).says(cause).says(cure);
    world.cli(&["doctor"]).exits(1).says(cause).says(cure);
    world.cli(&["start", "Hello"]).exits(1).says(cause).says(cure);
    world.cli(&["start", "--queue", "Hello"]).exits(1).says(cause);
    assert!(http(metrics, "GET /metrics", &[], "").body.contains("\nlemon_omp_ledger_broken 1\n"));
}

#[test]
fn rows_that_lack_fields_open_and_a_lost_approval_mode_is_the_strictest() {
    let world = World::default();
    let session = world.run(&["--isolate"], [Step::write("a", "a"), Step::say("Done.")]);
    let log = world.cli(&["log", &session.id]).ok().stdout;
    world.token("old", &[]);
    edit(
        &world,
        "UPDATE sessions SET snapshot = json_remove(snapshot, '$.v', '$.unreachable', '$.todos', '$.approvals',
             '$.usage.cacheRead', '$.recentTools[0].isError', '$.approvalMode');
         UPDATE log SET entry = json_remove(entry, '$.isError', '$.inBackground');
         UPDATE tokens SET record = json_remove(record, '$.createdAt');
         UPDATE worktrees SET record = json_remove(record, '$.created_at', '$.was_set_up', '$.brought')",
    );
    let opened = world.show(&session.id);
    assert_eq!(opened.approval_mode.unwrap().as_str(), "always-ask");
    assert_eq!(opened.recent_tools, session.recent_tools);
    assert_eq!(opened.result, session.result);
    assert_eq!(world.cli(&["log", &session.id]).ok().stdout, log);
    world.cli(&["token", "list"]).ok().says("old");
    world.cli(&["worktrees"]).ok().says(&session.id);
    assert_eq!(world.json(&["status"]).json()["ledger"]["setAside"], 0);
}

#[test]
fn unreadable_rows_are_kept_and_reported_and_nothing_runs_or_gets_in_by_them() {
    let mut world = with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "1");
    let holder = world.cli(&["start", "hold"]).ok().stdout.trim().to_owned();
    let queue = |prompt| world.cli(&["start", "--queue", prompt]).ok().stdout.trim().to_owned();
    let [no_plan, no_limit, sound] = ["first", "second", "third"].map(queue);
    let secret = world.token("confined", &["--owner", "bot"]);
    edit(
        &world,
        &format!(
            "UPDATE sessions SET snapshot = 'not JSON' WHERE id = '{holder}';
             UPDATE log SET entry = json_set(entry, '$.v', 999) WHERE session = '{holder}' AND seq = 1;
             UPDATE queue SET plan = json_remove(plan, '$.is_mode_chosen') WHERE session = '{no_plan}';
             UPDATE sessions SET snapshot = json_remove(snapshot, '$.budget') WHERE id = '{no_limit}';
             UPDATE tokens SET record = json_remove(record, '$.owner')"
        ),
    );
    let address = world.listen();
    assert_eq!(world.wait(&sound).last_turn, Some(TurnOutcome::Completed));
    assert_eq!(world.prompts(), ["hold", "third"]);
    assert_eq!(world.json(&["list", "--all"]).ok().json()["sessions"].as_array().unwrap().len(), 4);
    for id in [&holder, &no_plan, &no_limit] {
        world.cli(&["show", id]).says("failed").says("set aside");
    }
    world.cli(&["log", &holder]).ok().says("set aside");
    let mut remote = world.command(&["list"]);
    remote.env("LEMON_OMP_URL", format!("ws://{address}/ws")).env("LEMON_OMP_TOKEN", secret);
    Ran::from(remote.spawn().unwrap()).exits(1);

    world.cli(&["status"]).ok().says("6 rows set aside");
    world.cli(&["doctor"]).exits(1).says("6 rows set aside");
    let kept = set_aside(&world);
    let sources: Vec<_> = kept.iter().map(|(source, _)| source).collect();
    assert_eq!(sources, ["log", "queue", "queue", "sessions", "sessions", "tokens"]);
    for text in ["not JSON", "first", "second", "confined"] {
        assert!(kept.iter().any(|(_, content)| content.contains(text)), "{text} is lost");
    }
}

#[test]
fn a_ledger_deleted_while_in_use_is_reported_and_a_backup_rescues_it() {
    let (world, metrics) = with_metrics(with_stand_in());
    world.token("rescued", &[]);
    fs::remove_file(ledger(&world)).unwrap();
    assert_broken(&world, &metrics, "deleted or replaced", "lemon-omp backup");
    world.cli(&["backup", "../copy.db"]).ok();
    world.cli(&["stop"]).ok();

    world.cli(&["start", "Hello"]).exits(1).says("deleted or emptied").says("has-ledger");
    assert!(!ledger(&world).exists());
    world.cli(&["stop"]).ok();
    fs::rename(world.root().join("copy.db"), ledger(&world)).unwrap();
    world.cli(&["token", "list"]).ok().says("rescued");
    world.cli(&["run", "Hello"]).ok();
}

#[test]
fn a_task_is_held_while_the_ledger_is_gone_and_does_not_hold_up_a_drain() {
    let world = with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "1");
    let holder = world.start(&[], [Step::say("Holding.")]);
    let queued = world.start(&["--queue"], [Step::say("Never.")]);
    fs::remove_file(ledger(&world)).unwrap();
    world.cli(&["close", &holder]).ok();
    world.until(&queued, |session| session.activity.as_ref().is_some_and(|why| why.starts_with("Held")));
    world.cli(&["stop", "--drain"]).ok();
}

#[test]
fn a_damaged_page_is_reported_while_in_use_and_at_the_next_start() {
    let world = with_stand_in();
    world.cli(&["run", "Hello"]).ok();
    world.cli(&["stop"]).ok();
    fs::remove_file(world.state.join("daemon.log")).unwrap();
    let (world, metrics) = with_metrics(world);
    let file = fs::File::options().write(true).open(ledger(&world)).unwrap();
    file.write_all_at(&[b'x'; 4096], 4096).unwrap();
    assert_broken(&world, &metrics, "is damaged", "restore it from a backup");
    world.cli(&["stop"]).ok();
    world.cli(&["start", "Hello"]).exits(1).says("is damaged");

    world.cli(&["stop"]).ok();
    world.forget_ledger();
    world.cli(&["run", "Hello"]).ok();
}

#[test]
fn a_backup_is_private_overwrites_nothing_and_restores_over_a_killed_daemons_files() {
    let world = with_stand_in();
    let early = world.json(&["run", "Early"]).ok().session();
    world.cli(&["backup", "copy.db"]).ok();
    let copy = world.repo.join("copy.db");
    let bytes = fs::read(&copy).unwrap();
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let late = world.json(&["run", "Late"]).ok().session();
    world.cli(&["backup", "copy.db"]).exits(1).says("exists");
    assert!(fs::read(&copy).unwrap() == bytes);

    kill_daemon(&world);
    fs::copy(copy, ledger(&world)).unwrap();
    assert_eq!(world.show(&early.id), early);
    world.cli(&["show", &late.id]).exits(1);
    assert_eq!(world.json(&["status"]).json()["ledger"]["problem"], Value::Null);
}

#[test]
fn retention_removes_only_the_history_that_we_made_and_that_nothing_needs() {
    let world = World::default();
    let file_of = |session: &Snapshot| {
        let pattern = format!("ls $LEMON_OMP_STATE_DIR/sessions/*{}.jsonl", session.omp_session_id.as_ref().unwrap());
        PathBuf::from(world.sh(&pattern))
    };
    let with_worktree = file_of(&world.run(&["--isolate"], [Step::write("a", "a"), Step::say("Kept.")]));
    let plain = world.run(&[], [Step::say("Old.")]);
    let old = file_of(&plain);
    world.write(old.with_extension("").join("child.jsonl"), "");
    // Someone else's, which we only reopen.
    let (our_id, foreign_id) = (plain.omp_session_id.unwrap(), "01a2d6b8-0000-7000-8000-000000000000");
    let foreign = PathBuf::from(old.to_str().unwrap().replace(&*our_id, foreign_id));
    world.write(&foreign, world.read(&old).replace(&*our_id, foreign_id));
    world.cli(&["resume", foreign_id]).ok();
    world.cli(&["stop"]).ok();

    let world = world.with("LEMON_OMP_RETENTION", "1ms");
    world.cli(&["list"]).ok();
    eventually("the old history is gone", || (!old.exists()).then_some(()));
    world.cli(&["stop"]).ok();
    assert!(!old.with_extension("").exists());
    assert!(with_worktree.exists());
    assert!(foreign.exists());
}
