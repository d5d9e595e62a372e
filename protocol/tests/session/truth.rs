//! What the snapshot and the log say is what happened.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::omp::bridge::{CompletionRequest, Directive};
use lemon_omp_protocol::session::*;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_steer_stands_in_the_log_where_the_model_got_it() {
    let mut rig = Rig::running();
    rig.send("also this", SendMode::Steer);
    rig.hear([assistant("Before.", "toolUse")]);
    assert_eq!(&*rig.snapshot.waiting_messages[0].text, "also this");
    rig.hear([user()]);
    assert!(matches!(&rig.log[1..], [Entry::Answer { .. }, Entry::Message { delivery: Delivery::Steer, .. }]));
    assert_eq!(rig.snapshot.waiting_messages, []);
}

#[test]
fn a_message_that_is_overtaken_is_reported_with_its_text() {
    let overtakers: [fn(&mut Rig); 3] = [
        |rig| _ = rig.command(Command::Cancel),
        |rig| _ = rig.send("instead", SendMode::Redirect),
        |rig| rig.input(Input::OutputEnded),
    ];
    for (overtake, mode) in overtakers.into_iter().flat_map(|it| [(it, SendMode::Steer), (it, SendMode::FollowUp)]) {
        let mut rig = Rig::running();
        rig.send("leave prod alone", mode);
        rig.answer_all();
        overtake(&mut rig);
        rig.answer_all();
        assert_eq!(rig.fates("leave prod alone"), (0, 1));
        assert!(rig.snapshot.notices[0].contains("not sent") && rig.snapshot.notices[0].ends_with("leave prod alone"));
    }
}

#[test]
fn a_crash_reports_the_messages_that_the_last_snapshot_had_waiting() {
    let mut rig = Rig::running();
    let long = format!("{}THE-END", "word ".repeat(1000));
    rig.send(&long, SendMode::FollowUp);
    let entries = conclude(&mut rig.snapshot, &ExitReason::Stopped.into(), 0);
    assert!(matches!(&entries[0], Entry::Notice { text } if text.starts_with("Follow-up not sent")));
    assert!(rig.log.iter().any(|entry| matches!(entry, Entry::Notice { text } if text.ends_with(&long))));
}

#[test]
fn the_mode_changes_only_once_the_bridge_has_set_it() {
    let mut rig = Rig::idle();
    let ticket = rig.command(Command::SetMode(ApprovalMode::AlwaysAsk));
    rig.pass_seconds(15);
    assert_eq!(
        (rig.error(ticket).code(), rig.snapshot.approval_mode),
        (Some(Code::OutcomeUnknown), Some(ApprovalMode::Yolo))
    );
    rig.answer_all();
    assert_eq!(rig.snapshot.approval_mode, Some(ApprovalMode::AlwaysAsk));
}

#[test]
fn a_mode_that_cannot_be_read_or_held_refuses_the_start() {
    let hellos = [json!({}), json!({"mode": "yolo"}), json!({"mode": "write", "filtersRules": true})];
    for hello in hellos {
        let mut rig = Rig::spawned(SessionOptions { prompt: Some("go".parse().unwrap()), ..SessionOptions::default() });
        rig.hear([bridge(json!({"hello": hello}))]);
        let rig = rig.boot();
        assert!(rig.ending().unwrap().1.unwrap().starts_with("approvals would not be binding"), "{hello}");
        assert!(rig.prompts().is_empty());
    }
}

#[test]
fn thirty_completions_at_once_stop_at_a_limit_of_three() {
    let by_cost = Budget { max_cost: Some(Dollars::from(0.0135)), ..Budget::default() };
    let by_count = Budget { max_turns: 3.try_into().ok(), ..Budget::default() };
    for budget in [by_cost, by_count] {
        let mut rig = Rig::with_budget(SessionOptions::default(), budget).boot();
        let question = CompletionRequest { messages: Vec::new(), system: None, model: None };
        let tickets: Vec<_> =
            (0..30).map(|_| rig.command(Command::Direct(Directive::Complete(question.clone()).into()))).collect();
        rig.answer_all();
        assert_eq!(tickets.iter().filter(|ticket| rig.answers[ticket].is_ok()).count(), 3);
        assert_eq!(rig.error(tickets[29]).code(), Some(Code::BudgetExceeded));
    }
}

