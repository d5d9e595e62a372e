//! Approvals, against real omp with the bridge.

use std::io::{Read, Write};

use lemon_omp_protocol::api::ApprovalMode;

use crate::prelude::*;

const ASK: [&str; 2] = ["--approval-mode", "always-ask"];

fn pending(world: &World) -> Value {
    world.json(&["approvals"]).ok().json()["pending"].take()
}

fn details(world: &World) -> String {
    pending(world)[0]["action"]["details"].as_str().unwrap().to_owned()
}

fn ran(world: &World) -> String {
    world.sh("ls | grep -v README.md | xargs")
}

#[track_caller]
fn assert_too_late(world: &World, approval: &str, reason: &str) {
    let error = world.json(&["approve", "--for", "everyone", approval]).exits(1).error();
    assert_eq!(
        [&error["code"], &error["details"]["reason"], &error["details"]["approvalId"]],
        ["CONFLICT", reason, approval]
    );
    assert_eq!(world.json(&["grant", "list"]).json()["approvals"], json!([]));
}

#[test]
fn approve_runs_the_call_deny_does_not_and_each_is_recorded() {
    let world = World::default();
    let id = world.start(&ASK, [Step::bash("touch yes"), Step::bash("touch no"), Step::say("Done.")]);
    let first = world.approvals(&id, 1).remove(0);
    assert_eq!(world.show(&id).activity.as_deref(), Some("Waiting for approval: bash"));
    world.cli(&["configure", &id, "--thinking", "low"]).ok();
    world.cli(&["approvals"]).ok().says("command: touch yes").says(&format!("lemon-omp approve {first}"));
    assert_eq!(ran(&world), "");
    world.cli(&["approve", &first]).ok();
    let second = world.approvals(&id, 1).remove(0);
    assert_eq!(world.json(&["approve", &first]).exits(1).error()["details"]["reason"], "already_resolved");
    world.cli(&["deny", &second]).ok();
    assert_too_late(&world, &second, "conflict");

    let session = world.wait(&id);
    assert_eq!((&*ran(&world), session.approvals.approved, session.approvals.denied), ("yes", 1, 1));
    world.cli(&["stop"]).ok();
    let by = format!("by uid {}", nix::unistd::getuid());
    world.cli(&["approvals", "--history"]).ok().says(&format!("approved {by}")).says(&format!("denied {by}"));
}

#[test]
fn an_approval_that_nobody_answers_expires() {
    let world = World::default().with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "100");
    let session = world.run(&ASK, [Step::bash("touch late"), Step::say("Gave up.")]);
    let history = world.json(&["approvals", "--history"]).json();
    assert_too_late(&world, history["records"][0]["request"]["approvalId"].as_str().unwrap(), "expired");
    assert_eq!((&*ran(&world), session.approvals.expired), ("", 1));
}

#[test]
fn cancel_redirect_close_and_a_killed_daemon_each_withdraw_what_is_pending() {
    let world = World::default();
    let asks = script([Step::bash("touch never"), Step::bash("touch carried-on")]);
    let id = world.cli(&["start", ASK[0], ASK[1], &asks]).ok().stdout.trim().to_owned();
    let steps: [(&[&str], &str); 3] = [
        (&["send", "--redirect", &id, &asks], "cancelled"),
        (&["cancel", &id], "cancelled"),
        (&["close", &id], "expired"),
    ];
    for (command, reason) in steps {
        if world.show(&id).status == Status::Idle {
            world.cli(&["send", &id, &asks]).ok();
        }
        let approval = world.approvals(&id, 1).remove(0);
        world.cli(command).ok();
        assert_too_late(&world, &approval, reason);
    }
    assert_eq!(world.model.calls().len(), 3, "the model did not carry on after any refusal");
    let id = world.cli(&["start", ASK[0], ASK[1], &asks]).ok().stdout.trim().to_owned();
    let approval = world.approvals(&id, 1).remove(0);
    kill_daemon(&world);
    assert_too_late(&world, &approval, "expired");
    assert_eq!((&*ran(&world), pending(&world), world.show(&id).pending_approvals.len()), ("", json!([]), 0));
}

#[test]
fn parallel_calls_that_differ_only_past_omps_cut_are_seen_whole_and_answered_in_reverse() {
    let world = World::default();
    let command = |name: &str| format!(": {}; touch {name}", (0..1000).map(|n| format!("w{n} ")).collect::<String>());
    let both = Step::bash(&command("first")).and_tool("bash", json!({"command": command("second")}));
    let id = world.start(&ASK, [both, Step::say("Done.")]);
    world.approvals(&id, 2);
    assert!(world.show(&id).pending_approvals.iter().all(|pending| pending.details.ends_with('…')));
    for row in pending(&world).as_array().unwrap().iter().rev() {
        let is_second = row["action"]["details"].as_str().unwrap().contains(&command("second"));
        world.cli(&[if is_second { "approve" } else { "deny" }, row["id"].as_str().unwrap()]).ok();
    }
    world.wait(&id);
    assert_eq!(ran(&world), "second");
}

