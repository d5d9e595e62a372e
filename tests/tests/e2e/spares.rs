//! Booted omps that wait for the next start.

use crate::prelude::*;

/// The one omp that runs, once no session is open.
fn spare(world: &World, other_than: Option<&Process>) -> Process {
    eventually("a spare runs", || match &omps(world)[..] {
        [only] if Some(only.pid) != other_than.map(|other| other.pid) => Some(only.clone()),
        _ => None,
    })
}

fn omps(world: &World) -> Vec<Process> {
    world.inhabitants().into_iter().filter(Process::is_worker).collect()
}

/// The stand-in names its process after its session, as soon as it runs.
fn name_of(stand_in: &Process) -> String {
    eventually("the stand-in has its name", || Some(Process::find(stand_in.pid)?.name.strip_prefix("id ")?.to_owned()))
}

/// The process id of the omp that ran the turn.
fn run(world: &World, options: &[&str]) -> i32 {
    let id = world.start(options, [Step::say("Done.")]);
    assert_paid_for(&world.wait(&id), 1);
    let before = omps(world);
    world.cli(&["close", &id]).ok();
    before.into_iter().find(|omp| !omp.is_alive()).unwrap().pid
}

#[test]
fn a_spare_holds_no_slot_writes_no_history_and_serves_only_a_start_that_is_like_the_last() {
    let world = World::default().with("LEMON_OMP_SPARES", "1").with("LEMON_OMP_MAX_SESSIONS", "1");
    run(&world, &[]);
    let first = spare(&world, None);
    assert_eq!(world.json(&["status"]).json()["live"], 0);
    assert_eq!(run(&world, &[]), first.pid);
    let second = spare(&world, Some(&first));
    world.run(&["--approval-mode", "write"], [Step::say("Done.")]);
    assert!(spare(&world, Some(&second)).command.contains("--approval-mode write"));
    world.cli(&["stop"]).ok();
    assert!(omps(&world).is_empty());
    assert_eq!(world.json(&["discover"]).json()["sessions"].as_array().unwrap().len(), 3);
}

#[test]
fn a_spare_is_never_used_once_omp_its_settings_or_the_head_has_changed() {
    let world = World::default().with_stand_in().with("LEMON_OMP_SPARES", "1");
    let history =
        || world.json(&["run", "--model", "stand/in", "Hello"]).ok().session().omp_session_id.unwrap().to_string();
    history();
    let changes = [
        "true",
        "git commit -qm Next --allow-empty",
        "echo >> ~/.omp/agent/config.yml",
        "touch AGENTS.md",
        "touch \"$LEMON_OMP_BIN\"",
    ];
    let mut last = None;
    for change in changes {
        let waiting = spare(&world, last.as_ref());
        let name = name_of(&waiting);
        world.sh(change);
        assert_eq!(history().starts_with(&name), change == "true", "{change}");
        last = Some(waiting);
    }
    let waiting = spare(&world, last.as_ref());
    let name = name_of(&waiting);
    Process::find(waiting.pid).unwrap().signal(Signal::SIGKILL);
    let is_gateways = |keeper: &Process| keeper.descendants().iter().any(Process::is_gateway);
    eventually("its keeper is gone", || world.daemon().children().iter().all(is_gateways).then_some(()));
    assert!(!history().starts_with(&name));
    spare(&world, Some(&waiting));
    kill_daemon(&world);
}
