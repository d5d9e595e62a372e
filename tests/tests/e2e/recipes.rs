//! Each file of docs/recipes, as it stands.

use crate::prelude::*;

fn with_recipe(name: &str, more: &str) -> World {
    World::default()
        .with_init(&(std::fs::read_to_string(project().join(format!("docs/recipes/{name}.scm"))).unwrap() + more))
}

#[test]
fn the_permission_policy_asks_the_editor_or_else_the_operator() {
    let world = with_recipe("permission-policy", "");
    let read = Step::tool("read", json!({"path": "README.md"}));
    let id = world
        .start(&[], [read, Step::bash("touch forced # push --force"), Step::bash("touch no"), Step::bash("touch yes")]);
    for (command, shown) in [("deny", "command: touch no"), ("approve", "command: touch yes")] {
        let approval = world.approvals(&id, 1).remove(0);
        world.cli(&["approvals"]).says(shown);
        world.cli(&[command, &approval]).ok();
    }
    world.wait(&id);
    assert!(
        world.model.last_call().mentions("Force pushes are not allowed")
            && world.model.last_call().mentions("The operator said no.")
    );

    let mut editor = Editor::open(&world, &[]);
    editor.begin(&script([Step::bash("touch first"), Step::bash("touch second")]));
    let asked = editor.choose("allow_always");
    let kinds: Vec<_> = asked["options"].as_array().unwrap().iter().map(|option| &option["kind"]).collect();
    assert_eq!(kinds, ["allow_once", "allow_always", "reject_once", "reject_always"]);
    assert_eq!(
        (&asked["sessionId"], &asked["toolCall"]["rawInput"]["command"]),
        (&editor.session, &json!("touch first"))
    );
    assert_eq!(editor.result()["stopReason"], "end_turn");
    assert_eq!(asked["toolCall"]["toolCallId"], editor.of_kind("tool_call")[0]["toolCallId"]);
    assert_eq!(world.sh("ls"), "README.md\nfirst\nsecond\nyes");
}

#[test]
fn compaction_replaces_a_long_conversation() {
    let world = with_recipe("compaction", "(set! compact-after 3)");
    world.model.assign("Summarise this", [Step::say("It was short.")]);
    let id = world.start(&[], [Step::bash("true"), Step::say("First answer.")]);
    world.wait(&id);
    world.tell(&id, "Next");
    let call = world.model.last_call();
    assert!(call.mentions("so far:\nIt was short.") && call.mentions("Next") && !call.mentions("First answer."));
    let session = world.tell(&id, "/compact");
    assert_eq!((session.result.as_deref(), &*world.lisp("(length (transcript))")), (Some("Compacted."), "1"));
    assert_paid_for(&session, 5);
}

#[test]
fn a_cheap_model_names_the_session() {
    let world = with_recipe("session-name", r#"(set! naming-model "mock/vendor/free")"#);
    world.model.assign("Name this task", [Step::say("Mend the parser")]);
    let session = world.run(&[], [Step::say("The parser is mended.")]);
    assert_eq!(
        (session.title.as_deref(), session.result.as_deref()),
        (Some("Mend the parser"), Some("The parser is mended."))
    );
    assert_eq!(world.model.last_call().model, "vendor/free");
    world.cli(&["discover"]).says("Mend the parser");
}

#[test]
fn the_house_rules_reach_every_agent() {
    let world = with_recipe("house-rules", "");
    world.run(&[], [Step::subagent("Child", [Step::hand_back("Done")]), Step::say("Done.")]);
    let calls: Vec<_> = world.model.calls().into_iter().filter(|call| !call.tools().is_empty()).collect();
    assert!(calls.iter().any(|call| call.tools().contains(&"yield")));
    assert!(
        calls
            .iter()
            .all(|call| call.messages[0].1.ends_with("# House rules\nIndent with tabs. Never edit generated files."))
    );
}

#[test]
fn the_custom_tool_counts_words() {
    let world = with_recipe("word-count", "");
    world.run(
        &[],
        [Step::tool("word_count", json!({"path": "README.md"})), Step::tool("word_count", json!({"path": "missing"}))],
    );
    let call = world.model.last_call();
    assert_eq!(call.messages[3].1, "3");
    assert!(call.messages[5].1.contains("init.scm:2: "), "{}", call.messages[5].1);
}

#[test]
fn the_model_is_sent_back_until_the_tests_pass_all_in_one_turn() {
    let world = with_recipe(
        "until-tests-pass",
        r#"(set! test-command "test -e mended || { echo broken; false; }") (set! test-rounds 2)"#,
    );
    let steps = [Step::say("Done."), Step::say("Surely now."), Step::bash("touch mended"), Step::say("Mended.")];
    let session = world.run(&["--queue"], steps);
    assert_eq!(session.result.as_deref(), Some("Mended."));
    assert!(world.model.last_call().mentions("Mend that.\nbroken"));
    world.sh("rm mended");
    world.cli(&["run", "Do nothing"]).exits(1).says("init.scm:11: the tests still fail");
}
