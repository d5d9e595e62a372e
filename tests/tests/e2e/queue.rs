//! The queue.

use std::collections::BTreeSet;

use crate::prelude::*;

fn with_stand_in(slots: &str) -> World {
    World::default().with("LEMON_OMP_BIN", built("examples/stand-in")).with("LEMON_OMP_MAX_SESSIONS", slots)
}

fn queue(world: &World, owner: &str, prompt: &str) -> String {
    Ran::from(world.command(&["start", "--queue", prompt]).env("LEMON_OMP_OWNER", owner).spawn().unwrap())
        .ok()
        .stdout
        .trim()
        .to_owned()
}

#[test]
fn a_queued_task_waits_through_a_restart_runs_in_its_worktree_and_frees_its_slot() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "1").with("LEMON_OMP_MAX_QUEUED", "2");
    world.start(&[], [Step::say("I hold the slot.")]);
    let [task, dropped] =
        [0, 1].map(|_| world.start(&["--queue", "--isolate"], [Step::write("made", ""), Step::say("Done.")]));
    assert_eq!(
        (world.show(&task).status, &*code(world.json(&["start", "--queue", "Third"]), 1)),
        (Status::Queued, "OMP_QUEUE_FULL")
    );
    world.cli(&["send", &task, "Early"]).exits(1).says("still in the queue");
    world.cli(&["status"]).says("1 of 1 open, 2 queued");
    world.cli(&["cancel", &dropped]).ok();
    world.cli(&["stop"]).ok();

    let done = world.until(&task, |session| session.status.has_ended());
    assert_eq!(
        (done.status, done.last_turn, done.worktree.unwrap().dirty),
        (Status::Closed, Some(TurnOutcome::Completed), Some(1))
    );
    world.cli(&["wait", &dropped]).exits(4);
    assert_eq!(world.cli(&["run", "--queue", &script([Step::say("At once.")])]).ok().stdout, "At once.\n");
}

#[test]
fn owners_take_turns_and_a_bots_conversations_share_one() {
    let world = with_stand_in("1");
    let holder = world.cli(&["start", "hold"]).ok().stdout.trim().to_owned();
    let tasks =
        [("", "op1"), ("", "op2"), ("", "op3"), ("bot/a", "a1"), ("bot/a", "a2"), ("bot/b", "b1"), ("chat", "c1")];
    let ids = tasks.map(|(owner, prompt)| queue(&world, owner, prompt));
    let table = world.cli(&["list"]).ok().stdout;
    let listed: Vec<_> = table.lines().skip(2).filter_map(|row| row.split_whitespace().last()).collect();
    world.cli(&["close", &holder]).ok();
    ids.iter().for_each(|id| _ = world.wait(id));
    assert_eq!(world.prompts()[1..], ["op1", "a1", "c1", "op2", "b1", "op3", "a2"]);
    assert_eq!(world.prompts()[1..], listed);
}

#[test]
#[ignore = "needs tmux"]
fn the_panel_moves_a_new_task_to_its_place_in_the_queue() {
    let world = with_stand_in("1");
    world.cli(&["start", "hold"]).ok();
    let tmux = Tmux::open(&world, "");
    tmux.see("hold");
    for (owner, prompt) in [("", "First"), ("", "Third"), ("chat", "Second")] {
        queue(&world, owner, prompt);
    }
    eventually("the queue is in order", || {
        let screen = tmux.screen();
        [screen.find("First")?, screen.find("Second")?, screen.find("Third")?].is_sorted().then_some(())
    });
}

#[test]
fn of_200_tasks_through_three_kills_each_starts_at_most_once_and_each_is_done_or_interrupted() {
    let world = with_stand_in("4");
    // Long enough that the file takes more than one frame.
    world.write(
        "../tasks",
        (0..200).map(|task| format!("\"task {task} {}\"\n", "x".repeat(32_000))).collect::<String>(),
    );
    let holders: Vec<_> = (0..4).map(|_| world.cli(&["start", "hold"]).ok()).collect();
    let results = world.json(&["start-many", "--queue", "--tasks", "../tasks"]).ok().json()["results"].take();
    let ids: Vec<_> =
        results.as_array().unwrap().iter().map(|result| result["session"]["id"].as_str().unwrap()).collect();
    holders.iter().for_each(|holder| _ = world.cli(&["close", holder.stdout.trim()]).ok());
    for started in [30, 80, 130] {
        let daemon = world.daemon();
        eventually("enough have started", || (world.prompts().len() >= started).then_some(()));
        daemon.signal(Signal::SIGKILL);
        eventually("the daemon is gone", || (!daemon.is_alive()).then_some(()));
    }
    let sessions: Vec<Snapshot> =
        serde_json::from_value(world.json(&[&["wait"], &ids[..]].concat()).json()["sessions"].take()).unwrap();
    let prompts = world.prompts().split_off(4);
    let started: BTreeSet<usize> =
        prompts.iter().map(|prompt| prompt.split(' ').nth(1).unwrap().parse().unwrap()).collect();
    assert_eq!((sessions.len(), started.len()), (200, prompts.len()));
    for (task, session) in sessions.iter().enumerate() {
        assert!(
            session.interrupted || (session.last_turn == Some(TurnOutcome::Completed) && started.contains(&task)),
            "{session:#?}"
        );
    }
    assert!(sessions.iter().filter(|session| session.interrupted).count() <= 3 * 4);
}

#[test]
fn a_host_low_on_memory_or_disk_holds_back_and_says_so() {
    for (key, words) in [("min_free_memory", "of memory is free"), ("min_free_disk", "disk is free")] {
        let world = with_stand_in("1");
        world.write(world.state.join("config.toml"), format!("{key} = '1000T'"));
        assert_eq!(code(world.json(&["start", "Refused"]).says(words), 1), "OMP_HOST_LOW");
        let id = queue(&world, "", "Held");
        world.until(&id, |session| session.activity.as_ref().is_some_and(|activity| activity.contains(words)));
        world.write(world.state.join("config.toml"), "");
        world.daemon().signal(Signal::SIGHUP);
        assert_eq!(world.wait(&id).last_turn, Some(TurnOutcome::Completed));
    }
}

#[test]
fn a_drain_admits_nothing_lets_the_turn_finish_and_leaves_the_queue_for_later() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "2");
    let (busy, idle) =
        (world.start(&[], [Step::say("Finished.").gated("later")]), world.start(&[], [Step::say("Idle.")]));
    world.wait(&idle);
    let queued = world.start(&["--queue"], [Step::say("Next time.")]);
    let draining = world.spawn(&["stop", "--drain"]);
    world.until(&idle, |session| session.status == Status::Closed);
    assert_eq!(
        [code(world.json(&["start", "New"]), 1), code(world.json(&["send", &busy, "More"]), 1)],
        ["OMP_UNAVAILABLE"; 2]
    );
    world.cli(&["status"]).says("1 of 2 open, 1 queued");
    world.cli(&["list"]).says(&queued);
    world.model.open("later");
    Ran::from(draining).ok();
    assert_eq!(world.model.calls().len(), 2);
    assert_eq!(
        (world.show(&busy).state(), world.wait(&queued).result.as_deref()),
        ("closed (completed)".to_owned(), Some("Next time."))
    );
}
