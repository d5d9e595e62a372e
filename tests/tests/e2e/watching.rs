//! Telling what a worker is doing, moving it off a bad model, and telling someone.

use lemon_omp_protocol::api::Awaited;

use crate::prelude::*;

#[test]
fn only_a_silent_model_is_a_stall() {
    let world = World::default().with("LEMON_OMP_STALL_TIMEOUT_MS", "300");
    world.omp_settings("retry:\n  baseDelayMs: 60000\n  modelFallback: false\n");
    let cases = [
        (&[][..], Step::say("Slow").gated("later"), Awaited::Model),
        (&[], Step::bash(&format!("/bin/sleep {}", world.nap())), Awaited::Tool),
        (&["--approval-mode", "write"], Step::bash("true"), Awaited::Person),
        (&[], Step::fail(500), Awaited::Retry),
    ];
    let ids = cases.clone().map(|(options, step, _)| world.start(options, [step]));
    for (id, (.., awaited)) in ids.iter().zip(cases) {
        let is_long_silent = |session: &Snapshot| {
            session.waiting_for == Some(awaited) && session.silent_ms > Some(1000) && session.resources.is_some()
        };
        let session = eventually(awaited.as_str(), || Some(world.show(id)).filter(is_long_silent));
        assert_eq!(session.stalled, awaited == Awaited::Model);
        let resources = session.resources.unwrap();
        assert!(
            resources.memory_bytes > 50 << 20 && resources.cpu_ms > 100 && resources.processes >= 1,
            "{resources:?}"
        );
    }
    eventually("the command is counted", || world.show(&ids[1]).resources.filter(|resources| resources.processes >= 2));
    world.cli(&["list"]).says("running (stalled)");
    world.cli(&["show", &ids[1]]).says("waiting for: tool").says("memory");
    world.model.open("later");
    assert!(!world.wait(&ids[0]).stalled);
}

#[test]
fn a_session_moves_off_a_model_that_is_withdrawn_or_keeps_failing_and_says_so() {
    for status in [Some(404), None] {
        let world = World::default();
        world.omp_settings("retry:\n  baseDelayMs: 1\n  modelFallback: false\n");
        let step = Step { status, fails: Some(Fails::OnModel("big".to_owned())), ..Step::say("Rescued.") };
        let session = world.run(&["--fallback-model", "mock/vendor/free"], [step.clone(), step]);
        assert_eq!((session.model.as_deref(), session.result.as_deref()), (Some("mock/vendor/free"), Some("Rescued.")));
        assert!(session.notices[0].starts_with("Moved from mock/big to the fallback model"), "{:?}", session.notices);
    }
}

#[test]
fn a_bad_request_or_a_bad_fallback_fails_the_turn_with_the_models_own_error() {
    let world = World::default();
    for (status, fallback) in [(400, "mock/vendor/free"), (404, "mock/nothing")] {
        let failed =
            world.json(&["run", "--fallback-model", fallback, &script([Step::fail(status)])]).exits(1).session();
        assert_eq!(
            (failed.model.as_deref(), failed.error.unwrap().contains(&status.to_string())),
            (Some("mock/big"), true)
        );
    }
}

#[test]
fn the_notify_command_hears_of_approvals_limits_and_ends_and_a_slow_one_delays_nothing() {
    let world = World::default();
    let nap = world.nap();
    let world = world.with("LEMON_OMP_NOTIFY", format!("cat > ~/$$.tmp; mv ~/$$.tmp ~/$$.event; /bin/sleep {nap}"));
    let id = world.start(&["--approval-mode", "write", "--max-turns", "1"], [Step::bash("touch asked")]);
    world.cli(&["approve", &world.approvals(&id, 1)[0]]).ok();
    world.cli(&["wait", &id]).exits(4);
    world.await_sleepers(3);
    let mut events: Vec<Value> =
        world.sh("cat ~/*.event").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    events.sort_by_key(|event| event["event"].to_string());
    assert_eq!(
        events.iter().map(|event| &event["event"]).collect::<Vec<_>>(),
        ["approval_requested", "limit_hit", "turn_ended"]
    );
    assert!(events[0]["approval"]["action"]["details"].as_str().unwrap().contains("touch asked"));
    assert_eq!(
        [&events[1]["limit"], &events[2]["session"]["id"], &events[2]["session"]["lastTurn"]],
        ["turns", &id, "aborted"]
    );
}