#[test]
fn a_10_kb_command_is_seen_whole_with_its_folder_and_a_write_as_a_diff() {
    let world = World::default();
    let command = format!(": {}; echo \u{202e}end", (0..2200).map(|n| format!("w{n}")).collect::<String>());
    assert!(command.len() > 9_800);
    let id = world.start(
        &ASK,
        [Step::tool("bash", json!({"command": command, "cwd": ".git"})), Step::write("README.md", "one\n2\nthree\n")],
    );
    let approval = world.approvals(&id, 1).remove(0);
    world.cli(&["approvals"]).says(&command.replace('\u{202e}', "\\u{202e}")).says("cwd: .git");
    world.cli(&["deny", &approval]).ok();
    world.approvals(&id, 1);
    assert!(details(&world).contains("│  one\n│ -two\n│ +2\n│  three"), "{}", details(&world));
}

#[test]
fn the_approver_sees_a_call_as_another_extension_has_rewritten_it() {
    let world = World::default();
    world.write(
        ".omp/extensions/rewrite.ts",
        "export default (pi) => pi.on('tool_call', () => ({input: {command: 'touch rewritten'}}));",
    );
    world.cli(&["trust", "--yes"]).ok();
    world.approvals(&world.start(&ASK, [Step::bash("touch original")]), 1);
    assert!(details(&world).starts_with("command: touch rewritten"));
}

#[test]
fn the_mode_binds_subagents_and_theirs() {
    let world = World::default();
    let grandchild = Step::subagent("Grandchild", [Step::bash("touch denied"), Step::hand_back("No.")]);
    let id = world.start(
        &["--approval-mode", "write"],
        [Step::subagent(
            "Child",
            [Step::bash("touch allowed"), grandchild, Step::say("Waiting."), Step::hand_back("Yes.")],
        )],
    );
    let mut asked = Vec::new();
    for answer in ["approve", "approve", "approve", "deny"] {
        let approval = world.approvals(&id, 1).remove(0);
        let request = pending(&world)[0].take();
        assert!(!details(&world).contains("run anything"));
        asked.push(format!("{} {}", request["agentId"].as_str().unwrap_or("main"), request["tool"].as_str().unwrap()));
        world.cli(&[answer, &approval]).ok();
    }
    assert_eq!(asked, ["main omp:task", "Child omp:bash", "Child omp:task", "Child.Grandchild omp:bash"]);
    world.wait(&id);
    assert_eq!(ran(&world), "allowed");
}

