//! `lemon-omp acp`, message by message.

use crate::prelude::*;

fn only_session(world: &World) -> Snapshot {
    serde_json::from_value(world.json(&["list", "--all"]).json()["sessions"][0].take()).unwrap()
}

#[test]
fn a_turn_shows_text_thoughts_tools_diffs_and_a_plan_and_is_in_the_ledger() {
    let world = World::default();
    world.omp_settings("edit:\n  mode: replace\n");
    let mut editor = Editor::open(&world, &["--approval-mode", "write"]);
    let steps = [
        Step {
            thinking: Some("Pondering.".to_owned()),
            text: Some("First. ".to_owned()),
            ..Step::write("README.md", "one\n")
        },
        Step::tool("read", json!({"path": "README.md"})),
        Step::tool("edit", json!({"path": "README.md", "old_string": "one", "new_string": "uno"})),
        Step::tool("todo", json!({"op": "init", "list": [{"phase": "Work", "items": ["Build it"]}]})),
        Step::bash("echo '```'; echo early; until [ -e go ]; do sleep 0.05; done; exit 1"),
        Step::tool("todo", json!({"op": "done", "task": "Build it"})),
        Step::say("Done."),
    ];
    editor.begin(&script(steps));
    let asked = editor.choose("allow_once");
    assert!(
        asked["toolCall"]["content"][0]["content"]["text"].as_str().unwrap().starts_with("````\ncommand: echo"),
        "{asked:#}"
    );
    while !editor.updates.last().unwrap()["content"].to_string().contains("early") {
        editor.read();
    }
    world.write("go", "");
    assert_eq!(editor.result()["stopReason"], "end_turn");

    assert_eq!(
        [editor.text("agent_message_chunk"), editor.text("agent_thought_chunk")],
        ["First. Done.", "Pondering."]
    );
    let calls = editor.of_kind("tool_call");
    assert_eq!(
        calls.iter().map(|call| &call["kind"]).collect::<Vec<_>>(),
        ["edit", "read", "edit", "think", "execute", "think"]
    );
    assert_eq!(calls[4]["toolCallId"], asked["toolCall"]["toolCallId"]);
    let ends: Vec<_> =
        editor.of_kind("tool_call_update").into_iter().filter(|update| update["status"].is_string()).collect();
    let diff = |old, new| json!({"type": "diff", "path": world.repo.join("README.md"), "oldText": old, "newText": new});
    assert_eq!(
        [&ends[0]["content"][0], &ends[2]["content"][0]],
        [&diff("one\ntwo\nthree\n", "one\n"), &diff("one\n", "uno\n")]
    );
    assert_eq!([&ends[0]["status"], &ends[4]["status"]], ["completed", "failed"]);
    assert_eq!(
        editor.of_kind("plan").last().unwrap()["entries"],
        json!([{"content": "Build it", "priority": "medium", "status": "completed"}])
    );
    assert_eq!(editor.of_kind("available_commands_update")[0]["availableCommands"][0]["name"], "settings");
    let session = only_session(&world);
    assert_eq!((json!(session.omp_session_id), session.title.is_some()), (editor.session.clone(), true));
    assert_paid_for(&session, 7);
}

#[test]
fn an_editor_that_reads_nothing_slows_no_worker_and_then_gets_every_chunk_in_order() {
    let world = World::default().with("LEMON_OMP_BIN", built("examples/stand-in"));
    let mut editor = Editor::open(&world, &[]);
    editor.begin("chunks 30000");
    world.until(&only_session(&world).id, |session| session.last_turn.is_some());
    assert_eq!(editor.result()["stopReason"], "end_turn");
    let chunks = editor.of_kind("agent_message_chunk");
    assert!(
        chunks.len() == 30_000
            && chunks.iter().enumerate().all(|(number, chunk)| chunk["content"]["text"] == format!("w{number} "))
    );
}

#[test]
fn modes_and_models_change_and_a_floor_holds() {
    let world = World::default().with("LEMON_OMP_MIN_APPROVAL_MODE", "write");
    let mut editor = Editor::start(&world, &["--max-turns", "2"]);
    let opened = editor.call("session/new", json!({"cwd": world.repo, "mcpServers": []}));
    editor.session = opened["sessionId"].clone();
    let (id, models) = (editor.session.clone(), &opened["configOptions"][1]);
    assert_eq!(
        [&opened["modes"]["currentModeId"], &models["currentValue"], &models["options"][0]["value"]],
        ["write", "mock/big", "mock/vendor/free"]
    );
    editor.request("session/set_mode", json!({"sessionId": id, "modeId": "yolo"}));
    assert!(editor.next_message()["error"]["message"].as_str().unwrap().contains("loosest"));
    editor.call("session/set_mode", json!({"sessionId": id, "modeId": "always-ask"}));
    editor
        .call("session/set_config_option", json!({"sessionId": id, "configId": "model", "value": "mock/vendor/free"}));

    editor.begin(&script([Step::write("a", "a"), Step::write("b", "b"), Step::say("Never")]));
    assert_eq!(editor.choose("made-up")["toolCall"]["content"][0]["newText"], "a");
    editor.choose("allow_always");
    assert_eq!(editor.result()["stopReason"], "max_turn_requests");
    assert_eq!((&*world.sh("ls"), &*world.model.last_call().model), ("README.md\nb", "vendor/free"));
    editor.begin(&script([Step::fail(400)]));
    assert!(editor.next_message()["error"]["message"].as_str().unwrap().contains("scripted failure 400"));
}

