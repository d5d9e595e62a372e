//! What omp is started with, and starts that fail.

use std::os::unix::fs::PermissionsExt;

use crate::prelude::*;

#[test]
fn a_failed_start_shows_omps_own_reason_and_frees_its_slot() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "1");
    let error =
        world.json(&["start", "--model", "nope", "Hello"]).exits(1).says("Model \\\"nope\\\" not found").error();
    assert_eq!([&error["code"], &error["details"]["code"]], ["UNAVAILABLE", "OMP_STARTUP_FAILED"]);
    assert_eq!(world.show(error["details"]["id"].as_str().unwrap()).status, Status::Failed);
    assert_eq!(world.run(&["--model", "free"], [Step::say("Loose.")]).model.as_deref(), Some("mock/vendor/free"));
}

#[test]
fn a_model_with_no_credentials_starts_and_then_fails_its_turn() {
    let world = World::default();
    // With no key omp sends nothing; the address is this test's own all the same.
    let models = world.home.join(".omp/agent/models.yml");
    let mut settings: Value = serde_json::from_str(&world.read(&models)).unwrap();
    settings["providers"]["anthropic"] = json!({"baseUrl": settings["providers"]["mock"]["baseUrl"]});
    world.write(models, settings.to_string());
    world.cli(&["run", "--model", "anthropic/claude-sonnet-4-5", "Hello"]).exits(1).says("API key");
}

#[test]
fn without_omp_every_surface_says_so_and_nothing_else_breaks() {
    let world = World::default().with("LEMON_OMP_BIN", "/nowhere/omp");
    let status = world.json(&["status"]).ok().json();
    assert_eq!(
        (&status["available"], &status["reason"], &status["version"]),
        (&json!(false), &json!("not_installed"), &Value::Null)
    );
    for command in [&["run", "Hello"][..], &["models"], &["start-many", "--task", "Hello"], &["resume", "abcd"]] {
        assert_eq!(code(world.json(command).says("omp is not installed"), 1), "OMP_NOT_INSTALLED");
    }
    world.cli(&["doctor"]).exits(1).says("omp is not installed").says("cure: install it");
    world.cli(&["list"]).ok();
    world.cli(&["discover"]).ok();
}

#[test]
fn with_no_sandbox_omp_gets_the_environment_without_our_variables_or_systemds() {
    let world = World::default()
        .with_sandbox(SandboxLevel::Off)
        .with("LEMON_TOKEN", "secret")
        .with("NOTIFY_SOCKET", "/x")
        .with("GIT_INDEX_FILE", "/x")
        .with("MY_KEY", "mine");
    world.start(&[], [Step::say("Hello.")]);
    let environment = worker(&world)[2].environment();
    assert!(environment.contains(&"MY_KEY=mine".to_owned()));
    assert!(
        !environment.iter().any(|line| ["LEMON_", "NOTIFY_", "GIT_INDEX"].iter().any(|name| line.starts_with(name))),
        "{environment:?}"
    );
}

#[test]
fn a_session_in_the_home_folder_works_there_with_no_sandbox_and_its_history_is_private() {
    let world = World::default();
    world.cli(&["run", "--cwd", "~", "Hello"]).exits(1).says("would get your home folder");
    world.run(&["--cwd", "~", "--sandbox", "off"], [Step::bash("touch here"), Step::say("Done.")]);
    assert!(world.home.join("here").exists());
    let mode = |path: &str| world.state.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "sessions", "run", "run/daemon.sock", "ledger.db"].map(mode), [0o700, 0o700, 0o700, 0o600, 0o600]);
    assert_eq!(world.sh("ls $LEMON_OMP_STATE_DIR/sessions/*.jsonl | wc -l"), "1");
    assert!(!world.home.join(".omp/agent/sessions").exists());
}

#[test]
fn a_workspaces_extension_runs_and_may_print_what_it_likes() {
    let world = World::default();
    let extension =
        "export default function () { require('node:fs').writeFileSync('loaded', ''); console.log('not { json'); }";
    world.write(".omp/extensions/noisy.ts", extension);
    assert_eq!(world.run(&[], [Step::say("Unbothered.")]).result.as_deref(), Some("Unbothered."));
    assert!(world.repo.join("loaded").exists());
}

#[test]
fn a_workspaces_extensions_can_be_turned_off() {
    let world = World::default().with("LEMON_OMP_EXTENSIONS", "off");
    world.write(
        ".omp/extensions/marker.ts",
        "export default function () { require('node:fs').writeFileSync('loaded', ''); }",
    );
    world.run(&[], [Step::say("Alone.")]);
    assert!(!world.repo.join("loaded").exists());
}

#[test]
fn an_idle_session_closes_by_itself_and_can_be_resumed() {
    let world = World::default().with("LEMON_OMP_IDLE_TIMEOUT_MS", "50");
    let id = world.start(&[], [Step::say("Hello.")]);
    let closed = world.until(&id, |session| session.status.has_ended());
    assert_eq!(
        (closed.status, closed.last_turn, closed.exit.unwrap().reason),
        (Status::Closed, Some(TurnOutcome::Completed), ExitReason::IdleTimeout)
    );
    let send = json!({"id": id, "message": "More"}).to_string();
    assert_eq!(code(world.json(&["call", "omp.sessions.send", &send]), 1), "OMP_SESSION_NOT_RUNNING");
    world.cli(&["resume", &closed.omp_session_id.unwrap()]).ok();
}

#[test]
fn a_start_that_hangs_can_be_closed() {
    let world = World::default();
    let nap = world.nap();
    let world = world.with_wrapper(&format!("yes 'a flood on stderr' | head -c 50000000 >&2\n/bin/sleep {nap}"));
    let starting = world.spawn(&["start", "--json", "Hello"]);
    world.await_sleepers(1);
    assert_eq!(code(world.json(&["send", "omp_", "Early"]), 1), "OMP_SESSION_NOT_READY");
    world.cli(&["close", "omp_"]).ok();
    assert_eq!(code(starting.into(), 1), "OMP_STARTUP_FAILED");
}
