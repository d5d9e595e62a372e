//! Flags, the environment and `config.toml`.

use crate::prelude::*;

fn max_sessions(world: &World) -> Value {
    let slots = world.json(&["status"]).ok().json()["maxSessions"].take();
    world.cli(&["stop"]).ok();
    slots
}

/// Settings need no omp, and asking it for its version is slow.
fn without_omp() -> World {
    World::default().with("LEMON_OMP_BIN", "/nowhere/omp")
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let world = without_omp();
    assert_eq!(max_sessions(&world), 4);
    world.write(world.state.join("config.toml"), "max_sessions = 5");
    assert_eq!(max_sessions(&world), 5);
    let world = world.with("LEMON_OMP_MAX_SESSIONS", "6");
    assert_eq!(max_sessions(&world), 6);
    let daemon = world.spawn(&["serve", "--max-sessions", "7"]);
    eventually("the daemon listens", || world.socket().exists().then_some(()));
    assert_eq!(max_sessions(&world), 7);
    Ran::from(daemon).ok();
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let world = without_omp();
    for text in ["\u{feff}# café\r\n\r\nmax_sessions = 9\r\n", "LEMON_OMP_MAX_SESSIONS = \" 9\"  # as in the shell"] {
        world.write(world.state.join("config.toml"), text);
        assert_eq!(max_sessions(&world), 9);
    }
}

#[test]
fn a_bad_value_or_an_unknown_key_stops_the_start_and_names_itself() {
    let world = without_omp().with("LEMON_OMP_MAX_SESSIONS", "2");
    let files = [
        ("max_sesions = 3", "unknown key \"max_sesions\""),
        ("max_sessions = 0", "max_sessions in"),
        ("approvals = \"always\"", "must be bridge or decline"),
        ("idle_timeout_ms = true", "idle_timeout_ms in"),
        ("max_sessions = 3\nLEMON_OMP_MAX_SESSIONS = 3", "the same setting"),
        ("retention = 90", "needs a unit"),
        ("retention = '6m'", "minutes or months"),
        ("max_time = '5M'", "minutes or months"),
        ("max_time = '1 30m'", "lacks its unit"),
        ("min_free_disk = 512", "needs a unit"),
        ("max_tokens = 50.000", "whole number"),
        ("labels = 'os=a,os=b'", "same key twice"),
        ("session_dir = '$HOME/sessions'", "no shell expands"),
        ("\nbin = /usr/bin/omp", "line 2"),
    ];
    for (text, cause) in files {
        world.write(world.state.join("config.toml"), text);
        for command in ["serve", "list", "doctor"] {
            world.cli(&[command]).exits(1).says(cause).says("config.toml");
        }
    }
    world.write(world.state.join("config.toml"), "");
    world.with("LEMON_OMP_IDLE_TIMEOUT_MS", "30m").cli(&["list"]).exits(1).says("LEMON_OMP_IDLE_TIMEOUT_MS is \"30m\"");
}

#[test]
fn an_unusable_session_folder_falls_back_to_the_files() {
    let world = World::default().with("LEMON_OMP_SESSION_DIR", "README.md/below-a-file");
    world.write(world.state.join("config.toml"), "session_dir = \"~/kept here\"");
    world.run(&[], [Step::say("Hello.")]);
    assert_eq!(world.home.join("kept here").read_dir().unwrap().count(), 1);
}

fn run_with(world: &World, variables: &[(&str, &str)], prompt: &str) -> Ran {
    world.command(&["run", "--json", prompt]).envs(variables.iter().copied()).spawn().unwrap().into()
}

fn two_calls() -> String {
    script([Step::bash("true"), Step::say("Done.")])
}