#[test]
fn a_cancel_withdraws_the_question_and_a_late_yes_runs_nothing() {
    let world = World::default();
    let mut editor = Editor::open(&world, &["--approval-mode", "write"]);
    editor.begin(&script([Step::bash("touch late")]));
    let question = editor.next_message();
    editor.cancel();
    assert_eq!(editor.result()["stopReason"], "cancelled");
    editor
        .write(json!({"id": question["id"], "result": {"outcome": {"outcome": "selected", "optionId": "allow_once"}}}));
    editor.begin(&script([Step::say("Slow").gated("never")]));
    editor.cancel();
    assert_eq!(editor.result()["stopReason"], "cancelled");
    // With a script of its own, since the cancel may have come before the model began to answer the last one.
    assert_eq!(editor.prompt(&script([Step::say("Hello")])), "end_turn");
    assert!(!world.repo.join("late").exists());
    assert_eq!(editor.notifications[0]["params"]["requestId"], question["id"]);
}

#[test]
fn an_editor_that_is_killed_leaves_no_process_and_its_work_can_be_loaded() {
    let world = World::default();
    let mut editor = Editor::open(&world, &["--isolate"]);
    editor.begin(&script([Step::write("work.txt", "kept"), Step::bash(&format!("/bin/sleep {}", world.nap()))]));
    world.await_sleepers(1);
    editor.agent.kill().unwrap();
    let ended = world.until(&only_session(&world).id, |session| session.status.has_ended());
    assert_eq!((world.sleepers(), world.read(format!("{}/work.txt", ended.cwd))), (vec![], "kept".to_owned()));

    let mut next = Editor::start(&world, &[]);
    assert_eq!(next.call("session/list", json!({"cwd": world.repo}))["sessions"][0]["sessionId"], editor.session);
    next.call("session/load", json!({"sessionId": editor.session, "cwd": world.repo, "mcpServers": []}));
    assert!(
        next.text("user_message_chunk").contains("SCRIPT")
            && next.of_kind("tool_call")[0]["rawInput"]["content"] == "kept"
    );
    assert_eq!(only_session(&world).cwd, ended.cwd);
    drop(next);
    assert_eq!(only_session(&world).status, Status::Closed);
}

#[test]
fn a_conversation_outlives_its_worker_its_worktree_and_the_daemon_and_stays_isolated() {
    let world = World::default();
    let mut editor = Editor::open(&world, &["--isolate"]);
    let end_worker = |command: &[&str]| {
        world.cli(command).ok();
        eventually("it is gone", || (!world.inhabitants().iter().any(Process::is_worker)).then_some(()));
    };
    end_worker(&["close", &only_session(&world).id]);
    editor.prompt("The first");
    end_worker(&["stop"]);
    editor.prompt("The second");
    let id = json!(world.json(&["discover"]).json()["sessions"][1]["ompSessionId"]);
    drop(editor);

    let mut editor = Editor::start(&world, &[]);
    editor.session = id;
    editor.call("session/load", json!({"sessionId": editor.session, "cwd": world.repo, "mcpServers": []}));
    editor.prompt(&script([Step::bash("touch made")]));
    assert!(world.model.last_call().mentions("The first") && world.model.last_call().mentions("The second"));
    assert!(!world.repo.join("made").exists() && only_session(&world).worktree.is_some());
}

#[test]
fn scripts_ask_the_editor_from_the_start_hook_on_and_shape_what_it_sees() {
    let world = World::default().with_init(
        r#"(define (on-session-start) (say (ref (request! "_editor/name" (hash)) 'name)))
           (define (handle method params) (and (equal? method "_my/cwd") (hash 'cwd (cwd))))
           (define (render-event update) (and (not (equal? (ref update 'sessionUpdate) "agent_thought_chunk")) update))
           (define failures '())
           (define-command (ask text) "Asks"
             (with-handler (lambda (error) (set! failures (cons (trim (error-object-message error)) failures)) "Caught.")
               (request! "_editor/wait" (hash))))"#,
    );
    let mut editor = Editor::open(&world, &[]);
    editor.begin(&script([Step { thinking: Some("Pondering.".to_owned()), ..Step::say(" Done.") }]));
    let request = editor.next_message();
    assert_eq!(
        (&request["method"], &request["params"]["sessionId"], world.model.calls().len()),
        (&json!("_editor/name"), &editor.session, 0)
    );
    editor.write(json!({"id": request["id"], "result": {"name": "Ed."}}));
    editor.result();
    assert_eq!([editor.text("agent_message_chunk"), editor.text("agent_thought_chunk")], ["Ed. Done.", ""]);
    assert_eq!(editor.of_kind("available_commands_update")[0]["availableCommands"][2]["name"], "ask");
    assert_eq!(editor.call("_my/cwd", json!({}))["cwd"], json!(world.repo));
    editor.request("_my/other", json!({}));
    assert_eq!(editor.next_message()["error"]["code"], -32601);

    editor.begin("/ask");
    let request = editor.next_message();
    editor.write(json!({"id": request["id"], "error": {"code": 1, "message": "not now"}}));
    editor.result();
    editor.begin("/ask");
    editor.next_message();
    editor.cancel();
    assert_eq!(editor.result()["stopReason"], "cancelled");
    assert_eq!(world.lisp("failures"), r#"("the prompt was cancelled" "the client refused: not now")"#);
    let asking = world.spawn(&["repl", "-e", r#"(request! "_editor/wait" (hash))"#]);
    editor.next_message();
    editor.agent.kill().unwrap();
    Ran::from(asking).exits(1).says("has ended");
    world.cli(&["run", "Hello"]).exits(1).says("has no client to ask");
}
