//! The model's `ask`, at each front end.

use std::io::{Read, Write};

use lemon_omp_protocol::api::{NeedsPerson, Question};

use crate::prelude::*;
use crate::web::HOSTILE;

/// One with a single choice, and one with several.
fn two_questions() -> Step {
    let stores = json!([{"label": "SQLite", "description": "One file"}, {"label": "Postgres"}]);
    let colours = json!([{"label": "red"}, {"label": "green"}, {"label": "blue"}]);
    let questions = json!([
        {"id": "store", "question": "Which store?", "options": stores, "recommended": 0},
        {"id": "colours", "question": "Which colours?", "options": colours, "multi": true},
    ]);
    Step::tool("ask", json!({"questions": questions}))
}

#[track_caller]
fn question(world: &World, id: &str) -> Question {
    let session = world.until(id, |session| session.question.is_some() || !session.status.is_busy());
    session.question.unwrap_or_else(|| panic!("it did not ask: {}", world.cli(&["log", id]).stdout))
}

#[track_caller]
fn assert_model_heard(world: &World, answers: &[&str]) {
    let call = world.model.last_call();
    for answer in answers {
        let line = format!("Answer: {answer}");
        assert!(
            call.messages.iter().any(|(_, text)| text.contains(&line)),
            "no {line:?} in {:?}",
            call.messages.last()
        );
    }
}

#[test]
fn the_command_line_shows_and_answers_questions_and_a_cancel_withdraws_one() {
    let world = World::default().with("LEMON_OMP_NOTIFY", "cat >> $HOME/notified");
    let id = world.start(&["--approval-mode", "always-ask"], [two_questions(), Step::say("Thanks.")]);
    let first = question(&world, &id);
    assert_eq!(world.show(&id).needs_person(), Some(NeedsPerson::Question));
    world.cli(&["answer", &id]).ok().says("Question 1 of 2").says("1. SQLite (recommended): One file");
    world.cli(&["show", &id]).ok().says("Which store?").says("lemon-omp answer");
    world.cli(&["list"]).ok().says("running (asking)");

    let answer_first = ["answer", "--question", &first.id, &id, "2"];
    world.cli(&answer_first).ok().says("answered: Postgres").says("Which colours?");
    assert_eq!(code(world.json(&answer_first), 1), "OMP_NO_QUESTION");
    world.cli(&["answer", &id, "red,", "3"]).ok();
    assert_eq!(world.wait(&id).result.as_deref(), Some("Thanks."));
    assert_model_heard(&world, &["Postgres", "red; blue"]);
    world.cli(&["answer", &id, "1"]).exits(1).says("this answer was not used");
    world.cli(&["log", &id]).ok().says("? Which store?").says(") red; blue");
    eventually("each question is notified", || {
        let notified = std::fs::read_to_string(world.home.join("notified")).ok()?;
        (notified.matches("question_asked").count() == 2).then_some(())
    });

    world.cli(&["send", &id, &script([Step::ask("Go on?", &[]), Step::say("Unanswered.")])]).ok();
    question(&world, &id);
    world.cli(&["cancel", &id]).ok();
    let cancelled = world.show(&id);
    assert_eq!((cancelled.question, cancelled.last_turn), (None, Some(TurnOutcome::Aborted)));
    assert_paid_for(&world.show(&id), 3);
}

#[test]
fn an_unanswered_session_is_parked_through_a_restart_and_its_answers_continue_it() {
    let world = World::default().with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "200").with("LEMON_OMP_MAX_SESSIONS", "1");
    world.omp_settings("ask: {timeout: 0.01}\n");
    let prompt = script([Step::bash("echo once >> steps"), two_questions(), Step::say("Thanks.")]);
    let parked = world.json(&["run", &prompt]).exits(5).session();
    let id = &*parked.id;
    assert!(parked.is_parked_on_question() && !world.inhabitants().iter().any(Process::is_worker));
    assert_eq!(world.json(&["status"]).json()["live"], 0);

    world.cli(&["stop"]).ok();
    world.cli(&["answer", id, "neither, use files"]).ok().says("Which colours?");
    kill_daemon(&world);
    world.cli(&["wait", id]).exits(5).says("Question 2 of 2").says("parked until you answer");
    assert_eq!(world.json(&["wait", id]).json()["reason"], "asking");
    assert_eq!(world.model.calls().len(), 2);

    world.cli(&["answer", id, "green"]).ok();
    assert_eq!(code(world.json(&["answer", id, "red"]), 1), "OMP_NO_QUESTION");
    let done = world.wait(id);
    assert_eq!((done.result.as_deref(), &done.omp_session_id), (Some("Thanks."), &parked.omp_session_id));
    assert_model_heard(&world, &["neither, use files", "green"]);
    assert_eq!((&*world.read("steps"), &done.question), ("once\n", &None));
    assert_paid_for(&done, 3);
}

