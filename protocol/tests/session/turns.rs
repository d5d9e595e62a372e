//! When a turn is over, what came of it, and the bounds of what is shown.

use std::time::Duration;

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use serde_json::{Value, json};

use crate::rig::*;

fn child(id: &str, tokens: u64, cost: f64) -> Value {
    json!({"type": "subagent_progress", "payload": {"progress": {"id": id, "tokens": tokens, "cost": cost}}})
}

#[test]
fn only_a_terminal_end_settles_and_the_idle_clock_waits_for_it() {
    let mut rig = Rig::running();
    rig.hear([assistant("Started it.", "stop"), bare("turn_end"), end(false)]);
    rig.live_through_seconds(3600);
    assert_eq!(rig.snapshot.activity.as_deref(), Some("Waiting for background work"));
    assert_eq!(
        (rig.snapshot.last_text.as_deref(), rig.has_settled(), rig.ending()),
        (Some("Started it."), false, None)
    );
    assert!(rig.written.len() <= 61, "get_state is asked only after a minute of silence");
    rig.hear([bare("agent_start"), bare("agent_start"), assistant("It is done.", "stop"), end(true)]);
    assert_eq!((rig.snapshot.status, rig.snapshot.result.as_deref()), (Status::Idle, Some("It is done.")));
}

#[test]
fn a_turn_whose_end_never_comes_is_settled_by_asking() {
    let mut rig = Rig::running();
    rig.hear([assistant("Done.", "stop")]);
    rig.state = json!({"isStreaming": true});
    rig.pass_seconds(2);
    rig.answer_all();
    assert!(!rig.has_settled());
    rig.state = json!({});
    rig.pass_seconds(2);
    rig.answer_all();
    assert_eq!((rig.has_settled(), rig.snapshot.last_turn), (true, Some(TurnOutcome::Completed)));
}

#[test]
fn a_prompt_that_vanishes_fails_the_turn() {
    let mut rig = Rig::prompted();
    rig.pass_seconds(2);
    rig.answer_all();
    assert_eq!((rig.has_settled(), rig.snapshot.last_turn), (true, Some(TurnOutcome::Error)));
}

#[test]
fn an_answer_that_is_overtaken_by_new_work_settles_nothing() {
    let mut rig = Rig::prompted();
    rig.pass_seconds(2);
    rig.hear([bare("agent_start")]);
    rig.answer_all();
    assert!(!rig.has_settled());
}

#[test]
fn a_prompt_that_invokes_no_agent_is_finished() {
    let mut rig = Rig::idle();
    rig.send("something", SendMode::Steer);
    rig.hear([json!({"type": "command_output", "text": "no jobs"})]);
    rig.reply(json!({"data": {"agentInvoked": false}}));
    assert_eq!(
        (rig.snapshot.last_turn, rig.snapshot.result.as_deref()),
        (Some(TurnOutcome::Completed), Some("no jobs"))
    );
}

#[test]
fn silence_and_a_failed_attempt_are_not_the_end() {
    let mut rig = Rig::running();
    rig.pass_seconds(32);
    rig.hear([assistant("", "error"), retry(1)]);
    rig.live_through_seconds(300);
    assert_eq!(
        (rig.snapshot.activity.as_deref(), rig.has_settled()),
        (Some("Retrying (attempt 1 of 10): 500 down"), false)
    );
    rig.hear([bare("agent_start"), assistant("Fine.", "stop"), bare("auto_retry_end"), end(true)]);
    assert_eq!((rig.snapshot.last_turn, rig.snapshot.error.clone()), (Some(TurnOutcome::Completed), None));
}

