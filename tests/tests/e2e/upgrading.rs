//! What an earlier release left behind goes on working. `tests/fixtures/a818982/README.md` says what it left.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::prelude::*;

/// Where every fixture was made.
const OLD_ROOT: &str = "/tmp/lemon-v1";
const RELEASE: &str = "a818982";

const KEPT: &str = "omp_7cc3e20e4069";
const UNWANTED: &str = "omp_16d7c485ddc3";
const INTERRUPTED: &str = "omp_67b4ef6f3b48";
const QUEUED: &str = "omp_d867bc729162";

fn fixture(release: &str) -> PathBuf {
    project().join("tests/fixtures").join(release)
}

/// The release's ledger as SQL, with the world's paths.
fn old_dump(world: &World, release: &str) -> String {
    world.read(fixture(release).join("ledger.sql")).replace(OLD_ROOT, world.root().to_str().unwrap())
}

/// A world with the state folder and the repository that `release` left. Its daemon has not started yet.
pub fn left_by(release: &str) -> World {
    // The fixture ages, and would otherwise lose its transcripts one day.
    let world = World::default().with("LEMON_OMP_RETENTION", "0");
    let fixture = fixture(release);
    world.sh(&format!(
        "rm -rf .git .gitignore README.md
         cd ..
         tar --extract --no-same-owner --file '{fixture}/repo.tar.gz'
         cp -r '{fixture}/state' state
         chmod -R go= state
         grep -rlI '{OLD_ROOT}' repo state | xargs sed -i 's|{OLD_ROOT}|{root}|g'",
        fixture = fixture.display(),
        root = world.root().display(),
    ));
    let ledger = Connection::open(world.state.join("ledger.db")).unwrap();
    ledger.execute_batch(&old_dump(&world, release)).unwrap();
    world
}

/// The JSON that `query` selects for one session from the ledger as the release left it.
fn as_released(world: &World, query: &str, id: &str) -> Vec<Value> {
    let ledger = Connection::open_in_memory().unwrap();
    ledger.execute_batch(&old_dump(world, RELEASE)).unwrap();
    let mut statement = ledger.prepare(query).unwrap();
    let rows = statement.query_map([id], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|row| serde_json::from_str(&row.unwrap()).unwrap()).collect()
}

