//! With real omp: no state lasts for ever unseen, and what a session says is what happened.

use crate::prelude::*;

#[test]
fn the_time_limit_ends_a_frozen_omp() {
    let world = World::default();
    let id = world.start(&["--max-time", "15s"], [Step::say("Never").gated("never")]);
    world.model.reach("never");
    worker(&world)[2].signal(Signal::SIGSTOP);
    assert_eq!(world.until(&id, |session| session.status.has_ended()).state(), "failed (time limit)");
}

#[test]
fn the_prompt_of_a_task_that_never_reaches_omp_stays_in_its_log() {
    let prompt = format!("{} THE-END", "A night's work. ".repeat(500));
    let world = World::default().with("LEMON_OMP_WORKTREE_SETUP", "false");
    let queue = |world: &World| world.cli(&["start", "--queue", "--isolate", &prompt]).ok().stdout.trim().to_owned();
    let failed = queue(&world);
    world.until(&failed, |session| session.status.has_ended());
    world.cli(&["log", &failed]).ok().says("Prompt not sent").says(&prompt);

    let setup = format!("/bin/sleep {}", world.nap());
    let world = world.with("LEMON_OMP_WORKTREE_SETUP", setup);
    let cut_off = queue(&world);
    eventually("the set-up runs", || world.sleepers().pop());
    world.daemon().signal(Signal::SIGKILL);
    eventually("the set-up is ended", || world.sleepers().is_empty().then_some(()));
    world.until(&cut_off, |session| session.status.has_ended());
    world.cli(&["log", &cut_off]).ok().says("not sent").says(&prompt);
    assert!(world.model.calls().is_empty());
}

#[test]
fn an_answer_that_is_cut_off_stays_in_the_log() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Half of an answer").gated("never")]);
    let begun = world.until(&id, |session| session.last_text.is_some()).last_text.unwrap();
    worker(&world)[2].signal(Signal::SIGKILL);
    world.until(&id, |session| session.status.has_ended());
    world.cli(&["log", &id]).ok().says(begun.trim());
}

#[test]
fn a_prompt_that_a_script_still_holds_is_reported_at_a_cancel_and_at_a_close() {
    let world = World::default();
    world.write(world.state.join("init.scm"), format!("(advise! 'prompt 'around 'slow (lambda (next text) (call-tool 'bash (hash 'command \"/bin/sleep {}\")) (next text)))", world.nap()));
    let id = world.cli(&["start", "First"]).ok().stdout.trim().to_owned();
    world.cli(&["cancel", &id]).ok();
    world.cli(&["send", &id, "Second"]).ok();
    world.cli(&["close", &id]).ok();
    let log = world.cli(&["log", &id]).ok();
    log.says("not sent, because the turn was stopped: First").says("not sent, because the session ended: Second");
}

#[test]
fn a_turn_ends_after_a_last_compaction() {
    let world = World::default();
    let grown = |tokens, step| Step { input_tokens: Some(tokens), ..step };
    let steps =
        [40_000, 80_000, 120_000].map(|tokens| grown(tokens, Step::bash(&format!("seq {tokens} {}", tokens + 2500))));
    let steps = steps.into_iter().chain([grown(180_000, Step::say("All done."))]);
    let id = world.start(&["--model", "mock/vendor/free"], steps);
    assert_eq!(world.wait(&id).last_turn, Some(TurnOutcome::Completed));
    world.cli(&["log", &id]).ok().says("Compacting");
}

#[test]
fn a_quiet_server_is_ended_in_a_queued_task_and_needs_a_person_otherwise() {
    let world = World::default().with("LEMON_OMP_STALL_TIMEOUT_MS", "1500");
    let steps = || [Step::background(&format!("/bin/sleep {}", world.nap())), Step::say("It runs.")];
    let queued = world.start(&["--queue"], steps());
    let ended = world.until(&queued, |session| session.status.has_ended());
    assert_eq!((&*ended.state(), world.sleepers()), ("closed (completed)", vec![]));
    assert!(ended.notices.iter().any(|notice| notice.starts_with("Ended the background work")));

    let attended = world.start(&[], steps());
    world.until(&attended, |session| session.stalled && session.last_text.is_some());
    world.cli(&["show", &attended]).says("running (stalled)").says("a cancel or a close ends it");
    assert_eq!(world.sleepers().len(), 1);
}