#[test]
fn an_earlier_turns_text_is_never_this_turns_result() {
    let mut rig = Rig::running();
    rig.hear([assistant("Old.", "stop"), end(true)]);
    rig.send("again", SendMode::Steer);
    let others = ["toolResult", "custom", "fileMention"]
        .map(|role| json!({"type": "message_end", "message": {"role": role, "content": "no"}}));
    rig.hear([bare("agent_start"), user()].into_iter().chain(others));
    rig.hear([
        json!({"type": "message_end", "message": {"role": "assistant", "stopReason": "error", "errorMessage": "404"}}),
        end(true),
    ]);
    assert_eq!(
        (&rig.snapshot.result, &rig.snapshot.last_text, rig.snapshot.error.as_deref()),
        (&None, &None, Some("404"))
    );
}

#[test]
fn an_answer_that_was_cut_says_so() {
    let mut rig = Rig::running();
    rig.hear([assistant("Half", "length"), end(true)]);
    assert_eq!(rig.snapshot.last_turn, Some(TurnOutcome::Completed));
    assert!(rig.snapshot.notices[0].contains("output limit"));
}

#[test]
fn omp_starting_by_itself_is_a_new_turn() {
    let mut rig = Rig::idle();
    rig.hear([bare("agent_start")]);
    assert_eq!(rig.snapshot.status, Status::Running);
}

#[test]
fn a_steer_that_races_the_end_keeps_the_wait_open() {
    let mut rig = Rig::running();
    rig.send("also this", SendMode::Steer);
    rig.hear([assistant("First.", "stop"), end(true)]);
    rig.answer_all();
    assert!(!rig.has_settled());
    rig.hear([bare("agent_start"), user(), assistant("Second.", "stop"), end(true)]);
    assert_eq!((rig.has_settled(), rig.snapshot.result.as_deref()), (true, Some("Second.")));
}

#[test]
fn every_message_is_a_prompt_and_an_idle_session_reports_it_as_one() {
    for mode in [SendMode::Steer, SendMode::FollowUp, SendMode::Redirect] {
        let mut rig = Rig::idle();
        let ticket = rig.send("/share", mode);
        rig.answer_all();
        let line = rig.written.last().unwrap();
        assert_eq!(
            (&line["type"], &line["message"], &line["streamingBehavior"]),
            (&json!("prompt"), &json!(" /share"), &json!("steer"))
        );
        assert_eq!(rig.answers[&ticket], Ok(Reply::Delivered(Delivery::Prompt)));
    }
}

#[test]
fn follow_ups_go_out_one_by_one_and_stop_at_a_failure() {
    let mut rig = Rig::running();
    rig.send("one", SendMode::FollowUp);
    rig.send("two", SendMode::FollowUp);
    assert_eq!((rig.prompts().len(), rig.snapshot.queued_follow_ups), (0, 2));
    rig.hear([assistant("Main.", "stop"), end(true)]);
    assert_eq!((rig.prompts(), rig.has_settled()), (vec!["one"], false));
    rig.hear([bare("agent_start"), user(), assistant("", "error"), end(true)]);
    assert_eq!((rig.prompts(), rig.snapshot.last_turn), (vec!["one"], Some(TurnOutcome::Error)));
    assert_eq!(&*rig.snapshot.notices[0], "Follow-up not sent, because the turn failed: two");
}

#[test]
fn a_call_in_the_background_is_active_until_its_result_comes() {
    let mut rig = Rig::running();
    rig.hear(backgrounded_call());
    assert_eq!((rig.snapshot.active_tools.len(), rig.snapshot.recent_tools.len()), (1, 0));
    let details = json!({"jobs": [{"jobId": "bg_1"}]});
    rig.hear([
        json!({"type": "message_end", "message": {"role": "custom", "customType": "async-result", "details": details}}),
    ]);
    rig.hear([json!({"type": "tool_execution_update", "toolCallId": "t"})]);
    assert_eq!((rig.snapshot.active_tools.len(), rig.snapshot.recent_tools.len()), (0, 1));
}

