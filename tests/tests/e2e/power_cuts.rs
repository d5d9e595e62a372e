//! What was acknowledged or acted on is still there when the state folder loses all that was not synced.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Child;

use crate::prelude::*;

/// Starts a daemon under `power_cut.c`.
fn power_on(world: &World) -> Child {
    let (library, synced) = (world.root().join("power_cut.so"), world.root().join("synced"));
    let source = project().join("tests/src/power_cut.c");
    world.sh(&format!("mkdir ../synced; cc -shared -fPIC -o '{}' '{}'", library.display(), source.display()));
    let mut serve = world.command(&["serve"]);
    serve.env("LD_PRELOAD", library).env("WATCHED", &world.state).env("SYNCED", synced);
    let daemon = serve.spawn().unwrap();
    eventually("the daemon listens", || world.socket().exists().then_some(()));
    daemon
}

fn cut_power(world: &World, mut daemon: Child) {
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    eventually("the workers are gone", || world.inhabitants().is_empty().then_some(()));
    let before = world.root().join("state-before");
    fs::rename(&world.state, &before).unwrap();
    rebuild(&world.root().join("synced"), &before, &world.state);
}

/// Only names that their folder had when it was synced, and only the bytes that each file had when it was.
fn rebuild(synced: &Path, before: &Path, after: &Path) {
    let content = fs::read(synced.join(before.metadata().unwrap().ino().to_string())).unwrap_or_default();
    if !before.is_dir() {
        return fs::write(after, content).unwrap();
    }
    fs::create_dir(after).unwrap();
    for line in String::from_utf8(content).unwrap().lines() {
        let (_, name) = line.split_once(' ').unwrap();
        if before.join(name).exists() {
            rebuild(synced, &before.join(name), &after.join(name));
        }
    }
}

#[test]
fn an_accepted_task_and_its_attachment_survive_a_power_cut() {
    let mut world = World::default().with("LEMON_OMP_MIN_FREE_DISK", "1000T");
    let daemon = power_on(&world);
    world.write("notes/plan.txt", "As it was when queued");
    world.model.assign("Follow", [Step::bash("cp notes/plan.txt $OMP_SHARED/seen"), Step::say("Done.")]);
    let task = world.cli(&["start", "--queue", "--isolate", "Follow @notes/plan.txt"]).ok().stdout.trim().to_owned();
    cut_power(&world, daemon);

    world.write("notes/plan.txt", "Changed since");
    world.environment.remove("LEMON_OMP_MIN_FREE_DISK");
    assert_eq!(world.wait(&task).result.as_deref(), Some("Done."));
    assert_eq!(world.read(world.shared.join("seen")), "As it was when queued");
}

#[test]
fn a_claimed_task_does_not_run_again_after_a_power_cut() {
    let world = World::default();
    let daemon = power_on(&world);
    let task = world.start(&["--queue"], [Step::say("Slow").gated("cut")]);
    world.model.reach("cut");
    cut_power(&world, daemon);

    world.model.open("cut");
    assert_eq!(world.wait(&task).exit.map(|exit| exit.reason), Some(ExitReason::Stopped));
    assert_eq!(world.model.calls().len(), 1);
}

#[test]
fn a_model_call_is_on_the_disk_before_the_next_begins() {
    let world = World::default();
    let daemon = power_on(&world);
    let id = world.start(&[], [Step::bash("true"), Step::say("Slow").gated("never")]);
    world.model.reach("never");
    cut_power(&world, daemon);
    assert_paid_for(&world.show(&id), 1);
}

#[test]
fn a_revoked_token_stays_revoked_after_a_power_cut() {
    let world = World::default();
    let daemon = power_on(&world);
    world.token("leaked", &[]);
    world.token("kept", &[]);
    world.cli(&["token", "revoke", "leaked"]).ok();
    cut_power(&world, daemon);

    let tokens = world.json(&["token", "list"]).ok().json()["tokens"].take();
    let names: Vec<_> = tokens.as_array().unwrap().iter().map(|token| &token["name"]).collect();
    assert_eq!(names, ["kept"]);
}
