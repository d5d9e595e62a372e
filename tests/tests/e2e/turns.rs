//! One session through its turns.

use crate::prelude::*;

#[test]
fn run_edits_a_file_and_prints_the_answer_the_tokens_and_the_cost() {
    let world = World::default();
    let steps =
        [Step { text: Some("First a look.".into()), ..Step::write("NOTE.md", "hello\n") }, Step::say("Wrote it.")];
    let ran = world.cli(&["run", "--cwd", ".", &script(steps)]).ok();
    assert_eq!((&*ran.stdout, &*world.read("NOTE.md")), ("Wrote it.\n", "hello\n"));
    insta::with_settings!({filters => [(r"omp_\w{12}", "ID"), (r"pid \d+", "pid N"), (r"in \d+s", "in Ns")]}, {
        insta::assert_snapshot!(ran.stderr, @r"
        started the lemon-omp daemon (pid N); `lemon-omp stop` ends it
        ID with mock/big
        First a look.
        ● write NOTE.md
        completed in Ns: 2,200 tokens, $0.0090
        ");
    });
    assert_eq!(world.json(&["list"]).json()["sessions"], json!([]));
}

#[test]
fn an_older_omp_runs_a_turn() {
    let world = World::with_omp(OLDER_OMP);
    let session = world.run(&[], [Step::bash("echo old > OLD.md"), Step::say("Done.")]);
    assert_eq!((session.result.as_deref(), &*world.read("OLD.md")), (Some("Done."), "old\n"));
    assert_paid_for(&session, 2);
    world.cli(&["status"]).says(OLDER_OMP);
}

#[test]
fn a_model_error_fails_the_run_with_its_message() {
    let world = World::default();
    let session = world.json(&["run", &script([Step::fail(404)])]).exits(1).session();
    assert_eq!((session.last_turn, session.status, session.result), (Some(TurnOutcome::Error), Status::Closed, None));
    assert!(session.error.unwrap().contains("scripted failure 404"));
}

#[test]
fn run_and_log_print_all_of_an_answer_too_large_for_one_frame() {
    let world = World::default();
    let answer: String = (0..150_000).map(|word| format!("é{word} ")).collect();
    let model = Model::start(vec![Step::say(&answer)]).unwrap();
    model.configure(&world.home.join(".omp/agent"), "compaction:\n  enabled: false\n").unwrap();
    assert!(world.cli(&["run", "Talk."]).ok().stdout == format!("{}\n", answer.trim_end()));
    world.cli(&["stop"]).ok();
    let id = world.json(&["list", "--all"]).json()["sessions"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(world.show(&id).result.unwrap().chars().count(), 4000);
    assert!(world.cli(&["log", &id]).ok().stdout.contains(answer.trim_end()));
}

#[test]
fn terminal_escapes_from_the_model_reach_no_screen() {
    let world = World::default();
    let id =
        world.start(&[], [Step::bash("printf '\\033]0;owned\\007tool'; false"), Step::say("\x1b[2Jsafe\u{202e} text")]);
    assert_eq!(world.wait(&id).result.as_deref(), Some("safe text"));
    let log = world.json(&["log", &id]).ok().json();
    let shown: Vec<_> = log["entries"].as_array().unwrap().iter().skip(2).map(Value::to_string).collect();
    assert!(shown.concat().contains("tool") && !shown.concat().contains("\\u001b"), "{shown:?}");
}

#[test]
fn a_steer_reaches_the_running_turn_and_its_command_goes_on_in_the_background() {
    let world = World::default();
    world.sh("mkfifo gate");
    let id = world.start(&[], [Step::bash("/bin/cat gate"), Step::say("Steered."), Step::say("All done.")]);
    let busy = world.until(&id, |session| !session.active_tools.is_empty());
    assert_eq!(busy.activity.as_deref(), Some("bash: /bin/cat gate"));
    assert_eq!(
        world.json(&["send", &id, "Skip", "the docs"]).ok().json(),
        json!({"accepted": true, "delivery": "steer"})
    );
    let waiting = world.until(&id, |session| session.activity.as_deref() == Some("Waiting for background work"));
    assert_eq!((waiting.last_text.as_deref(), waiting.active_tools.len()), (Some("Steered."), 1));
    assert_eq!(world.json(&["wait", &id, "--timeout", "10ms"]).exits(124).json()["reason"], "timeout");
    world.sh("echo > gate");
    assert_eq!(world.wait(&id).result.as_deref(), Some("All done."));
    assert!(world.model.calls()[1].mentions("Skip the docs"));
}

#[test]
fn follow_ups_run_in_order_within_one_wait_and_the_log_keeps_each_answer() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Main.").gated("main")]);
    for answer in ["First.", "Second."] {
        assert_eq!(
            world.json(&["send", "--follow-up", &id, &script([Step::say(answer)])]).json()["delivery"],
            "followUp"
        );
    }
    let following = world.spawn(&["log", "--follow", &id]);
    world.model.open("main");
    assert_eq!(world.wait(&id).result.as_deref(), Some("Second."));
    for log in [Ran::from(following), world.cli(&["log", &id])] {
        let said: Vec<_> = log.stdout.lines().filter(|line| !line.starts_with("> ")).collect();
        assert_eq!(said, ["Main.", "First.", "Second.", "── completed"]);
    }
    assert_eq!(world.json(&["send", "--follow-up", &id, "More"]).json()["delivery"], "prompt");
    assert_paid_for(&world.wait(&id), 4);
}

#[test]
fn wait_follows_a_redirect_into_the_new_turn() {
    let world = World::default();
    let id = world.start(&[], [Step::say("Old").gated("never")]);
    world.model.reach("never");
    let mut wire = world.wire();
    let wait = wire.request("omp.sessions.wait", json!({"ids": [id]}));
    let receipt =
        wire.call("omp.sessions.send", json!({"id": id, "mode": "redirect", "message": script([Step::say("New.")])}));
    let waited = wire.reply(&wait)["payload"]["sessions"][0].take();
    assert_eq!([&receipt["delivery"], &waited["lastTurn"], &waited["result"]], ["redirect", "completed", "New."]);
}

#[test]
fn configure_applies_from_the_next_call_of_the_running_turn() {
    let world = World::default();
    let id = world.start(&["--thinking", "low"], [Step::bash("true").gated("first"), Step::say("Done.")]);
    world.model.reach("first");
    assert_eq!(world.show(&id).thinking.as_deref(), Some("low"));
    assert_eq!(world.json(&["configure", &id, "--thinking", "max"]).session().thinking.as_deref(), Some("xhigh"));
    assert_eq!(code(world.json(&["configure", &id, "--model", "mock/nope", "--thinking", "low"]), 1), "OMP_REJECTED");
    assert_eq!(code(world.json(&["configure", &id, "--model", "free"]), 1), "OMP_INVALID_PARAMS");
    world.cli(&["configure", &id, "--model", "mock/vendor/free"]).ok().says("now uses mock/vendor/free, thinking off");
    world.model.open("first");
    let usage = world.wait(&id).usage;
    assert_eq!(world.model.calls().iter().map(|call| &*call.model).collect::<Vec<_>>(), ["big", "vendor/free"]);
    assert_eq!((usage.total_tokens, usage.cost), (2 * TOKENS_PER_CALL, Dollars::from(DOLLARS_PER_CALL)));
}

#[test]
fn a_leading_slash_is_text_for_the_model() {
    let world = World::default();
    world.cli(&["run", "/jobs"]).ok();
    assert!(world.model.calls()[0].mentions("/jobs"));
}

#[test]
fn todos_and_context_show_in_the_snapshot() {
    let world = World::default();
    let plan = Step::tool("todo", json!({"op": "init", "list": [{"phase": "Build", "items": ["Parse", "Test"]}]}));
    let id = world.start(&[], [plan, Step::say("Planned.")]);
    let session = world.wait(&id);
    assert_eq!(
        session.todos.iter().map(|todo| (&*todo.content, &*todo.status)).collect::<Vec<_>>(),
        [("Parse", "in_progress"), ("Test", "pending")]
    );
    assert!(session.context_percent.is_some_and(|percent| percent > 0.0));
    assert_paid_for(&session, world.model.calls().len() as u64);
    world.cli(&["show", &id]).ok().says("2 todos open");
}

#[test]
fn a_subagent_has_a_row_a_cost_and_a_transcript_even_past_a_mebibyte() {
    let world = World::default();
    world.omp_settings("compaction:\n  enabled: false\n");
    let long = |round| Step {
        words: Some(1),
        text: Some((0..600).map(|word| format!("r{round}w{word} ")).collect()),
        ..Step::bash("seq 9000")
    };
    let mut steps = vec![Step::bash("seq 9000"); 40];
    steps.extend([long(1), Step::hand_back("All read.")]);
    let id = world.start(&[], [Step::subagent("Reader", steps), Step::say("Waiting."), Step::say("Back.")]);
    let session = world.wait(&id);
    let [child] = &session.subagents[..] else { panic!("{session:#?}") };
    assert_eq!(
        (&*child.id, &*child.status, child.last_text.as_deref(), child.recent_tools.is_empty()),
        ("Reader", "completed", Some("All read."), false)
    );
    assert_paid_for(&session, world.model.calls().len() as u64);

    let transcript = world.json(&["subagent", &id, "Reader", "--limit", "4"]).ok().json()["transcript"].take();
    let messages = transcript["messages"].as_array().unwrap();
    assert!(transcript["nextByte"].as_u64().unwrap() > 1 << 20, "{}", transcript["nextByte"]);
    assert_eq!((messages.len(), &messages[3]["toolName"]), (4, &json!("yield")));
    assert!(messages[0]["text"].as_str().unwrap().contains("characters left out"));
    assert_eq!(messages[2]["calls"], json!([{"name": "yield", "subject": "All read."}]));
    assert!(!transcript.to_string().contains(".jsonl"));
    assert_eq!(code(world.json(&["subagent", &id, "Nobody"]), 1), "OMP_REJECTED");
    world.cli(&["close", &id]).ok();
    world.cli(&["subagent", &id, "Reader"]).ok().says("● yield All read.").says("--full");
    let whole = world.cli(&["subagent", &id, "Reader", "--full"]).ok().stdout;
    assert_eq!((whole.matches("● bash seq 9000").count(), whole.matches("● yield").count()), (41, 1));
    assert_eq!(code(world.json(&["subagent", &id, "../Reader"]), 1), "OMP_REJECTED");
}

#[test]
fn a_failed_subagents_transcript_has_its_error() {
    let world = World::default();
    let id = world.start(&[], [Step::subagent("Kid", vec![Step::fail(404); 5]), Step::say("Waiting.")]);
    assert_eq!(&*world.wait(&id).subagents[0].status, "failed");
    world.cli(&["subagent", &id, "Kid"]).ok().says("scripted failure 404");
}

#[test]
fn in_decline_mode_a_call_that_needs_approval_is_declined_and_counted() {
    let world = World::default().with("LEMON_OMP_APPROVALS", "decline");
    let session = world.run(&["--approval-mode", "always-ask"], [Step::bash("touch ran"), Step::say("Refused.")]);
    assert_eq!((session.declined_prompts, world.repo.join("ran").exists()), (1, false));
}
