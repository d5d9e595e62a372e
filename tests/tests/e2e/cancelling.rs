//! Once a cancel is acknowledged, nothing of that turn runs or calls the model.

use crate::prelude::*;

/// Cancels, and shows through a later turn that nothing was left to run before or after it.
#[track_caller]
fn cancel_for_good(world: &World, id: &str) {
    let omp_session = world.show(id).omp_session_id;
    assert_eq!(world.json(&["cancel", id]).ok().json(), json!({"cancelled": true}));
    assert_eq!(world.sleepers(), []);
    let (cancelled, calls) = (world.show(id), world.model.calls().len());
    assert_eq!(
        (cancelled.status, cancelled.last_turn, &cancelled.omp_session_id),
        (Status::Idle, Some(TurnOutcome::Aborted), &omp_session)
    );
    world.cli(&["wait", id]).exits(4);
    assert_eq!(code(world.json(&["cancel", id]), 1), "OMP_NO_ACTIVE_TURN");

    world.cli(&["send", id, &script([Step::say("Next.")])]).ok();
    assert_eq!(world.wait(id).result.as_deref(), Some("Next."));
    world.cli(&["close", id]).ok();
    let later = &world.model.calls()[calls..];
    assert_eq!(later.len(), 1);
    assert!(!later[0].mentions("Xyzzy"), "a queued message survived");
    assert_eq!(
        world.json(&["discover"]).json()["sessions"].as_array().unwrap().len(),
        1,
        "a spare session file is left"
    );
}

#[test]
fn cancel_ends_a_foreground_command() {
    let world = World::default();
    let id = world.start(&[], [Step::bash(&format!("/bin/sleep {}", world.nap()))]);
    world.await_sleepers(1);
    cancel_for_good(&world, &id);
}

#[test]
fn cancel_ends_a_background_job_that_ignores_sigterm_and_keeps_the_history_and_the_model() {
    let world = World::default();
    let stubborn = format!("/bin/sh -c 'trap \"\" TERM; /bin/sleep {}; touch late'", world.nap());
    let id = world.start(&[], [Step::background(&stubborn), Step::say("Remember me.")]);
    world.await_sleepers(1);
    world.until(&id, |session| session.activity.as_deref() == Some("Waiting for background work"));
    world.cli(&["configure", &id, "--model", "mock/vendor/free"]).ok();
    cancel_for_good(&world, &id);
    let last = world.model.calls().pop().unwrap();
    assert_eq!(
        (last.mentions("Remember me."), &*last.model, world.repo.join("late").exists()),
        (true, "vendor/free", false)
    );
}

#[test]
fn cancel_ends_subagents_and_all_below_them() {
    let world = World::default();
    let nap = format!("/bin/sleep {}", world.nap());
    let nested = Step::subagent("Grandchild", [Step::background(&nap), Step::bash(&nap)]);
    let id = world.start(&[], [Step::subagent("Child", [nested, Step::bash(&nap)]), Step::say("Waiting.")]);
    world.await_sleepers(3);
    cancel_for_good(&world, &id);
    assert!(world.show(&id).subagents.iter().all(|child| &*child.status == "aborted"));
}

#[test]
fn cancel_drops_queued_steers_and_follow_ups() {
    let world = World::default();
    let id = world.start(&[], [Step::bash("true"), Step::say("Slow").gated("never")]);
    world.model.reach("never");
    world.cli(&["send", &id, "Xyzzy steer"]).ok();
    world.cli(&["send", "--follow-up", &id, "Xyzzy follow"]).ok();
    cancel_for_good(&world, &id);
}

#[test]
fn cancel_right_behind_a_prompt_settles() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Ready.")]);
    world.wait(&id);
    let mut wire = world.wire();
    let send =
        wire.request("omp.sessions.send", json!({"id": id, "message": script([Step::say("Slow").gated("never")])}));
    wire.call("omp.sessions.cancel", json!({"id": id}));
    assert_eq!((&wire.reply(&send)["ok"], world.wait(&id).last_turn), (&json!(true), Some(TurnOutcome::Aborted)));
}

#[test]
fn the_activity_shows_a_retry_and_a_cancel_ends_it() {
    let world = World::default();
    world.omp_settings("retry:\n  baseDelayMs: 60000\n  modelFallback: false\n");
    let id = world.start(&[], [Step::fail(500)]);
    let retrying = world.until(&id, |session| {
        session.activity.as_ref().is_some_and(|activity| activity.starts_with("Retrying (attempt"))
    });
    assert!(retrying.activity.unwrap().contains("scripted failure 500"));
    cancel_for_good(&world, &id);
}

#[test]
fn what_a_shell_detached_lives_through_a_cancel_until_the_close() {
    let world = World::default();
    let id = world.start(
        &[],
        [Step::bash(&format!("nohup /bin/sleep {} >/dev/null 2>&1 &", world.nap())), Step::say("Slow").gated("never")],
    );
    world.model.reach("never");
    world.await_sleepers(1);
    world.cli(&["cancel", &id]).ok();
    assert_eq!(world.sleepers().len(), 1);
    world.cli(&["close", &id]).ok();
    assert_eq!(world.sleepers(), []);
}

#[test]
fn with_omp_frozen_cancel_is_unknown_others_answer_and_close_frees_the_slot() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "2");
    let frozen = world.start(&[], [Step::say("Slow").gated("never")]);
    world.model.reach("never");
    let [_, _, omp] = worker(&world);
    omp.signal(Signal::SIGSTOP);
    let (cancel, configure) = (
        world.spawn(&["cancel", "--json", &frozen]),
        world.spawn(&["configure", "--json", &frozen, "--thinking", "low"]),
    );
    let other = world.start(&[], [Step::say("Fine.")]);
    assert_eq!(world.wait(&other).result.as_deref(), Some("Fine."));
    assert_eq!(world.show(&frozen).status, Status::Running);
    let unknown = Ran::from(cancel).exits(3).error();
    assert_eq!((&unknown["details"]["id"], &unknown["details"]["retrySafe"]), (&json!(frozen), &json!(false)));
    assert_eq!(code(configure.into(), 3), "OMP_OUTCOME_UNKNOWN");

    assert_eq!(code(world.json(&["start", "One too many"]), 1), "OMP_TOO_MANY_SESSIONS");
    assert_eq!(world.json(&["close", &frozen]).ok().session().status, Status::Closed);
    assert!(!omp.is_alive());
    world.run(&[], [Step::say("There is room.")]);
}