#[test]
fn only_blocking_dialogs_are_declined_and_counted() {
    let mut rig = Rig::running();
    for method in ["setWidget", "notify", "cancel", "select", "confirm", "input", "editor"] {
        rig.hear([json!({"type": "extension_ui_request", "id": method, "method": method, "title": "Which?"})]);
    }
    let declined: Vec<_> =
        rig.written.iter().filter(|line| line["cancelled"] == true).map(|line| &line["id"]).collect();
    assert_eq!(declined, ["select", "confirm", "input", "editor"]);
    assert_eq!((rig.snapshot.declined_prompts, rig.snapshot.approvals.denied), (4, 0));
}

#[test]
fn deltas_are_published_on_a_timer() {
    let mut rig = Rig::running();
    rig.published.clear();
    for _ in 0..1000 {
        rig.hear([delta("word ")]);
        rig.pass(Duration::from_millis(4));
    }
    assert_eq!((rig.published.len(), rig.snapshot.activity.as_deref()), (10, Some("Writing")));
}

#[test]
fn the_snapshot_stays_within_its_bounds_and_the_log_keeps_the_whole_answer() {
    let mut rig = Rig::running();
    let long = "é".repeat(10_000);
    let tasks = vec![json!({"content": "é".repeat(300), "status": "invented"}); 60];
    for number in 0..30 {
        let id = number.to_string();
        rig.hear([
            json!({"type": "tool_execution_start", "toolCallId": id, "toolName": long, "intent": long}),
            child(&id, 1, 0.5),
        ]);
    }
    let characters = |text: &str| text.chars().count();
    let tool = &rig.snapshot.active_tools[0];
    assert_eq!(
        [rig.snapshot.active_tools.len(), characters(&tool.name), characters(tool.intent.as_ref().unwrap())],
        [16, 64, 160]
    );
    assert_eq!(characters(rig.snapshot.activity.as_ref().unwrap()), 200);
    for number in 0..30 {
        let result = json!({"details": {"phases": [{"name": long, "tasks": tasks}]}});
        rig.hear([json!({"type": "tool_execution_end", "toolCallId": number.to_string(), "toolName": "todo", "result": result})]);
    }
    rig.hear([assistant(&format!("A{long}Z"), "stop"), end(true)]);
    let Snapshot { recent_tools, todos, subagents, result: Some(result), last_text: Some(last_text), usage, .. } =
        &rig.snapshot
    else {
        panic!()
    };
    assert_eq!(
        [recent_tools.len(), todos.len(), subagents.len(), characters(&todos[0].content), characters(&todos[0].phase)],
        [8, 50, 20, 200, 80]
    );
    assert_eq!([characters(result), characters(last_text)], [4000, 2000]);
    assert!(result.starts_with('A') && result.ends_with('…') && last_text.starts_with('…') && last_text.ends_with('Z'));
    assert_eq!(usage.cost, Dollars::from(15.0045), "children with no row are paid for too");
    assert!(rig.log.iter().any(|entry| matches!(entry, Entry::Answer { text } if characters(text) == 10_002)));
}

#[test]
fn a_childs_running_total_counts_once_even_if_its_id_is_used_again() {
    let mut rig = Rig::running();
    rig.hear([
        child("Kid", 100, 0.25),
        child("Kid", 100, 0.25),
        child("Kid", 300, 0.75),
        child("Kid", 0, 0.0),
        child("Kid", 50, 0.5),
    ]);
    assert_eq!((rig.snapshot.usage.total_tokens, rig.snapshot.usage.cost), (350, Dollars::from(1.25)));
}

#[test]
fn usage_that_comes_after_stdin_is_closed_still_counts() {
    let mut rig = Rig::running();
    rig.input(Input::InputClosed);
    rig.hear([assistant("Last.", "toolUse")]);
    assert_eq!(rig.snapshot.usage.total_tokens, 1100);
}

