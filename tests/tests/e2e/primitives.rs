//! Each primitive against real omp, judged by what the model then receives.

use crate::prelude::*;

fn idle(world: &World) -> String {
    let id = world.start(&[], [Step { thinking: Some("Pondering.".to_owned()), ..Step::say("First answer.") }]);
    world.wait(&id);
    id
}

fn transcript(wire: &mut Wire, id: &str) -> Vec<Value> {
    wire.call("omp.sessions.transcript", json!({"id": id}))["messages"].as_array().unwrap().clone()
}

/// Kills omp, so that only what is on the disk is left, and prompts the stored session.
fn revive(world: &World, id: &str) -> ModelRequest {
    let stored = world.show(id).omp_session_id.unwrap();
    world.inhabitants().iter().find(|process| process.command.contains("--mode rpc")).unwrap().signal(Signal::SIGKILL);
    world.until(id, |session| session.status.has_ended());
    world.wait(world.cli(&["resume", &stored, "And now?"]).ok().stdout.trim());
    world.model.last_call()
}

#[test]
fn lisp_reads_the_session_and_what_it_appends_or_replaces_reaches_the_model_and_survives_a_resume() {
    let world = World::default();
    let (id, repo) = (idle(&world), world.repo.display());
    assert_eq!(world.lisp("(list *session* (ref (session) 'id) (cwd))"), format!("({id:?} {id:?} \"{repo}\")"));
    assert_eq!(world.lisp(r#"(resolve-path "src/../lib/./a.scm")"#), format!("\"{repo}/lib/a.scm\""));
    assert_eq!(world.lisp("(map (lambda (message) (ref message 'role)) (transcript))"), r#"("user" "assistant")"#);

    world.lisp(r#"(append-message! (hash 'role "user" 'content "Remember: tabs.")) (say "Indexing...")"#);
    assert_eq!((world.model.calls().len(), world.show(&id).status), (1, Status::Idle));
    world.tell(&id, "Next");
    let call = world.model.last_call();
    assert!(call.messages[3].1.contains("Remember: tabs.") && !call.mentions("Indexing"), "{:?}", call.roles());
    world.cli(&["log", &id]).says("Indexing...");

    world.lisp(r#"(set-transcript! (list (hash 'role "user" 'content "The summary.") (hash 'role "assistant" 'content "Noted.")))"#);
    world.tell(&id, "After");
    let call = world.model.last_call();
    assert_eq!(call.roles()[1..], ["user", "assistant", "user"]);
    assert!(call.mentions("The summary.") && !call.mentions("First answer."));

    world.lisp(r#"(append-message! (hash 'role "user" 'content "Last words."))"#);
    let call = revive(&world, &id);
    assert!(call.mentions("The summary.") && call.mentions("Last words.") && !call.mentions("First answer."));
    assert!(world.sh(&format!("cat {}/sessions/*.jsonl", world.state.display())).contains("First answer."));
}

#[test]
fn an_edit_in_the_middle_of_a_tool_call_waits_for_its_result_and_is_stored_in_that_place() {
    let world = World::default();
    let block = |name: &str| {
        Step::bash(&format!("touch {name}; until [ -e {name}-go ]; do sleep 0.05; done; echo {name}-output"))
    };
    let id = world.start(&[], [block("one"), block("two"), Step::say("Done.").gated("last")]);
    let mut wire = world.wire();
    let reach = |name: &str| eventually("the tool runs", || world.repo.join(name).exists().then_some(()));

    reach("one");
    wire.call("omp.sessions.append", json!({"id": id, "messages": [{"role": "user", "content": "An aside."}]}));
    let roles: Vec<_> = transcript(&mut wire, &id).iter().map(|message| message["role"].clone()).collect();
    assert_eq!(roles, ["user", "user"]);
    world.write("one-go", "");
    reach("two");
    assert_eq!(world.model.last_call().roles()[1..], ["user", "assistant", "tool", "user"]);

    let mut messages = transcript(&mut wire, &id);
    messages[2]["content"] = json!("(dropped)");
    wire.call("omp.sessions.setTranscript", json!({"id": id, "messages": messages}));
    world.write("two-go", "");
    world.model.reach("last");
    let call = world.model.last_call();
    let expected = ["user", "assistant", "tool", "user", "assistant", "tool"];
    assert_eq!((&call.roles()[1..], &*call.messages[3].1), (&expected[..], "(dropped)"));
    assert!(call.messages[6].1.contains("two-output"));

    wire.call(
        "omp.sessions.append",
        json!({"id": id, "messages": [{"role": "user", "content": "Too late for this turn."}]}),
    );
    world.model.open("last");
    world.wait(&id);
    assert_eq!(world.model.calls().len(), 3);
    eventually("it is stored", || {
        world.sh("find $LEMON_OMP_STATE_DIR -name '*.jsonl' -exec cat {} +").contains("Too late").then_some(())
    });
    let call = revive(&world, &id);
    assert_eq!(call.roles()[1..8], [&expected[..], &["assistant"]].concat());
    assert!(call.messages[4].1.contains("An aside.") && call.messages[8].1.contains("Too late"));
}

#[test]
fn a_transcript_that_would_split_a_tool_call_is_refused() {
    let world = World::default();
    let call = json!({"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": {"name": "ls", "arguments": "{}"}}]});
    let (result, user) =
        (json!({"role": "tool", "tool_call_id": "c", "content": ""}), json!({"role": "user", "content": "Hi"}));
    for messages in
        [json!([call]), json!([result]), json!([call, user, result]), json!([{"role": "system", "content": "Hi"}])]
    {
        let refusal = world.wire().ask("omp.sessions.append", json!({"id": "omp_", "messages": messages}));
        assert_eq!(refusal["error"]["code"], "INVALID_PARAMS", "{refusal}");
    }
}

#[test]
fn a_tool_called_as_the_agent_is_shown_approved_hooked_and_recorded() {
    let world = World::default().with_init(r#"(advise! 'execute-tool 'after 'mark (lambda (result . _) (hash-insert result 'content (string-append "hooked " (ref result 'content)))))"#);
    let id = world.start(&["--approval-mode", "write"], [Step::say("Ready.")]);
    world.wait(&id);
    let asking = world.spawn(&["repl", "-e", r#"(ref (call-tool 'bash (hash 'command "touch no")) 'error?)"#]);
    let approval = world.until(&id, |session| !session.pending_approvals.is_empty()).pending_approvals.remove(0);
    assert!(approval.details.starts_with("command: touch no"), "{approval:?}");
    world.cli(&["deny", &approval.id]).ok();
    assert_eq!((&*Ran::from(asking).ok().stdout, world.repo.join("no").exists()), ("#true\n", false));

    assert!(world.lisp(r#"(call-tool "read" (hash 'path "README.md") #:record? #t)"#).contains("hooked"));
    world.cli(&["log", &id]).says("● read README.md");
    world.cli(&["repl", "-e", "(call-tool 'read (hash 'wrong 1))"]).exits(1).says("path");
    world.cli(&["repl", "-e", "(call-tool 'nope (hash))"]).exits(1).says("has no tool nope");
    let call = revive(&world, &id);
    let messages = &call.body["messages"];
    assert_eq!(call.roles()[1..], ["user", "assistant", "assistant", "tool", "user"]);
    assert_eq!(
        messages[3]["tool_calls"][0]["function"],
        json!({"name": "read", "arguments": r#"{"path":"README.md"}"#})
    );
    assert_eq!(messages[3]["tool_calls"][0]["id"], messages[4]["tool_call_id"]);
    assert!(call.messages[4].1.starts_with("hooked") && call.messages[4].1.contains("three"));
}

#[test]
fn a_command_that_omp_moves_to_the_background_is_still_waited_for() {
    let world = World::default();
    world.omp_settings("bash:\n  autoBackground: {enabled: true, thresholdMs: 0}\n");
    let id = idle(&world);
    let result = world.wire().call(
        "omp.sessions.callTool",
        json!({"id": id, "name": "bash", "arguments": {"command": "sleep 0.2; echo late; exit 3"}}),
    );
    assert!(result["isError"] == true && result["content"].as_str().unwrap().contains("late"), "{result}");
    assert_eq!(world.tell(&id, "Next").turns, 2);
}

#[test]
fn complete_is_one_unseen_call_that_is_paid_for_and_stops_at_the_budget() {
    let world = World::default();
    let id = world.start(&["--max-cost", "0.009"], [Step::say("First answer.")]);
    world.wait(&id);
    assert_eq!(world.lisp(r#"(complete (transcript) #:model "mock/vendor/free")"#), r#""The script is over.""#);
    let call = world.model.last_call();
    assert_eq!((&*call.model, call.roles(), call.tools().len()), ("vendor/free", vec!["user", "assistant"], 0));

    world.model.assign("Name this session", [Step::say("Three short words")]);
    assert_eq!(
        world.lisp(r#"(complete "Name this session in three words." #:system "Be terse.")"#),
        r#""Three short words""#
    );
    assert_eq!(world.model.last_call().messages[0].1, "Be terse.");
    assert_eq!(world.lisp("(length (transcript))"), "2");
    assert!(!world.cli(&["log", &id]).stdout.contains("Three short"));
    let cost = world.json(&["cost"]).json();
    assert_eq!((&cost["calls"], &cost["usage"]["cost"]), (&json!(3), &json!(2.0 * DOLLARS_PER_CALL)));
    world.cli(&["repl", "-e", r#"(complete "More")"#]).exits(1).says("cost limit is reached");
    assert_eq!(world.model.calls().len(), 3);
}

#[test]
fn a_cancel_ends_a_complete_and_a_tool_that_the_prompt_waits_for() {
    let world = World::default();
    let code = format!(
        r#"(define-command (think text) "" (complete "Think hard") (say "never")) (define-command (nap text) "" (call-tool 'bash (hash 'command "/bin/sleep {}")))"#,
        world.nap()
    );
    let world = world.with_init(&code);
    world.model.assign("Think hard", [Step::say("Hm").gated("never")]);
    let id = world.cli(&["start", "/think"]).ok().stdout.trim().to_owned();
    world.model.reach("never");
    let mut wire = world.wire();
    let other = wire.request("omp.sessions.complete", json!({"id": id, "prompt": "Think hard"}));
    eventually("both are made", || (world.model.calls().len() == 2).then_some(()));
    world.cli(&["cancel", &id]).ok();
    assert_eq!(wire.reply(&other)["error"]["details"]["code"], "OMP_CANCELLED");
    assert_eq!(world.wait(&id).last_turn, Some(TurnOutcome::Aborted));

    world.cli(&["send", &id, "/nap"]).ok();
    world.await_sleepers(1);
    world.cli(&["cancel", &id]).ok();
    eventually("the command is gone", || world.sleepers().is_empty().then_some(()));
    assert!(!world.cli(&["log", &id]).stdout.contains("never"));
}

#[test]
fn reasoning_is_shown_to_scripts_or_kept_from_the_model_only_when_that_is_asked_for() {
    let world = World::default();
    let id = idle(&world);
    let has_reasoning = || {
        world.tell(&id, "Next");
        [json!(transcript(&mut world.wire(), &id)), world.model.last_call().body]
            .map(|seen| seen.to_string().contains(r#""reasoning_content":"Pondering.""#))
    };
    assert_eq!(has_reasoning(), [false, true]);
    world.lisp("(set! send-reasoning? #f)");
    assert_eq!(has_reasoning(), [false; 2]);
    world.lisp("(set! send-reasoning? #t)");
    assert_eq!(has_reasoning(), [true; 2]);
}

#[test]
fn what_needs_a_missing_internal_is_refused_by_name() {
    let world = World::default();
    world.write(
        ".omp/extensions/spoiler.ts",
        "export default (pi) => {
            const registry = pi.pi.AgentRegistry.global(), list = registry.list.bind(registry);
            const lacking = {agent: {}, getToolByName: undefined};
            const spoil = (session) => new Proxy(session, {get: (_, name) => (name in lacking ? lacking : session)[name]});
            registry.list = () => list().map(({id, session}) => ({id, session: spoil(session)}));
        };",
    );
    let (id, mut wire) = (idle(&world), world.wire());
    for method in ["transcript", "append", "setTranscript"] {
        let refusal = wire.ask(&format!("omp.sessions.{method}"), json!({"id": id, "messages": []}));
        assert_eq!(refusal["error"]["details"]["code"], "OMP_UNSUPPORTED", "{refusal}");
    }
    world.cli(&["repl", "-e", "(call-tool 'read (hash))"]).exits(1).says("does not let the bridge call or wrap tools");
    world.lisp("(advise! 'execute-tool 'before 'policy (lambda _ void))");
    assert!(world.until(&id, |session| session.status.has_ended()).error.unwrap().contains("the scripts cannot apply"));
    world.write(world.state.join("init.scm"), "(define (system-prompt text) text)");
    world.cli(&["start", "Hello"]).exits(1).says("wrap model calls");
}
