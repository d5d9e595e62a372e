//! Clients built on other people's libraries.

use std::io::Write;
use std::process::Stdio;

use crate::prelude::*;

#[test]
fn the_official_mcp_client_starts_approves_and_waits() {
    let world = World::default();
    world.cli(&["run", "From before"]).ok();
    world.cli(&["stop"]).ok();
    std::fs::remove_file(world.state.join("ledger.db")).unwrap();
    let prompt = script([Step::bash("touch wanted"), Step::bash("touch refused"), Step::say("Done by MCP.")]);
    let mut client = world.program("bun");
    client
        .arg("--no-install")
        .arg(project().join("tests/clients/mcp.ts"))
        .arg(installed("tests/clients/install", "node"));
    let seen = Ran::from(
        client.arg(built("lemon-omp")).args([prompt, script([Step::say("Slow").gated("never")])]).output().unwrap(),
    )
    .ok()
    .json();

    assert_eq!(
        (&seen["tools"][0]["name"], &seen["tools"][0]["inputSchema"]["required"]),
        (&json!("omp"), &json!(["action"]))
    );
    assert!(seen["stored"]["content"][0]["text"].as_str().unwrap().contains("From before"));
    assert_eq!((seen["questions"].as_array().unwrap().len(), &*world.sh("ls")), (2, "README.md\nwanted"));
    assert!(seen["waited"]["content"][0]["text"].as_str().unwrap().contains("Done by MCP."));
    assert_eq!(seen["waited"]["_meta"]["lemon-omp/details"]["session"]["approvalMode"], "write");
    assert!(!seen["progress"].as_array().unwrap().is_empty());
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
