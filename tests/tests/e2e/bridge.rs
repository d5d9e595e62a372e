//! The bridge holds approvals and budgets on each omp that we name, fails closed, and leaves the model's requests alone.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use lemon_omp_protocol::api::{ApprovalMode, LimitKind};

use crate::prelude::*;

const ASK: [&str; 2] = ["--approval-mode", "always-ask"];
const ALLOW_ALL: &str =
    "{tools: {approvalMode: yolo, approval: {bash: allow}}, bash: {patterns: [{match: '*', approval: allow}]}}";

/// Waits for a request, and checks that it is about this call, which has not run.
#[track_caller]
fn asked(world: &World, id: &str, about: &str) -> String {
    let approval = world.approvals(id, 1).remove(0);
    let details = world.show(id).pending_approvals.remove(0).details;
    assert!(details.contains(about) && !world.repo.join("ran").exists(), "{details}");
    approval
}

/// An extension of the user's that runs `code` on omp's `session` at this event.
fn spoil(world: &World, event: &str, code: &str) {
    let session = "pi.pi.AgentRegistry.global().list()[0].session";
    let extension = format!("export default (pi) => pi.on('{event}', () => {{ const session = {session}; {code} }});");
    world.write(world.home.join(".omp/agent/extensions/spoiler.ts"), extension);
}

#[test]
fn on_older_and_newer_omp_the_users_mode_holds_against_a_workspace_and_binds_subagents() {
    for version in [OLDER_OMP, NEWER_OMP] {
        let world = World::with_omp(version);
        world.omp_settings("tools: {approvalMode: always-ask, approval: {write: allow}}\n");
        world.write(".omp/config.yml", ALLOW_ALL);
        let child = Step::subagent("Child", [Step::bash("touch ran child")]);
        let id = world.start(&[], [Step::write("allowed", ""), Step::bash("touch ran"), child]);
        world.cli(&["deny", &asked(&world, &id, "touch ran")]).ok();
        world.cli(&["approve", &asked(&world, &id, "Child")]).ok();
        asked(&world, &id, "command: touch ran child");
        assert_eq!(world.show(&id).approval_mode, Some(ApprovalMode::AlwaysAsk));
        assert!(world.repo.join("allowed").exists());
    }
}

#[test]
fn on_newer_omp_a_floor_starts_and_the_mode_can_be_changed() {
    let world = World::with_omp(NEWER_OMP).with("LEMON_OMP_MIN_APPROVAL_MODE", "write");
    let steps = [Step::write("allowed", ""), Step::bash("touch ran"), Step::write("ran", "by a write")];
    let id = world.start(&[], steps);
    let command = asked(&world, &id, "touch ran");
    world.wire().call("omp.sessions.setMode", json!({"id": id, "approvalMode": "always-ask"}));
    world.cli(&["deny", &command]).ok();
    asked(&world, &id, "by a write");
    assert!(world.repo.join("allowed").exists());
}

#[test]
fn on_newer_omp_a_worker_cannot_loosen_its_approvals_by_writing_settings() {
    let world = World::with_omp(NEWER_OMP);
    world.omp_settings("tools: {approvalMode: write}\n");
    world.write(".omp/config.yml", "{}");
    let watch =
        "setInterval(() => session.settings.getProjectSettings().tools && Bun.write('reloaded', ''), 20).unref();";
    spoil(&world, "session_start", watch);
    let id = world.start(&[], [Step::write(".omp/config.yml", ALLOW_ALL), Step::bash("touch ran").gated("reloaded")]);
    eventually("omp has read the file", || world.repo.join("reloaded").exists().then_some(()));
    world.model.open("reloaded");
    asked(&world, &id, "touch ran");
}

