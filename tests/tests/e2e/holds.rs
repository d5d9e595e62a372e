//! The queue holds when a fault is not the task's, and a parked task goes on with nothing lost or repeated.

use std::time::Duration;

use lemon_omp_protocol::api::ParkCause;

use crate::prelude::*;

fn until_held(world: &World, id: &str) -> Snapshot {
    world.until(id, |session| session.activity.as_ref().is_some_and(|activity| activity.starts_with("Held: ")))
}

fn until_ended(world: &World, id: &str) -> Snapshot {
    world.until(id, |session| session.status.has_ended())
}

fn holds(world: &World) -> Value {
    world.json(&["status"]).json()["holds"].take()
}

fn count(word: &str) -> Step {
    Step::bash(&format!("echo {word} >> steps"))
}

#[test]
fn a_paused_task_goes_on_in_the_next_daemon_with_its_messages_and_no_step_repeated() {
    let world = World::default();
    let sleep = Step::background(&format!("/bin/sleep {}", world.nap()));
    let steps = [sleep, count("one").gated("one"), count("two"), Step::say("Done.")];
    let id = world.start(&["--queue", "--isolate", "--thinking", "low"], steps);
    world.model.reach("one");
    world.cli(&["send", &id, "--follow-up", &script([Step::say("Followed up.")])]).ok();
    world.cli(&["pause"]).ok().says("the queue is paused");
    world.model.open("one");

    let parked = until_held(&world, &id);
    assert_eq!((parked.status, parked.parked.clone().unwrap().cause), (Status::Queued, ParkCause::Pause));
    assert_eq!((parked.last_turn, world.sleepers().len()), (None, 0));
    assert_paid_for(&parked, 2);
    world.cli(&["discard", &id, "--yes"]).exits(1).says("still works in");
    world.cli(&["merge", &id]).exits(1).says("still working");
    world.cli(&["resume", &id]).exits(1).says("already open");
    world.cli(&["send", &id, "Mind the gap"]).ok();
    world.cli(&["stop"]).ok();
    world.cli(&["status"]).says("0 of").says("the queue is paused");

    world.cli(&["unpause"]).ok().says("nothing holds it");
    let done = until_ended(&world, &id);
    assert_eq!((done.state().as_str(), done.result.as_deref()), ("closed (completed)", Some("Followed up.")));
    assert_eq!(done.thinking.as_deref(), Some("low"));
    assert_eq!(world.read(format!("{}/steps", done.cwd)), "one\ntwo\n");
    assert_paid_for(&done, 5);
    let calls = world.model.calls();
    assert_eq!(calls.len(), 5);
    assert!(calls[2].mentions("Mind the gap") && calls[2].mentions("has been ended"), "{:#?}", calls[2].messages);
    assert_eq!(world.json(&["cost", "--by", "session"]).json()["rows"][0]["calls"], 5);
    world.cli(&["log", &id]).says("echo one").says("Parked: the queue is paused").says("echo two");
}

#[test]
fn a_park_waits_for_a_subagent_and_a_cancel_ends_the_parked_task() {
    let world = World::default();
    let child = Step::subagent("Kid", [Step::hand_back("The child's result").gated("child")]);
    let id = world.start(&["--queue", "--isolate"], [child, Step::say("I wait."), Step::say("Done.")]);
    world.model.reach("child");
    world.cli(&["pause", "--provider", "mock"]).ok();
    world.until(&id, |session| session.last_text.as_deref() == Some("I wait."));
    world.model.open("child");

    let parked = until_held(&world, &id);
    assert_eq!(&*parked.subagents[0].status, "completed");
    assert!(world.sh("cat $LEMON_OMP_STATE_DIR/sessions/*.jsonl").contains("async-result"));
    world.cli(&["cancel", &id]).ok();
    let ended = world.show(&id);
    assert_eq!((ended.state().as_str(), ended.parked), ("closed (interrupted)", None));
    assert!(!std::path::Path::new(&parked.cwd).exists(), "its untouched worktree is removed");
}