#[test]
fn a_turn_that_the_closing_cuts_off_does_not_settle_but_one_that_completes_does() {
    for (stop_reason, settles) in [("aborted", false), ("error", false), ("stop", true)] {
        let mut rig = Rig::running();
        rig.input(Input::InputClosed);
        rig.hear([assistant("Last.", stop_reason), end(true)]);
        assert_eq!(rig.has_settled(), settles, "{stop_reason}");
    }
}

#[test]
fn a_newer_omp_is_believed_about_when_it_has_settled() {
    let mut rig = Rig::spawned(SessionOptions { prompt: Some("go".parse().unwrap()), ..SessionOptions::default() });
    rig.state = json!({"isSettled": true});
    let mut rig = rig.boot();
    let id = rig.written.last().unwrap()["id"].clone();
    rig.hear([bare("session_settled"), bare("agent_start"), user(), assistant("Done.", "stop"), end(true)]);
    assert!(!rig.has_settled(), "its verdict is still to come");
    rig.hear([json!({"type": "prompt_result", "id": id, "status": "error", "error": {"message": "late"}, "sessionSettled": true})]);
    assert_eq!((rig.snapshot.last_turn, rig.snapshot.error.as_deref()), (Some(TurnOutcome::Error), Some("late")));

    rig.send("again", SendMode::Steer);
    rig.hear([bare("agent_start"), user(), assistant("Yielded.", "stop"), end(false), bare("session_settled")]);
    assert_eq!((rig.snapshot.status, rig.snapshot.last_turn), (Status::Idle, Some(TurnOutcome::Completed)));
}

fn on_newer_omp() -> Rig {
    let mut rig = Rig::spawned(SessionOptions { prompt: Some("go".parse().unwrap()), ..SessionOptions::default() });
    rig.state = json!({"isSettled": true});
    let mut rig = rig.boot();
    rig.hear([bare("agent_start"), user()]);
    rig
}

#[test]
fn a_newer_omps_result_keeps_the_models_error_only_if_it_is_an_error_too() {
    for (status, error) in [("error", Some("404")), ("aborted", None)] {
        let mut rig = on_newer_omp();
        let message = json!({"role": "assistant", "stopReason": "error", "errorMessage": "404"});
        let id = rig.written.last().unwrap()["id"].clone();
        let result = json!({"type": "prompt_result", "id": id, "status": status, "sessionSettled": true});
        rig.hear([json!({"type": "message_end", "message": message}), end(true), result]);
        assert_eq!((rig.has_settled(), rig.snapshot.error.as_deref()), (true, error));
    }
}

#[test]
fn a_newer_omp_that_is_at_rest_but_not_settled_has_background_work() {
    let mut rig = on_newer_omp();
    rig.state = json!({"isSettled": false});
    rig.hear([assistant("Done.", "stop"), end(true)]);
    rig.live_through_seconds(130);
    assert_eq!((rig.has_settled(), rig.logged_notices()), (false, vec!["Waiting for background work"]));
}

#[test]
fn a_turn_whose_end_never_comes_after_a_compaction_is_settled_by_asking() {
    let mut rig = Rig::running();
    rig.hear([assistant("Done.", "stop"), bare("auto_compaction_start")]);
    rig.live_through_seconds(30);
    assert_eq!(rig.activity(), "Compacting the conversation");
    rig.hear([bare("auto_compaction_end")]);
    rig.live_through_seconds(2);
    assert!(rig.has_settled());
}

#[test]
fn an_end_that_promises_more_after_a_failure_is_left_to_the_retry() {
    let mut rig = Rig::running();
    rig.hear([assistant("", "error"), end(false)]);
    rig.pass_seconds(30);
    assert_eq!(rig.written.len(), 0);
}

#[test]
fn a_minor_change_after_a_pause_is_published_at_once() {
    let mut rig = Rig::running();
    rig.pass(Duration::from_millis(400));
    rig.hear([delta("A")]);
    assert_eq!(rig.activity(), "Writing");
}