#[test]
fn words_and_units_are_read_in_any_case() {
    let world = World::default().with("LEMON_OMP_EXTENSIONS", "Off").with("LEMON_OMP_RETENTION", "90D");
    world.write("../tasks", r#"{"prompt": "Hello", "approvalMode": "Always-Ask"}"#);
    let started =
        world.json(&["start-many", "--tasks", "../tasks", "--thinking", "Low", "--max-time", "2H"]).ok().json();
    let session = &started["results"][0]["session"];
    assert_eq!(session["approvalMode"], "always-ask");
    assert_eq!(session["budget"]["maxTimeMs"], 7_200_000);
    world.cli(&["run", "--max-time", "5M", "Hello"]).exits(2).says("minutes or months");
    world.cli(&["run", "--max-time", "30", "Hello"]).exits(2).says("needs a unit");
}

#[test]
fn a_callers_limit_and_floor_hold_for_that_start_alone_and_from_afar() {
    let mut world = World::default();
    let limits = [("LEMON_OMP_MAX_TURNS", "1"), ("LEMON_OMP_MIN_APPROVAL_MODE", "write")];
    world.environment.extend(limits.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let url = format!("ws://{}", world.listen());
    world.environment.retain(|name, _| limits.iter().all(|(limit, _)| name != limit));
    assert_paid_for(&run_with(&world, &[], &two_calls()).ok().session(), 2);

    let token = world.token("far", &[]);
    let afar = [("LEMON_OMP_URL", &*url), ("LEMON_OMP_TOKEN", &token)];
    for place in [&[][..], &afar] {
        let own = [("LEMON_OMP_MAX_COST", "3"), ("LEMON_OMP_MIN_APPROVAL_MODE", "always-ask")];
        let session = run_with(&world, &[place, &own].concat(), "Hello").ok().json()["session"].take();
        assert_eq!(session["budget"]["maxCost"], 3.0);
        assert_eq!(session["approvalMode"], "always-ask");
    }
    let setup = [("LEMON_OMP_WORKTREE_SETUP", "true")];
    run_with(&world, &[&afar[..], &setup].concat(), "Hello").exits(1).says("WORKTREE_SETUP cannot take effect");
}

#[test]
fn the_command_that_starts_the_daemon_lowers_no_floor_for_others() {
    let world = World::default();
    world.write(world.state.join("config.toml"), "min_approval_mode = 'always-ask'");
    run_with(&world, &[("LEMON_OMP_MIN_APPROVAL_MODE", "yolo")], "Hello").ok();
    let started = world.wire().call("omp.sessions.start", json!({"cwd": world.repo, "prompt": "Hello"}));
    assert_eq!(started["session"]["approvalMode"], "always-ask");
    world
        .command(&["doctor"])
        .env("LEMON_OMP_MAX_SESSIONS", "8")
        .spawn()
        .map(Ran::from)
        .unwrap()
        .exits(1)
        .says("cannot take effect");
}

#[test]
fn a_task_that_outlives_its_daemon_still_loads_no_extension_and_declines_approvals() {
    let mut world = World::default().with("LEMON_OMP_EXTENSIONS", "off").with("LEMON_OMP_APPROVALS", "decline");
    let loaded = world.shared.join("loaded");
    world.write(".omp/extensions/mark.ts", format!("export default () => Bun.write({loaded:?}, '');"));
    world.write(world.state.join("config.toml"), "min_free_disk = '1000T'");
    let id = world.start(&["--queue", "--approval-mode", "always-ask"], [Step::bash("touch ran"), Step::say("Done.")]);
    world.cli(&["stop"]).ok();
    world.write(world.state.join("config.toml"), "");
    world.environment.remove("LEMON_OMP_EXTENSIONS");
    world.environment.remove("LEMON_OMP_APPROVALS");
    assert_eq!(world.wait(&id).last_turn, Some(TurnOutcome::Completed));
    assert!(!loaded.exists() && !world.repo.join("ran").exists());
}

#[test]
fn an_edited_file_holds_for_the_next_start() {
    let world = World::default();
    let mut wire = world.wire();
    world.write(world.state.join("config.toml"), "max_turns = 1\nmax_sessions = 2");
    let started = wire.call("omp.sessions.start", json!({"cwd": world.repo, "prompt": two_calls()}));
    assert_paid_for(&world.wait(started["session"]["id"].as_str().unwrap()), 1);
    assert_eq!(max_sessions(&world), 2);
}

#[test]
fn what_cannot_take_effect_stops_a_start_and_nothing_else() {
    let mut world = without_omp().with("LEMON_OMP_MAX_QUEUED", "5");
    world.cli(&["list"]).ok();
    world.environment.remove("LEMON_OMP_MAX_QUEUED");
    let files = [
        ("max_cost = 'much'", "max_cost in"),
        ("listen = 0", "lemon-omp restart"),
        ("max_queued = 6", "started with LEMON_OMP_MAX_QUEUED"),
    ];
    for (text, cause) in files {
        world.write(world.state.join("config.toml"), text);
        world.cli(&["start", "Hello"]).exits(1).says(cause);
        world.cli(&["list"]).ok();
    }
    world.write(world.state.join("config.toml"), "");
    let variables = [
        ("LEMON_OMP_DAILY_COST", "1", "lemon-omp restart"),
        ("LEMON_OMP_MAX_COST", "much", "must be dollars"),
        ("LEMON_OMP_MAX_COSTS", "1", "is not a setting"),
    ];
    for (name, value, cause) in variables {
        run_with(&world, &[(name, value)], "Hello").exits(1).says(name).says(cause);
        Ran::from(world.command(&["list"]).env(name, value).spawn().unwrap()).ok();
    }
}

#[test]
fn a_worker_and_its_set_up_get_their_own_callers_variables_and_none_is_stored() {
    let world =
        World::default().with("LEMON_OMP_SPARES", "1").with_for_workers("FIRST", "").with_for_workers("SECOND", "");
    run_with(&world, &[("FIRST", "one"), ("LEMON_OMP_WORKTREE_SETUP", "false")], "Hello").ok();
    let world = world.with("SECOND", "two").with("UNUSED_SECRET", "never-on-disk");
    world.run(&[], [Step::bash("echo [$FIRST$SECOND] > $OMP_SHARED/worker"), Step::say("Done.")]);
    assert_eq!(world.read(world.shared.join("worker")), "[two]\n");

    world.write(world.state.join("config.toml"), "worktree_setup = 'echo [$FIRST$SECOND] > $OMP_SHARED/set-up'");
    world.run(&["--isolate", "--queue", "--idempotency-key", "once"], [Step::say("Done.")]);
    assert_eq!(world.read(world.shared.join("set-up")), "[two]\n");
    world.sh(&format!("! grep -r never-on-disk '{}'", world.root().display()));
}

#[test]
fn models_are_those_of_the_callers_keys() {
    let world = World::default()
        .with_wrapper(r#"echo "{\"models\": [{\"provider\": \"$KEY\", \"id\": \"m\", \"selector\": \"$KEY/m\"}]}""#);
    let world = world.with("KEY", "old");
    world.cli(&["models"]).ok().says("old/m");
    world.with("KEY", "new").cli(&["models"]).ok().says("new/m");
}

#[test]
fn a_task_that_outlives_its_daemon_borrows_only_provider_keys_and_says_so() {
    // A confined worker gets neither variable.
    let world = World::default().with_sandbox(SandboxLevel::Off);
    world.write(world.state.join("config.toml"), "min_free_disk = '1000T'");
    let id =
        world.start(&["--queue"], [Step::bash("echo [$PROJECT_API_KEY$OPENAI_ORG_ID] > ~/seen"), Step::say("Done.")]);
    world.cli(&["stop"]).ok();
    world.write(world.state.join("config.toml"), "");
    let world = world.with("PROJECT_API_KEY", "secret").with("OPENAI_ORG_ID", "provider");
    let notices = format!("{:?}", world.wait(&id).notices);
    assert_eq!(world.read(world.home.join("seen")), "[provider]\n");
    assert!(notices.contains("before a restart") && notices.contains("OPENAI_ORG_ID"), "{notices}");
}

#[test]
fn the_notify_command_can_use_the_daemon_and_a_worker_still_cannot() {
    let list = format!("'{}' list --all", built("lemon-omp").display());
    let world = World::default().with("LEMON_OMP_NOTIFY", format!("{list} > ~/new 2>&1; mv ~/new ~/heard"));
    // A sandbox would keep the socket out of the worker's reach, and this is about the daemon's own refusal.
    let world = world.with_sandbox(SandboxLevel::Off);
    let from_worker = format!("{list} --state-dir '{}' > $OMP_SHARED/refused 2>&1", world.state.display());
    let session = world.run(&[], [Step::bash(&from_worker), Step::say("Done.")]);
    let heard = eventually("it has run", || std::fs::read_to_string(world.home.join("heard")).ok());
    assert!(heard.contains(&*session.id), "{heard}");
    assert!(world.read(world.shared.join("refused")).contains("a worker cannot use"));
}
