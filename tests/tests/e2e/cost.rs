//! One figure for cost, whoever asks.

use crate::prelude::*;

fn paid_calls(world: &World) -> u64 {
    world.model.calls().iter().filter(|call| !call.failed).count() as u64
}

#[track_caller]
fn assert_ledger(world: &World, options: &[&str], calls: u64) {
    let report = world.json(&[&["cost"], options].concat()).ok().json();
    assert_eq!(
        (&report["calls"], &report["usage"]["cost"]),
        (&json!(calls), &json!(Dollars::from(DOLLARS_PER_CALL * calls as f64)))
    );
}

#[test]
fn the_ledger_equals_the_models_own_count_through_subagents_a_retry_a_compaction_and_a_resume() {
    let world = World::default();
    world.omp_settings("retry:\n  baseDelayMs: 1\n  modelFallback: false\n");
    let nested = Step::subagent("Grandchild", [Step::bash("true"), Step::hand_back("Deep.")]);
    let child = Step::subagent("Child", [nested, Step::say("Waiting."), Step::hand_back("Done.")]);
    let id = world.start(
        &[],
        [
            Step { status: Some(500), fails: Some(Fails::Times(20)), ..Step::bash("seq 3000") },
            child,
            Step::say("Waiting."),
            Step::say("Back."),
        ],
    );
    let first = world.wait(&id);
    assert_paid_for(&first, paid_calls(&world));
    assert_ledger(&world, &[], paid_calls(&world));
    world.cli(&["log", &id]).says("Retrying").says("Subagent Child");
    world.cli(&["close", &id]).ok();

    let before = paid_calls(&world);
    world.omp_settings(
        "compaction:\n  thresholdTokens: 500\n  keepRecentTokens: 1\n  methodOrder: [soft]\n  autoContinue: false\n",
    );
    let resumed = world
        .json(&["resume", first.omp_session_id.as_ref().unwrap(), &script([Step::say("Again.")])])
        .ok()
        .session()
        .id;
    assert_paid_for(&world.wait(&resumed), paid_calls(&world) - before);
    assert_eq!(
        world
            .sh("cat $(find $LEMON_OMP_STATE_DIR/open-sessions -name '*.jsonl') | grep -cm1 '\"type\":\"compaction\"'"),
        "1"
    );
    assert!(paid_calls(&world) > before + 1, "the compaction called the model");
    kill_daemon(&world);
    assert_ledger(&world, &[], paid_calls(&world));
    assert_eq!(world.json(&["cost", "--by", "session"]).json()["rows"].as_array().unwrap().len(), 2);
}

#[test]
fn what_a_subscriber_has_heard_survives_a_kill_at_that_very_moment() {
    let world = World::default();
    let (daemon, mut wire) = (world.daemon(), world.wire());
    let id = world.start(&[], [Step::bash("true"), Step::bash("true"), Step::say("Slow").gated("never")]);
    wire.next(|frame| frame["payload"]["session"]["usage"]["totalTokens"] == 2 * TOKENS_PER_CALL);
    daemon.signal(Signal::SIGKILL);
    eventually("the daemon is gone", || (!daemon.is_alive()).then_some(()));
    assert_paid_for(&world.show(&id), 2);
    assert_ledger(&world, &[], 2);
}