#[test]
fn a_parked_task_keeps_its_worktree_and_a_message_waits_for_the_answer() {
    let world = World::default().with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "200");
    let asks_and_writes = Step::ask("Tabs?", &["yes", "no"]).and_tool("bash", json!({"command": "echo 1 >> steps"}));
    let id =
        world.start(&["--queue", "--isolate"], [asks_and_writes, Step::bash("echo 2 >> steps"), Step::say("Done.")]);
    world.cli(&["watch", &id]).exits(5).says("queued (asking)");
    world.cli(&["send", &id, "Be brief"]).ok().says("its question is still open").says("lemon-omp answer");
    world.cli(&["wait", &id]).exits(5);

    world.cli(&["answer", &id, "yes"]).ok();
    let closed = world.until(&id, |session| session.status.has_ended());
    assert_eq!((closed.status, &*world.read(format!("{}/steps", closed.cwd))), (Status::Closed, "1\n2\n"));
    assert_model_heard(&world, &["yes\n\nBe brief"]);
    assert_paid_for(&closed, 3);
}

#[test]
fn a_redirect_withdraws_the_question_of_a_parked_session() {
    let world = World::default().with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "200");
    let id = world.start(&[], [Step::ask("Tabs?", &["yes", "no"]), Step::say("Unanswered.")]);
    world.cli(&["wait", &id]).exits(5);
    world.cli(&["send", &id, "--redirect", &script([Step::say("Redirected.")])]).ok();
    let done = world.wait(&id);
    assert_eq!((done.result.as_deref(), &done.question), (Some("Redirected."), &None));
    world.cli(&["log", &id]).ok().says("The question was withdrawn");
}

#[test]
fn run_asks_on_its_terminal_also_after_the_session_is_parked() {
    let world = World::default().with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "200");
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = std::fs::File::from(terminal.master);
    keyboard.write_all(b"typed too early\n").unwrap();
    let mut run = world.command(&["run", &script([two_questions(), Step::say("Thanks.")])]);
    let running = run.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave).spawn().unwrap();
    for (text, answer) in [("Which store?", "\n"), ("Which store?", "1\n"), ("Which colours?", "2 3\n")] {
        let mut screen = Vec::new();
        while !screen.ends_with(b"your own words: ") {
            screen.push(0);
            keyboard.read_exact(screen.last_chunk_mut::<1>().unwrap()).unwrap();
        }
        assert!(String::from_utf8_lossy(&screen).contains(text));
        world.cli(&["wait", "omp_"]).exits(5);
        keyboard.write_all(answer.as_bytes()).unwrap();
    }
    assert_eq!(Ran::from(running).ok().stdout, "Thanks.\n");
    assert_model_heard(&world, &["SQLite", "green; blue"]);
}

#[test]
fn an_editor_answers_in_a_form_or_with_its_next_prompt() {
    let world = World::default();
    let mut editor = Editor::start(&world, &[]);
    editor.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": {"elicitation": {"form": {}}}}));
    editor.session = editor.call("session/new", json!({"cwd": world.repo, "mcpServers": []}))["sessionId"].take();
    editor.begin(&script([two_questions(), Step::say("Thanks.")]));
    let filled = json!({"action": "accept", "content": {"option": "2. Postgres", "words": "version 17"}});
    for result in [filled, json!({"action": "decline"})] {
        let form = editor.next_message();
        assert_eq!((&form["method"], &form["params"]["sessionId"]), (&json!("elicitation/create"), &editor.session));
        editor.write(json!({"id": form["id"], "result": result}));
    }
    assert_eq!(editor.result()["stopReason"], "end_turn");
    assert_eq!(editor.prompt("1,2"), "end_turn");
    assert!(editor.text("agent_message_chunk").ends_with("Thanks."));
    assert_model_heard(&world, &["Postgres\nversion 17", "red; green"]);
}

#[test]
fn an_editor_with_no_forms_answers_a_parked_session_of_the_newer_omp() {
    let world = World::with_omp(NEWER_OMP).with("LEMON_OMP_APPROVAL_TIMEOUT_MS", "200");
    let mut editor = Editor::open(&world, &[]);
    assert_eq!(editor.prompt(&script([Step::ask("Tabs?", &["yes", "no"]), Step::say("Thanks.")])), "end_turn");
    assert!(editor.text("agent_message_chunk").contains("Tabs?\n  1. yes"));
    world.cli(&["wait", "omp_"]).exits(5);
    assert_eq!(editor.prompt("2"), "end_turn");
    assert!(editor.text("agent_message_chunk").ends_with("Thanks."));
    assert_model_heard(&world, &["no"]);
}

#[test]
#[ignore = "needs Chromium and tmux"]
fn the_web_page_and_the_panel_answer() {
    let world = World::default();
    let steps = [two_questions(), Step::ask(HOSTILE, &[HOSTILE, "plain"]), Step::say("Thanks.")];
    let id = world.start(&[], steps);
    let mut browser = Browser::visit(&world);
    browser.see(".question", "Which store?").click(".question button").see("#receipt", "the answer is empty");
    browser.audit("question").click(".question label:has-text('Postgres')").click(".question button");
    browser.see(".question", "Which colours?").click(".question [value='1']").click(".question [value='3']");
    browser.fill(".question [name=answer]", "but pale").click(".question button").see(".question", "<script>");
    assert_ne!(browser.evaluate("document.title"), "owned");

    let panel = Tmux::open(&world, "");
    panel.see("needs an answer").press("A").see("2. plain").press("2 Enter").see("answered: plain");
    assert_eq!(world.wait(&id).result.as_deref(), Some("Thanks."));
    assert_model_heard(&world, &["Postgres", "red; blue\nbut pale", "plain"]);
}
