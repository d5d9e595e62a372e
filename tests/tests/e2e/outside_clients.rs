//! Clients built on other people's libraries.

use std::io::Write;
use std::process::Stdio;

use crate::prelude::*;

#[test]
fn the_official_mcp_client_starts_approves_and_waits() {
    let world = World::default();
    world.cli(&["run", "From before"]).ok();
    world.cli(&["stop"]).ok();
    world.forget_ledger();
    let prompt = script([
        Step::bash("touch wanted"),
        Step::bash("touch refused"),
        Step::ask("Tabs?", &["yes", "no"]),
        Step::say("Done by MCP."),
    ]);
    let slow = script([Step::say("Slow").gated("never")]);
    let seen = bun_client(&world, "mcp.ts", &[built("lemon-omp").to_str().unwrap(), &prompt, &slow]);

    assert_eq!(
        (&seen["tools"][0]["name"], &seen["tools"][0]["inputSchema"]["required"]),
        (&json!("omp"), &json!(["action"]))
    );
    assert!(seen["stored"]["content"][0]["text"].as_str().unwrap().contains("From before"));
    assert_eq!((seen["questions"].as_array().unwrap().len(), &*world.sh("ls")), (3, "README.md\nwanted"));
    assert!(world.model.calls().iter().any(|call| call.mentions("Answer: no")));
    assert!(seen["waited"]["content"][0]["text"].as_str().unwrap().contains("Done by MCP."));
    assert_eq!(seen["waited"]["_meta"]["lemon-omp/details"]["session"]["approvalMode"], "write");
    assert!(!seen["progress"].as_array().unwrap().is_empty());
    let task = &seen["review"]["structuredContent"]["tasks"][0];
    assert_eq!(
        (&task["id"], &task["state"]),
        (&seen["added"]["structuredContent"]["tasks"][0]["id"], &json!("dropped"))
    );
    assert_eq!(seen["afterAbort"]["structuredContent"]["session"]["status"], "running");
    assert_eq!(
        (&seen["failure"]["isError"], &seen["failure"]["structuredContent"]["error"]),
        (&json!(true), &json!("not_found"))
    );
}

#[test]
#[ignore = "needs Python"]
fn the_python_example_runs_a_turn_and_approves() {
    let mut world = World::default();
    let url = format!("ws://{}/ws", world.listen());
    let mut client = world.program(installed("tests/clients/install", "python").join("python"));
    client
        .arg(project().join("docs/examples/client.py"))
        .args([".", &script([Step::bash("touch ran"), Step::say("Done in Python.")])]);
    let mut client = client
        .env("LEMON_OMP_URL", url)
        .env("LEMON_OMP_TOKEN", world.token("python", &["--owner", "bot"]))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    client.stdin.take().unwrap().write_all(b"y\n").unwrap();
    Ran::from(client).ok().says("command: touch ran").says("Done in Python. ($0.009)");
    assert_eq!((world.repo.join("ran").exists(), world.show("omp_").status), (true, Status::Closed));
}

fn bun_client(world: &World, name: &str, arguments: &[&str]) -> Value {
    let mut client = world.program("bun");
    client
        .arg("--no-install")
        .arg(project().join("tests/clients").join(name))
        .arg(installed("tests/clients/install", "node"));
    Ran::from(client.args(arguments).output().unwrap()).ok().json()
}

#[test]
fn the_acp_sdk_prompts_permits_cancels_and_loads() {
    let world = World::default();
    let prompts =
        [script([Step::bash("touch wanted"), Step::say("Done by ACP.")]), script([Step::say("Slow").gated("never")])];
    let seen = bun_client(&world, "acp.ts", &[built("lemon-omp").to_str().unwrap(), &prompts[0], &prompts[1]]);
    assert_eq!(
        (&seen["stopReasons"], &seen["texts"][0]),
        (&json!(["end_turn", "cancelled"]), &json!(["Done by ACP.", "Slow"]))
    );
    assert!(seen["questions"][0].as_str().unwrap().contains("asks to run bash") && world.repo.join("wanted").exists());
    assert_eq!(seen["texts"][1][0], "Done by ACP.");
}

#[test]
fn acpx_prompts_permits_cancels_and_loads() {
    let world = World::default();
    let acpx = |arguments: &[&str]| {
        let mut command = world.program("bun");
        command.arg("--no-install").arg(installed("tests/clients/install", "node").join("acpx/dist/cli.js"));
        command.args(["--ttl", "1", "--agent", &format!("{} acp --approval-mode write", built("lemon-omp").display())]);
        command.args(arguments).spawn().unwrap()
    };
    // acpx ends all that its agent has started, so a daemon of the agent's could stop under one of our commands.
    world.cli(&["list"]).ok();
    Ran::from(acpx(&["sessions", "new"])).ok();
    Ran::from(acpx(&["--approve-all", &script([Step::bash("touch wanted"), Step::say("Done by acpx.")])]))
        .ok()
        .says("Done by acpx.");
    let slow = acpx(&[&script([Step::say("Slow").gated("never")])]);
    world.model.reach("never");
    Ran::from(acpx(&["cancel"])).ok();
    Ran::from(slow).says("cancelled");
    eventually("acpx has let its agent go", || world.json(&["list"]).json()["sessions"][0].is_null().then_some(()));
    Ran::from(acpx(&["--deny-all", &script([Step::bash("touch refused"), Step::say("Denied.")])])).says("Denied.");
    assert!(world.model.last_call().mentions("Done by acpx."));
    assert_eq!(world.sh("ls"), "README.md\nwanted");
}

#[test]
fn an_nrepl_client_evaluates_against_a_live_session() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Working").gated("go")]);
    world.model.reach("go");
    let forms = ["(displayln \"grün\") *session*", "(car 1)", "(define (system-prompt text) \"From nREPL.\")"];
    let seen =
        bun_client(&world, "nrepl.ts", &[&[world.state.join("run/nrepl.sock").to_str().unwrap()], &forms[..]].concat());
    assert_eq!(seen["ops"], json!(["clone", "close", "describe", "eval", "interrupt"]));
    assert_eq!([&seen["answers"][0][0]["out"], &seen["answers"][0][1]["value"]], ["grün\n", &format!("{id:?}")]);
    assert!(seen["answers"][1][0]["err"].as_str().unwrap().contains("car"));
    assert_eq!(seen["status"], json!(["session-closed", "done"]));
    world.model.open("go");
    world.wait(&id);
    world.tell(&id, "Next");
    assert_eq!(world.model.last_call().messages[0].1, "From nREPL.");
}