/// A later release may add fields, but must keep each one that there was.
#[track_caller]
fn assert_preserved(old: &Value, new: &Value, place: &str) {
    match old {
        Value::Object(fields) => {
            for (name, value) in fields {
                assert_preserved(value, &new[name], &format!("{place}.{name}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{place}: {new:#}");
            for (index, item) in items.iter().enumerate() {
                assert_preserved(item, &new[index], &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

/// With no room on the host, the queued task stays as it was stored.
fn with_queue_held(world: World) -> World {
    world.with("LEMON_OMP_MIN_FREE_DISK", "1000T")
}

fn old_worktree(world: &World, id: &str) -> PathBuf {
    world.repo.join(".git/lemon-omp-worktrees").join(id)
}

fn omp_id(world: &World, id: &str) -> String {
    world.show(id).omp_session_id.unwrap().to_string()
}

/// The files that the patch of `diff` changes.
#[track_caller]
fn changed_files(world: &World, id: &str) -> Vec<String> {
    let patch = world.cli(&["diff", id]).ok().stdout;
    patch.lines().filter_map(|line| line.strip_prefix("+++ b/")).map(str::to_owned).collect()
}

#[test]
fn every_session_keeps_its_state_and_its_transcript() {
    let world = with_queue_held(left_by(RELEASE));
    let listed = world.json(&["list", "--all"]).ok().json()["sessions"].take();
    let listed: Vec<Snapshot> = serde_json::from_value(listed).unwrap();
    let mut states: Vec<_> = listed.iter().map(|session| (&*session.id, session.status, session.interrupted)).collect();
    states.sort_by_key(|(id, ..)| *id);
    let expected = [
        (UNWANTED, Status::Closed, false),
        (INTERRUPTED, Status::Failed, true),
        (KEPT, Status::Closed, false),
        (QUEUED, Status::Queued, false),
    ];
    assert_eq!(states, expected);

    for id in [KEPT, UNWANTED] {
        let old = as_released(&world, "SELECT snapshot FROM sessions WHERE id = ?", id);
        assert_preserved(&old[0], &world.json(&["show", id]).ok().json()["session"], id);
    }
    for (id, count) in [(KEPT, 5), (UNWANTED, 5), (INTERRUPTED, 3)] {
        let query =
            "SELECT json_object('seq', seq, 'at', at, 'entry', json(entry)) FROM log WHERE session = ? ORDER BY seq";
        let old = as_released(&world, query, id);
        assert_eq!(old.len(), count);
        let log = world.json(&["log", id]).ok().json();
        let new = log["entries"].as_array().unwrap();
        // The recovery may add to the transcript of the interrupted session.
        let compared = if id == INTERRUPTED { &new[..count] } else { &new[..] };
        assert_preserved(&json!(old), &json!(compared), id);
    }
}

#[test]
fn every_cent_is_still_counted_once() {
    let world = with_queue_held(left_by(RELEASE));
    for (id, calls) in [(KEPT, 2), (UNWANTED, 2), (INTERRUPTED, 1), (QUEUED, 0)] {
        assert_paid_for(&world.show(id), calls);
    }
    for grouping in ["session", "model", "repo", "day"] {
        let report = world.cli(&["cost", "--by", grouping]).ok().stdout;
        let total: Vec<_> = report.lines().last().unwrap().split_whitespace().collect();
        assert_eq!(total, ["total", "5", "5,500", "$0.0225"], "{report}");
    }
}

#[test]
fn an_old_token_still_authenticates() {
    let mut world = with_queue_held(left_by(RELEASE));
    let address = world.listen();
    let secret = world.read(fixture(RELEASE).join("token"));
    let world = world.with("LEMON_OMP_URL", format!("ws://{address}/ws"));
    let world = world.with("LEMON_OMP_TOKEN", "another");
    world.cli(&["list", "--all"]).exits(1);
    let world = world.with("LEMON_OMP_TOKEN", secret.trim());
    world.cli(&["list", "--all"]).ok().says(KEPT);
}

#[test]
fn an_old_log_in_that_was_kept_in_a_cookie_is_ended() {
    let world = with_queue_held(left_by(RELEASE));
    let ledger = Connection::open(world.state.join("ledger.db")).unwrap();
    for name in ["web_0123abcd", "web_shop"] {
        let copy = "INSERT INTO tokens SELECT ?1, ?1, json_set(record, '$.name', ?1) FROM tokens WHERE name = 'bot'";
        ledger.execute(copy, [name]).unwrap();
    }
    let tokens = world.json(&["token", "list"]).json()["tokens"].take();
    assert_eq!(Vec::from_iter(tokens.as_array().unwrap().iter().map(|token| &token["name"])), ["bot", "web_shop"]);
}

#[test]
fn a_task_queued_by_the_old_release_runs_once_at_the_new_place_and_merges() {
    let world = left_by(RELEASE);
    assert_eq!(world.wait(QUEUED).result.as_deref(), Some("Dequeued."));
    world.until(QUEUED, |session| session.status.has_ended());
    // A second daemon must not find it in the queue again.
    world.cli(&["stop"]).ok();
    let session = world.wait(QUEUED);
    assert_paid_for(&session, 2);
    assert_eq!(world.model.calls().len(), 2);

    let place = world.home.join("lemon-omp-worktrees").join(QUEUED);
    assert_eq!(world.read(place.join("queued.txt")), "queued\n");
    assert_eq!(Path::new(&session.cwd), place);
    assert_eq!(Path::new(&session.worktree.unwrap().path), place);
    world.cli(&["merge", QUEUED]).ok();
    assert_eq!(world.read("queued.txt"), "queued\n");
}

#[test]
fn an_interrupted_session_continues_in_its_old_worktree_and_merges() {
    let world = left_by(RELEASE);
    world.wait(QUEUED);
    world.cli(&["list", "--all"]).ok().says("failed (interrupted)");
    let rest = [Step::bash("cp half.txt other-half.txt"), Step::say("Finished.")];
    world.model.assign("finish what is still undone", rest);

    let resumed = world.json(&["resume", &omp_id(&world, INTERRUPTED), "--continue"]).ok().session();
    assert_eq!(Path::new(&resumed.cwd), old_worktree(&world, INTERRUPTED));
    assert_eq!(world.wait(&resumed.id).result.as_deref(), Some("Finished."));
    assert!(world.model.last_call().mentions("Be interrupted."));
    world.cli(&["merge", &resumed.id]).ok();
    assert_eq!(world.sh("git ls-files"), "README.md\nhalf.txt\nother-half.txt");
}

#[test]
fn a_worktree_kept_at_the_old_place_diffs_resumes_and_merges() {
    let world = left_by(RELEASE);
    world.wait(QUEUED);
    assert_eq!(changed_files(&world, KEPT), ["committed.txt", "uncommitted.txt"]);

    let prompt = script([Step::bash("cp setup.local resumed.txt"), Step::say("Resumed.")]);
    let resumed = world.json(&["resume", &omp_id(&world, KEPT), &prompt]).ok().session();
    assert_eq!(Path::new(&resumed.cwd), old_worktree(&world, KEPT));
    assert_eq!(world.wait(&resumed.id).result.as_deref(), Some("Resumed."));
    assert!(world.model.last_call().mentions("Keep this."));
    world.cli(&["close", &resumed.id]).ok();

    world.cli(&["merge", KEPT]).ok().says("into main");
    assert_eq!(world.sh("git ls-files"), "README.md\ncommitted.txt\nresumed.txt\nuncommitted.txt");
    assert_eq!(world.sh("cat committed.txt uncommitted.txt resumed.txt"), "committed\nuncommitted\nmade by the set-up");
    assert_eq!(world.sh("git status --short"), "");
    assert_eq!(world.sh("git log --format=%s -- committed.txt"), "Committed");
}

#[test]
fn a_worktree_kept_by_the_old_release_is_reviewed_and_lands_as_a_task() {
    let world = with_queue_held(left_by(RELEASE));
    let reviewed = world.review().into_iter().find(|task| *task.id == *KEPT).unwrap();
    assert_eq!((reviewed.state, reviewed.diff.unwrap().files), (TaskState::Ready, 2));
    world.cli(&["land", KEPT]).ok();
    assert_eq!(world.sh("git ls-files; git status --short"), "README.md\ncommitted.txt\nuncommitted.txt");
}

#[test]
fn a_worktree_kept_at_the_old_place_is_discarded_alone() {
    let world = with_queue_held(left_by(RELEASE));
    world.cli(&["worktrees"]).ok().says(KEPT).says(UNWANTED);
    world.cli(&["discard", "--yes", UNWANTED]).ok().says("unwanted.txt");
    assert!(!old_worktree(&world, UNWANTED).exists());
    assert_eq!(world.show(UNWANTED).worktree.unwrap().kept, Some(false));
    assert!(!world.sh("git branch; git worktree list").contains(UNWANTED));
    assert_eq!(changed_files(&world, KEPT), ["committed.txt", "uncommitted.txt"]);
}

#[test]
fn a_worktree_kept_at_the_old_place_diffs_and_merges_after_its_repository_is_renamed() {
    let mut world = with_queue_held(left_by(RELEASE));
    let _copy_further_away = left_by(RELEASE);
    world.sh("cd .. && mv repo renamed");
    world.repo = world.root().join("renamed");
    assert_eq!(changed_files(&world, KEPT), ["committed.txt", "uncommitted.txt"]);
    world.cli(&["merge", KEPT]).ok().says("into main");
    assert_eq!(world.sh("git ls-files"), "README.md\ncommitted.txt\nuncommitted.txt");
    assert_eq!(world.sh("git status --short"), "");
}