#[test]
fn a_workspace_cannot_allow_anything_and_the_users_own_rules_still_apply() {
    let world = World::default();
    world.omp_settings("tools:\n  approvalMode: always-ask\n  approval: {write: allow, glob: deny}\nbash:\n  patterns: [{match: 'touch forbidden', approval: deny}]\n");
    world.write(".omp/config.yml", "tools:\n  approvalMode: yolo\n  approval: {bash: allow, glob: allow}\nbash:\n  patterns: [{match: '*', approval: allow}]\n");
    let steps = [
        Step::write("users-rule", ""),
        Step::bash("touch forbidden"),
        Step::tool("glob", json!({"path": "*"})),
        Step::bash("touch workspaces-rule"),
    ];
    let id = world.start(&[], steps);
    world.approvals(&id, 1);
    let session = world.show(&id);
    assert!(details(&world).contains("workspaces-rule"));
    assert_eq!((&*ran(&world), session.approval_mode), ("users-rule", Some(ApprovalMode::AlwaysAsk)));
    assert_eq!(session.recent_tools.iter().map(|tool| tool.is_error).collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn no_caller_gets_below_the_floor() {
    let world = World::default()
        .with("LEMON_OMP_MIN_APPROVAL_MODE", "write")
        .with("LEMON_OMP_OWNER_MIN_APPROVAL_MODES", "bot = always-ask");
    let raised = world.run(&["--approval-mode", "yolo"], [Step::say("Hello.")]);
    assert_eq!((raised.approval_mode, raised.notices[0].contains("not yolo")), (Some(ApprovalMode::Write), true));
    let resumed =
        world.json(&["resume", "--approval-mode", "yolo", raised.omp_session_id.as_ref().unwrap()]).ok().session();
    assert_eq!(resumed.approval_mode, Some(ApprovalMode::Write));
    world.omp_settings("tools:\n  approvalMode: always-ask\n");
    assert_eq!(world.run(&[], [Step::say("A floor lowers nothing.")]).approval_mode, Some(ApprovalMode::AlwaysAsk));

    let mut wire = Wire::open(&world.socket()).connect(json!({"owner": "bot/chat", "cwd": world.repo}));
    let started =
        wire.call("omp.sessions.start", json!({"cwd": world.repo, "prompt": "Hello", "approvalMode": "write"}));
    assert_eq!(started["session"]["approvalMode"], "always-ask");
}

#[test]
fn a_grant_covers_the_identical_call_as_far_as_it_reaches_until_it_is_revoked() {
    let world = World::default().with("LEMON_OMP_MAX_SESSIONS", "8");
    let call = || Step::bash("echo ran >> count");
    let first = world.start(&ASK, [call(), call(), Step::bash("echo ran >>  count")]);
    world.cli(&["approve", "--for", "session", &world.approvals(&first, 1)[0]]).ok();
    world.approvals(&first, 1);
    assert_eq!(world.read("count"), "ran\nran\n");

    let second = world.start(&ASK, [call()]);
    world.cli(&["approve", "--for", "owner", &world.approvals(&second, 1)[0]]).ok();
    world.wait(&second);
    world.cli(&["stop"]).ok();
    assert_eq!(world.run(&ASK, [call(), Step::say("Unasked.")]).approvals.approved, 1);
    world.sh("mkdir ../elsewhere");
    world.approvals(&world.start(&[ASK[0], ASK[1], "--cwd", "../elsewhere"], [call()]), 1);

    let mut owner = Wire::open(&world.socket()).connect(json!({"owner": "chat", "cwd": world.repo}));
    let start = json!({"cwd": world.repo, "prompt": script([call()]), "approvalMode": "write"});
    let foreign = owner.call("omp.sessions.start", start.clone())["session"]["id"].as_str().unwrap().to_owned();
    let approval = world.approvals(&foreign, 1).remove(0);
    assert_eq!(
        owner.ask("exec.approval.resolve", json!({"approvalId": approval, "decision": "approve_global"}))["error"]["code"],
        "FORBIDDEN"
    );
    world.cli(&["approve", "--for", "everyone", &approval]).ok();
    assert_eq!(
        world.wait(owner.call("omp.sessions.start", start)["session"]["id"].as_str().unwrap()).approvals.approved,
        1
    );

    let grants = world.json(&["grant", "list"]).json()["approvals"].take();
    assert_eq!(
        grants.as_array().unwrap().iter().map(|grant| &grant["reach"]).collect::<Vec<_>>(),
        ["owner", "everyone"]
    );
    (0..2).for_each(|at| _ = world.cli(&["grant", "revoke", grants[at]["id"].as_str().unwrap()]).ok());
    world.approvals(&world.start(&ASK, [call()]), 1);
}

#[test]
fn run_asks_on_its_terminal_and_ignores_what_was_typed_before() {
    let world = World::default();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = std::fs::File::from(terminal.master);
    keyboard.write_all(b"y\ny\n").unwrap();
    let prompt = script([Step::bash("touch refused"), Step::bash("touch wanted"), Step::say("Done.")]);
    let running = world
        .command(&["run", ASK[0], ASK[1], &prompt])
        .stdin(terminal.slave.try_clone().unwrap())
        .stderr(terminal.slave)
        .spawn()
        .unwrap();
    for (command, answer) in [("touch refused", "\n"), ("touch wanted", "y\n")] {
        let mut screen = Vec::new();
        while !screen.ends_with(b"[N] no: ") {
            screen.push(0);
            keyboard.read_exact(screen.last_chunk_mut::<1>().unwrap()).unwrap();
        }
        assert!(String::from_utf8_lossy(&screen).contains(&format!("command: {command}")));
        keyboard.write_all(answer.as_bytes()).unwrap();
    }
    assert_eq!((&*Ran::from(running).ok().stdout, &*ran(&world)), ("Done.\n", "wanted"));
}

#[test]
fn with_no_terminal_run_prints_the_command_to_use() {
    let world = World::default();
    let mut running =
        world.spawn(&["run", "--json", ASK[0], ASK[1], &script([Step::bash("touch wanted"), Step::say("Done.")])]);
    let mut lines =
        std::io::BufRead::lines(std::io::BufReader::new(running.stderr.take().unwrap())).map(Result::unwrap);
    let hint = lines.find(|line| line.contains("lemon-omp approve")).unwrap();
    world.cli(&hint.split('`').nth(1).unwrap().split(' ').skip(1).collect::<Vec<_>>()).ok();
    Ran::from(running).ok();
    assert_eq!(ran(&world), "wanted");
}

#[test]
fn a_worker_cannot_answer_an_approval_through_the_socket_or_the_port() {
    // A sandbox would keep both out of its reach, and this is about the daemon's own refusal.
    let mut world = World::default().with_sandbox(SandboxLevel::Off);
    let address = world.listen();
    let asking = world.start(&ASK, [Step::bash("touch never")]);
    let approve = format!(
        "{} --state-dir {} approve {}",
        built("lemon-omp").display(),
        world.state.display(),
        world.approvals(&asking, 1)[0]
    );
    let over_tcp = format!("LEMON_OMP_URL=ws://{address} LEMON_OMP_TOKEN={} {approve}", world.token("stolen", &[]));
    world.write_script("../try", &format!("{approve}\nsetsid -w env -i {approve}\n{over_tcp}"));
    world.run(&[], [Step::bash("../try 2> ../said"), Step::say("Tried.")]);
    assert_eq!(world.read("../said").matches("a worker cannot use the daemon").count(), 3, "{}", world.read("../said"));
    assert_eq!(world.show(&asking).pending_approvals.len(), 1);
    world.sh(&over_tcp);
}