#[test]
fn compaction_beside_the_last_call_that_is_allowed_does_not_cut_it_off() {
    let budget = Budget { max_turns: 1.try_into().ok(), ..Budget::default() };
    let mut rig =
        Rig::with_budget(SessionOptions { prompt: "Go".parse().ok(), ..SessionOptions::default() }, budget).boot();
    rig.answer_all();
    let gate = |compaction: bool| {
        let message = json!({"gate": {"compaction": compaction}}).to_string();
        json!({"type": "extension_ui_request", "id": "gate", "title": "lemon-omp", "placeholder": message})
    };
    rig.hear([bare("agent_start"), user(), gate(false), gate(true)]);
    assert!(!rig.written_types().contains(&"abort"));
    rig.hear([gate(false)]);
    assert!(rig.written_types().contains(&"abort"));
}

#[test]
fn a_bad_request_falls_back_only_if_it_is_about_the_model_or_the_balance() {
    let cases = [
        ("acme/old is not a valid model ID", true),
        ("The requested model is not supported.", true),
        ("The model `old` has been decommissioned", true),
        ("Your credit balance is too low to access the API", true),
        ("prompt is too long: 210000 tokens", false),
        ("messages.3: tool_use ids must be unique", false),
    ];
    for (cause, falls_back) in cases {
        let options = SessionOptions {
            prompt: Some("go".parse().unwrap()),
            fallback_model: "other/new".parse().ok(),
            ..SessionOptions::default()
        };
        let mut rig = Rig::spawned(options).boot();
        let message = json!({"role": "assistant", "stopReason": "error", "errorStatus": 400, "errorMessage": cause});
        rig.hear([bare("agent_start"), user(), json!({"type": "message_end", "message": message}), end(true)]);
        assert_eq!(rig.written_types().contains(&"set_model"), falls_back, "{cause}");
    }
}

#[test]
fn the_state_names_what_ended_it() {
    let ended = |limit, outcome, reason: ExitReason| {
        let mut session = Snapshot { limit, last_turn: Some(outcome), ..Rig::idle().snapshot };
        conclude(&mut session, &reason.into(), 0);
        session.state()
    };
    assert_eq!(ended(Some(LimitKind::Cost), TurnOutcome::Aborted, ExitReason::Closed), "closed (cost limit)");
    assert_eq!(ended(Some(LimitKind::Cost), TurnOutcome::Completed, ExitReason::Closed), "closed (completed)");
    assert_eq!(ended(None, TurnOutcome::Completed, ExitReason::Shutdown), "closed (completed)");
    assert_eq!(ended(None, TurnOutcome::Completed, ExitReason::Crashed), "failed (crashed after its turn)");
}

#[test]
fn the_log_keeps_a_commands_whole_output_also_from_the_background() {
    let mut rig = Rig::running();
    let output = format!("first\n{}42 FAILED", "é passed\n".repeat(1000));
    let message = json!({"role": "custom", "customType": "async-result", "content": output, "details": {"jobs": [{"jobId": "bg_1"}]}});
    rig.hear(backgrounded_call().into_iter().chain([json!({"type": "message_end", "message": message})]));
    let entry = rig.log.pop().unwrap();
    assert!(matches!(&entry, Entry::ToolEnd { name, output: whole, .. } if &**name == "bash" && **whole == output));
    let Entry::ToolEnd { output: ends, .. } = entry.abridged() else { panic!() };
    assert!(
        ends.starts_with("first") && ends.ends_with("42 FAILED") && ends.contains("7015 characters left out"),
        "{ends}"
    );
}