#[test]
fn cost_is_grouped_and_bounded_in_time_and_an_unpriced_call_is_not_free() {
    let world = World::default();
    world.write("deep/file", "");
    world
        .cli(&["run", "--model", "mock/unpriced", "--cwd", "deep", "Hello"])
        .ok()
        .says("1,100 tokens, unpriced")
        .says("no listed price");
    world.cli(&["run", "--model", "mock/vendor/free", "--isolate", "Hello"]).ok().says("$0.00");
    let between = humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string();
    world.write(world.home.join("notes/file"), "");
    let anywhere = world.token("anywhere", &["--anywhere"]);
    let mut elsewhere = world.command(&["run", "--cwd", "~/notes", "Hello"]);
    Ran::from(elsewhere.env("LEMON_OMP_TOKEN", anywhere).env("LEMON_OMP_OWNER", "=SUM(A1);@x").spawn().unwrap()).ok();
    insta::assert_snapshot!(world.cli(&["cost"]).ok().stdout, @r"
    MODEL             CALLS  TOKENS                COST
    mock/big              1   1,100             $0.0045
    mock/unpriced         1   1,100            unpriced
    mock/vendor/free      1   1,100               $0.00
    total                 3   3,300  $0.0045 + unpriced
    ");
    insta::assert_snapshot!(world.cli(&["cost", "--by", "owner", "--csv"]).ok().stdout, @r"
    owner,calls,input,output,cache_read,cache_write,total_tokens,unpriced_tokens,cost_usd,subscription_tokens,estimated_tokens
    '=SUM(A1);'@x,1,1000,100,0,0,1100,0,0.0045,0,0
    operator,2,2000,200,0,0,2200,1100,0,0,0
    ");
    let repos = world.json(&["cost", "--by", "repo", "--since", "7d"]).json()["rows"].take();
    assert_eq!((&repos[1]["key"], &repos[1]["calls"]), (&json!(world.repo), &json!(2)));
    assert_ledger(&world, &["--since", &between], 1);
    assert_ledger(&world, &["--since", "2999-01-01", "--by", "day"], 0);
}

#[test]
fn old_details_expire_and_the_totals_and_all_that_a_resume_needs_stay() {
    let world = World::default();
    world.daemon();
    let mut wire = Wire::open(&world.socket()).connect(json!({"owner": "chat", "cwd": world.repo}));
    let start = json!({"cwd": world.repo, "prompt": script([Step::write("a", "a"), Step::say("Secret.")]), "isolate": true, "approvalMode": "write"});
    let id = wire.call("omp.sessions.start", start)["session"]["id"].as_str().unwrap().to_owned();
    let before = world.wait(&id);
    world.cli(&["stop"]).ok();

    let world = world.with("LEMON_OMP_RETENTION", "1ms").with("LEMON_OMP_OWNER", "chat");
    eventually("the details expire", || world.show(&id).result.is_none().then_some(()));
    assert_eq!(world.cli(&["log", &id]).ok().stdout, "");
    assert_ledger(&world, &["--since", "1d"], 2);
    let resumed = world.json(&["resume", before.omp_session_id.as_ref().unwrap()]).ok().session();
    assert_eq!(
        (resumed.owner, resumed.approval_mode, resumed.worktree),
        (before.owner, before.approval_mode, before.worktree)
    );
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn with_the_disk_full_starts_are_refused_workers_go_on_and_their_rows_come_later() {
    struct Mounted(std::path::PathBuf);
    impl Drop for Mounted {
        fn drop(&mut self) {
            let _ = std::process::Command::new("umount").arg("--lazy").arg(&self.0).status();
        }
    }
    let world = World::default().with("LEMON_OMP_SESSION_DIR", "~/sessions").with("LEMON_OMP_MIN_FREE_DISK", "0");
    world.sh("mkdir $LEMON_OMP_STATE_DIR; mount -t tmpfs -o size=4m none $LEMON_OMP_STATE_DIR");
    let _mounted = Mounted(world.state.clone());
    let [open, closed] = [0, 1].map(|_| world.start(&[], [Step::bash("true").gated("full"), Step::say("Went on.")]));
    world.sh("cat /dev/zero > $LEMON_OMP_STATE_DIR/filler || true");
    world.cli(&["start", "Hello"]).exits(1).says("disk");
    world.model.open("full");
    for id in [&open, &closed] {
        assert_paid_for(&world.wait(id), 2);
    }
    assert_eq!(world.json(&["close", &closed]).ok().session().notices, []);
    assert_ledger(&world, &[], 0);

    world.sh("rm $LEMON_OMP_STATE_DIR/filler");
    eventually("the rows are written", || (world.json(&["cost"]).json()["calls"] == 4).then_some(()));
    world.cli(&["stop"]).ok();
    world.cli(&["log", &open]).says("Went on.");
    world.cli(&["stop"]).ok();
}