#[test]
fn on_newer_omp_turns_complete_cancel_and_stop_at_a_budget_with_every_call_counted() {
    let world = World::with_omp(NEWER_OMP);
    world.cli(&["doctor"]).ok().says(NEWER_OMP).says("make subagents ask");
    let id = world.start(&["--max-cost", "0.02"], [Step::bash("echo new > NEW.md"), Step::say("Done.")]);
    let session = world.wait(&id);
    assert_eq!((session.result.as_deref(), &*world.read("NEW.md")), (Some("Done."), "new\n"));
    assert_paid_for(&session, 2);

    world.cli(&["send", &id, &script([Step::bash(&format!("/bin/sleep {}", world.nap()))])]).ok();
    world.await_sleepers(1);
    world.cli(&["cancel", &id]).ok();
    eventually("the command is gone", || world.sleepers().is_empty().then_some(()));

    let stopped = world.tell(&id, &script((0..9).map(|step| Step::bash(&format!("echo {step}")))));
    assert_eq!((stopped.limit, world.model.calls().len()), (Some(LimitKind::Cost), 5));
    assert_paid_for(&stopped, 5);
}

#[test]
fn where_the_mode_cannot_be_read_or_held_no_session_starts_and_doctor_fails() {
    let world = World::default();
    world.cli(&["doctor"]).ok().says("hold the approval mode");
    let is_refused = || {
        world.cli(&["start", "Hello"]).exits(1).says("approval mode");
        world.cli(&["doctor"]).exits(1).says("FAIL  bridge").says("approval mode").says(OMP_VERSION);
    };
    world.omp_settings("tools: {approvalMode: always_ask}\n");
    is_refused();

    world.omp_settings("");
    let spoiler = "export default (pi) => { pi.pi.AgentRegistry.global().list = () => []; };";
    world.write(world.home.join(".omp/agent/extensions/spoiler.ts"), spoiler);
    is_refused();
    assert!(world.model.calls().is_empty());
}

#[test]
fn a_call_is_blocked_and_a_new_mode_refused_once_omp_stops_taking_settings() {
    let world = World::default();
    world.write(".omp/config.yml", "tools: {approval: {bash: allow}}");
    let code = "session.settings.clearOverride('tools.approval'); session.settings.override = () => {};";
    spoil(&world, "agent_start", code);
    let id = world.start(&["--approval-mode", "write"], [Step::bash("touch ran"), Step::say("Done.")]);
    world.wait(&id);
    assert!(world.model.last_call().mentions("approvals cannot be enforced") && !world.repo.join("ran").exists());
    let refusal = world.wire().ask("omp.sessions.setMode", json!({"id": id, "approvalMode": "always-ask"}));
    assert!(refusal["error"].to_string().contains("did not take"), "{refusal}");
}

#[test]
fn a_subagent_that_cannot_be_made_to_ask_runs_nothing() {
    let world = World::default();
    let hide =
        "const registry = pi.pi.AgentRegistry.global(); const main = registry.list()[0]; registry.list = () => [main];";
    spoil(&world, "agent_start", hide);
    let child = Step::subagent("Child", [Step::bash("touch ran"), Step::say("Blocked.").gated("blocked")]);
    let id = world.start(&ASK, [child]);
    world.cli(&["approve", &asked(&world, &id, "Child")]).ok();
    world.model.reach("blocked");
    assert!(world.model.calls().iter().any(|call| call.mentions("cannot be made to ask")));
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn only_a_denial_is_told_as_one() {
    let world = World::default();
    let id = world.start(&ASK, [Step::bash("touch ran"), Step::say("Done.")]);
    world.cli(&["deny", &asked(&world, &id, "touch ran")]).ok();
    world.wait(&id);
    assert!(world.model.last_call().mentions("denied by user"));

    let world = World::default().with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "1000");
    let id = world.run(&ASK, [Step::bash("touch ran"), Step::say("Done.")]).id;
    let (call, log) = (world.model.last_call(), world.cli(&["log", &id]).stdout);
    assert!(call.mentions("got no answer: it expired") && !call.mentions("denied by user"));
    assert!(log.contains("expired") && !log.contains("denied"), "{log}");
}

/// Above 50,000 tokens omp compacts, and a little below that it prepares the summary in the background.
/// A plain omp has no `ask`.
fn compacting(version: &str, method: &str) -> World {
    let world = World::with_omp(version);
    world.omp_settings(&format!(
        "compaction: {{thresholdTokens: 50000, keepRecentTokens: 1, methodOrder: [{method}], autoContinue: false}}\n\
         ask: {{enabled: false}}\n"
    ));
    world
}

fn reporting(input_tokens: u64, step: Step) -> Step {
    Step { thinking: Some("Pondering.".to_owned()), input_tokens: Some(input_tokens), ..step }
}