#[test]
fn a_usage_limit_holds_the_queue_until_its_time_and_then_one_task_tries() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "2").with("LEMON_OMP_NOTIFY", "cat >> $HOME/notified");
    world.omp_settings("retry:\n  maxDelayMs: 1000\n");
    let bystander = world.start(&["--queue"], [count("one").gated("one"), Step::say("Done.")]);
    world.model.reach("one");
    world.model.set_outage(Some(Outage::usage_limit(Duration::from_secs(3600))));
    let [first, waiting] = [0, 1].map(|_| world.start(&["--queue"], [Step::say("Done.")]));

    let park = until_held(&world, &first).parked.unwrap();
    world.model.open("one");
    assert_eq!(until_held(&world, &bystander).parked.unwrap().cause, ParkCause::Provider);
    assert_eq!(until_held(&world, &waiting).launched_at, None);
    let hold = holds(&world)[0].take();
    assert_eq!((&hold["cause"], &hold["provider"]), (&json!("limit"), &json!("mock")));
    assert_eq!(park.until, hold["until"].as_u64());
    assert!(park.until.unwrap() - hold["since"].as_u64().unwrap() > 3_500_000, "{hold}");

    world.cli(&["stop"]).ok();
    assert_eq!(holds(&world)[0]["until"], hold["until"]);
    assert_eq!(world.read(world.home.join("notified")).matches("queue_held").count(), 1);
    world.cli(&["cancel", &waiting]).ok();

    world.model.set_outage(Some(Outage::usage_limit(Duration::from_secs(2))));
    world.cli(&["unpause"]).ok();
    for id in [&first, &bystander] {
        world.until(id, |session| session.launched_at > hold["since"].as_u64() && session.parked.is_some());
    }
    world.model.set_outage(None);
    let ended = [first, bystander].map(|id| until_ended(&world, &id));
    for (session, calls) in ended.iter().zip([1, 2]) {
        assert_eq!((session.state().as_str(), session.result.as_deref()), ("closed (completed)", Some("Done.")));
        assert_paid_for(session, calls);
    }
    assert_eq!((world.read("steps").as_str(), holds(&world)), ("one\n", json!([])));
    assert!(!world.model.calls().iter().any(|call| call.mentions("cut off") || call.mentions("has been ended")));
}

#[test]
fn an_omp_that_is_missing_or_broken_fails_no_task() {
    let world = World::default().with_stand_in().with("LEMON_OMP_MAX_SESSIONS", "1");
    let start = |options: &[&str]| {
        world.cli(&[&["start", "--model", "stand/in"], options].concat()).ok().stdout.trim().to_owned()
    };
    let holder = start(&["hold"]);
    let tasks = [0, 1, 2].map(|_| start(&["--queue", "--isolate", "Hello"]));
    let omp = world.root().join("wrapped-omp");
    let away = world.root().join("away");
    std::fs::rename(&omp, &away).unwrap();
    world.cli(&["close", &holder]).ok();
    assert!(until_held(&world, &tasks[2]).activity.unwrap().contains("omp is not installed"));

    world.write_script(&omp, "echo half installed >&2; exit 1");
    world.cli(&["unpause"]).ok();
    world.until(&tasks[2], |task| task.activity.as_ref().is_some_and(|text| text.contains("half installed")));
    std::fs::rename(&away, &omp).unwrap();
    for id in &tasks {
        assert_eq!(until_ended(&world, id).state(), "closed (completed)");
    }
}

#[test]
fn a_task_that_fails_by_itself_fails_at_once() {
    let world = World::default();
    let unknown_model = world.start(&["--queue", "--model", "mock/nonesuch-xyzzy"], [Step::fail(404)]);
    let bad_request = world.start(&["--queue"], [Step::fail(400)]);
    for id in [unknown_model, bad_request] {
        assert_eq!(until_ended(&world, &id).last_turn, Some(TurnOutcome::Error));
    }
    assert_eq!(holds(&world), json!([]));
}

#[test]
#[ignore = "needs nats-server"]
fn a_host_claims_the_tasks_of_a_provider_that_is_not_paused() {
    let nats = Nats::start(1, "");
    let hosts = [nats.host("a")];
    let [host] = &hosts;
    assemble(&hosts);
    host.cli(&["pause", "--provider", "other"]).ok();
    let [held, free] = ["other/model", "mock/big"]
        .map(|model| host.start(&["--queue", "--workspace", "app", "--model", model], [Step::say("Done.")]));
    assert_eq!(host.wait(&free).result.as_deref(), Some("Done."));
    assert_eq!(host.show(&held).host, None);
}
