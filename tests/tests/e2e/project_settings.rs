//! A repository's `.lemon/config.toml`: `init` proposes it, and only its trusted text is in force.

use crate::prelude::*;

const FILE: &str = ".lemon/config.toml";

#[test]
fn init_writes_and_trusts_only_what_it_has_shown_and_never_overwrites() {
    let world = World::default();
    world.write("pkg/Makefile", "test:\n\ttrue\n");
    world.write(".lemon/init.scm", "(define unseen 1)");
    world.sh("git add pkg && git commit -qm Make; touch Cargo.toml");

    world.cli(&["init"]).exits(1).says("│ check = \"(cd pkg && make test)\"").says("nothing was written");
    assert!(!world.repo.join(FILE).exists());
    let written = world.json(&["init", "--yes", "--cwd", "pkg"]).ok().json();
    assert_eq!(written["settings"]["text"], world.read(FILE));
    assert_eq!([&written["trusted"], &written["path"]], [&json!(true), &json!(null)]);

    world.write(FILE, "check = 'mine'\n");
    world.cli(&["init", "--yes"]).exits(1).says("exists already");
    assert_eq!(world.read(FILE), "check = 'mine'\n");
    world.cli(&["init", "--yes", "--cwd", world.home.to_str().unwrap()]).exits(1).says("git init");
}

#[test]
fn trust_shows_both_files_and_records_them_only_as_they_were_shown() {
    let world = World::default();
    world.cli(&["trust", "--yes"]).exits(1).says("lemon-omp init");
    world.write(FILE, "chek = 'make test'\n");
    world.cli(&["trust", "--yes"]).exits(1).says("did you mean check?");

    world.write(FILE, "check = 'make test'\n");
    world.write(".lemon/init.scm", "(define answer 42)");
    world.cli(&["trust"]).exits(1).says("│ check = 'make test'").says("│ (define answer 42)");
    let shown = world.wire().call("omp.scripts.trust", json!({"cwd": world.repo}));
    world.write(FILE, "check = 'true'\n");
    let late = world.wire().ask("omp.scripts.trust", json!({"cwd": world.repo, "confirm": shown["confirm"]}));
    assert_eq!(late["ok"], false);
    world.write(".lemon/init.scm", "(define");
    world.cli(&["trust", "--yes"]).exits(1);
    world.cli(&["trust", "--revoke"]).exits(1).says("nothing in");

    world.write(".lemon/init.scm", "(define answer 42)");
    world.cli(&["trust", "--yes"]).ok().says("config.toml").says("init.scm");
    world.sh("git worktree add -q ../linked");
    world.cli(&["trust", "--revoke", "--cwd", "../linked"]).exits(1).says("holds here");
    world.cli(&["trust", "--revoke"]).ok();
    world.cli(&["trust", "--revoke"]).exits(1);
}

/// The check that a task gets if it is added in this folder, or the refusal.
fn check_in(world: &World, folder: &str) -> String {
    let task = json!({"cwd": world.repo.join(folder), "prompt": "Hello", "model": "stand/in"});
    let answer = world.wire().ask("omp.tasks.add", json!({"tasks": [task]}));
    match answer["ok"].as_bool() {
        Some(true) => answer["payload"]["tasks"][0]["checkCommand"].as_str().unwrap_or("none").to_owned(),
        _ => format!("{}", answer["error"]),
    }
}

#[test]
fn a_task_gets_the_trusted_text_or_is_refused_wherever_in_the_repository_it_begins() {
    let world = World::default().with_stand_in();
    world.write("pkg/file", "");
    world.sh("git add . && git commit -qm Package; git worktree add -q ../linked");
    assert_eq!(check_in(&world, "."), "none");
    world.write(FILE, "check = 'make test'\r\n");
    assert!(check_in(&world, "pkg").contains("is not trusted"));

    world.cli(&["trust", "--yes"]).ok();
    assert_eq!([check_in(&world, "pkg"), check_in(&world, "../linked")], ["make test"; 2]);
    world.write(format!("../linked/{FILE}"), "check = 'true'\n");
    assert!(check_in(&world, "../linked").contains("differs from the text that was trusted"));
    world.cli(&["trust", "--yes", "--cwd", "../linked"]).ok();
    assert_eq!([check_in(&world, "."), check_in(&world, "../linked")], ["make test", "true"]);

    world.sh("mv .lemon pkg");
    assert_eq!(check_in(&world, "."), "make test");
    assert!(check_in(&world, "pkg").contains("only at a checkout's root"));
    world.cli(&["trust", "--revoke"]).ok();
    assert_eq!(check_in(&world, "."), "none");
}