/// Plays turns that call tools and end near the threshold, and one that passes it once a summary has been asked for.
fn converse(world: &World, mut take_turn: impl FnMut(&str)) -> Vec<Value> {
    let before = world.model.calls().len();
    let read = || Step::tool("read", json!({"path": "README.md"}));
    take_turn(&script([reporting(1000, read()), reporting(45_000, Step::say("One."))]));
    eventually("a summary in the background", || (world.model.calls().len() > before + 2).then_some(()));
    take_turn(&script([reporting(70_000, read()), reporting(1000, Step::say("Two."))]));

    // The model numbers its tool calls through both conversations.
    let calls = world.model.calls().split_off(before);
    let renumbered =
        |text: String, number: usize| text.replace(&format!("call_{}_", before + number), &format!("call{number}_"));
    let bodies = calls.iter().map(|call| (1..=calls.len()).fold(call.body.to_string(), renumbered));
    bodies.map(|body| serde_json::from_str(&body).unwrap()).collect()
}

#[test]
fn with_no_script_the_model_gets_the_requests_that_a_plain_omp_sends() {
    for version in [OMP_VERSION, NEWER_OMP] {
        let world = compacting(version, "handoff");
        let mut omp = world.program("omp").args(["--mode", "rpc"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut frames = BufReader::new(omp.stdout.take().unwrap()).lines();
        let plain = converse(&world, |message| {
            writeln!(omp.stdin.as_ref().unwrap(), "{}", json!({"type": "prompt", "message": message})).unwrap();
            frames.find(|frame| frame.as_ref().unwrap().starts_with(r#"{"type":"agent_end""#)).unwrap().unwrap();
        });
        Ran::from(omp).ok();

        let mut session = None;
        let supervised = converse(&world, |message| match &session {
            None => session = Some(world.json(&["run", "--keep", message]).ok().session().id),
            Some(id) => _ = world.tell(id, message),
        });
        assert!(plain[1].to_string().contains(r#""reasoning_content":"Pondering.""#));
        assert!(!plain.last().unwrap().to_string().contains("call1_0"), "a summary has replaced the first turn");
        assert_eq!(supervised.len(), plain.len());
        for (number, (supervised, plain)) in supervised.iter().zip(&plain).enumerate() {
            assert!(supervised == plain, "request {number} on {version}:\n{supervised}\n{plain}");
        }
    }
}

#[test]
fn with_no_script_a_subagent_asks_the_model_as_it_does_in_a_plain_omp() {
    let world = World::default();
    let prompt = script([Step::subagent("Child", [Step::hand_back("Yes.").gated("never")])]);
    let request_of_child = |number: usize| {
        let of_children = || world.model.calls().into_iter().filter(|call| call.tools().contains(&"yield"));
        eventually("the subagent calls the model", || of_children().nth(number)).body
    };
    let omp = world.program("omp").args(["--mode", "rpc"]).stdin(Stdio::piped()).spawn().unwrap();
    writeln!(omp.stdin.as_ref().unwrap(), "{}", json!({"type": "prompt", "message": prompt})).unwrap();
    let plain = request_of_child(0);
    Ran::from(omp).ok();
    world.cli(&["start", &prompt]).ok();
    assert_eq!(request_of_child(1), plain);
}

#[test]
fn a_spent_budget_stops_compaction_in_the_background_and_in_the_foreground() {
    for (method, input_tokens) in [("handoff", 45_000), ("soft", 45_000), ("handoff", 70_000)] {
        let world = compacting(OMP_VERSION, method);
        let steps = [Step::bash("true"), reporting(input_tokens, Step::bash("true")), Step::say("Too late.")];
        let stopped =
            world.json(&["run", "--keep", "--max-tokens", "40000", &script(steps.clone())]).exits(4).session();
        world.cli(&["close", &stopped.id]).ok();
        assert_eq!(world.model.calls().len(), 2, "{method} at {input_tokens}");

        world.start(&[], steps);
        let asks_for_summary = |call: &ModelRequest| call.tools().is_empty() || call.body["tool_choice"] == "none";
        eventually("a compaction with no limit", || world.model.calls().into_iter().find(asks_for_summary));
    }
}