#[test]
fn a_background_command_that_prints_outlasts_the_stall_timeout_and_its_verdict_is_logged() {
    let world = World::default().with("LEMON_OMP_STALL_TIMEOUT_MS", "2500");
    let tests = "for number in $(seq 600); do echo test $number passed; /bin/sleep 0.01; done; echo $((40+2)) FAILED";
    let id = world.start(&["--queue"], [Step::background(tests), Step::say("Waiting."), Step::say("Seen.")]);
    assert_eq!(world.wait(&id).result.as_deref(), Some("Seen."));
    let log = world.cli(&["log", &id]).ok().says("42 FAILED").says("log --full").stdout;
    assert!(!log.contains("test 300 passed"));
    world.cli(&["log", "--full", &id]).ok().says("test 300 passed");
}

#[test]
fn a_steer_that_is_overtaken_either_reaches_the_model_or_is_reported() {
    let world = World::default();
    for (number, overtaker) in [&["cancel"][..], &["send", "--redirect"], &["close"]].into_iter().enumerate() {
        let gate = format!("gate-{number}");
        let steer = format!("LEAVE-PROD-ALONE-{number}");
        let mut id = world.start(&[], [Step::bash("true"), Step::say("Half").gated(&gate)]);
        world.model.reach(&gate);
        world.cli(&["send", &id, &steer]).ok();
        world.cli(&[overtaker, &[&id], if overtaker.len() > 1 { &["Instead"] } else { &[] }].concat()).ok();
        world.model.open(&gate);
        world.wait(&id);
        let log = world.cli(&["log", &id]).ok().stdout;
        if overtaker == ["close"] {
            id = world.cli(&["resume", &id]).ok().stdout.trim().to_owned();
        }
        world.tell(&id, "Go on");
        let has_arrived = world.model.last_call().mentions(&steer);
        let is_logged_as_said = log.contains(&format!("(steer) {steer}"));
        let is_reported = log.lines().any(|line| line.contains("Steer not sent") && line.ends_with(&steer));
        assert_eq!((is_logged_as_said, is_reported), (has_arrived, !has_arrived), "{overtaker:?}\n{log}");
        world.cli(&["close", &id]).ok();
    }
}

#[test]
fn a_follow_up_that_a_killed_daemon_had_accepted_is_reported() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Half").gated("never")]);
    world.model.reach("never");
    world.cli(&["send", "--follow-up", &id, "Then update the docs"]).ok();
    kill_daemon(&world);
    world.until(&id, |session| session.status.has_ended());
    for command in ["show", "log"] {
        world.cli(&[command, &id]).says("Follow-up not sent, because the session ended: Then update the docs");
    }
}

#[test]
fn a_retired_model_that_is_reported_as_a_bad_request_falls_back() {
    let world = World::default();
    let retired = Step {
        message: Some("big is not a valid model ID".to_owned()),
        fails: Some(Fails::OnModel("big".to_owned())),
        ..Step::fail(400)
    };
    let session = world.run(&["--fallback-model", "mock/vendor/free"], [retired]);
    assert_eq!(session.model.as_deref(), Some("mock/vendor/free"));
}

#[test]
fn thirty_completions_at_once_make_only_the_calls_that_the_budget_allows() {
    let world = World::default();
    let id = world.start(&["--max-cost", &(3.0 * DOLLARS_PER_CALL).to_string()], [Step::say("Ready.")]);
    world.wait(&id);
    let params = json!({"id": id, "prompt": "Hello"}).to_string();
    let calls: Vec<_> = (0..30).map(|_| world.spawn(&["call", "omp.sessions.complete", &params])).collect();
    let answered = calls.into_iter().map(Ran::from).filter(|ran| ran.code == 0).count();
    assert_eq!((answered, world.model.calls().len()), (2, 3));
}
