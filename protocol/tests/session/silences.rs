//! An omp that stops answering, and work that goes quiet.

use std::time::Duration;

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use serde_json::json;

use crate::rig::*;

/// The model has answered and left a background job. Silence is a stall after 5 s.
fn with_background_work(closes_after_turn: bool) -> Rig {
    let prompt = Some("go".parse().unwrap());
    let stall_timeout = Some(Duration::from_secs(5));
    let mut rig =
        Rig::spawned(SessionOptions { prompt, stall_timeout, closes_after_turn, ..SessionOptions::default() }).boot();
    rig.hear([bare("agent_start"), user()].into_iter().chain(backgrounded_call()));
    rig.hear([assistant("It runs.", "stop"), end(false)]);
    rig
}

#[test]
fn a_silent_model_may_take_hours_and_a_silent_omp_three_minutes() {
    let mut rig = Rig::running();
    rig.state = json!({"isStreaming": true});
    rig.live_through_seconds(7200);
    assert_eq!((rig.ending(), rig.snapshot.status), (None, Status::Running));
    rig.pass_seconds(180);
    assert!(matches!(rig.ending(), Some((ExitReason::ConnectionClosed, Some(_)))));
}

#[test]
fn an_idle_session_is_never_probed() {
    let mut rig = Rig::spawned(SessionOptions::default()).boot();
    rig.written.clear();
    rig.pass_seconds(7200);
    assert_eq!((rig.written.len(), rig.ending()), (0, None));
}

#[test]
fn the_time_limit_ends_an_omp_that_does_not_stop() {
    let budget = Budget { max_time_ms: 6000.try_into().ok(), ..Budget::default() };
    let mut rig =
        Rig::with_budget(SessionOptions { prompt: Some("go".parse().unwrap()), ..SessionOptions::default() }, budget)
            .boot();
    rig.hear([bare("agent_start"), user()]);
    rig.pass_seconds(36);
    assert_eq!((rig.ending().unwrap().0, rig.snapshot.limit), (ExitReason::ConnectionClosed, Some(LimitKind::Time)));
}

#[test]
fn a_turn_that_omp_has_dropped_without_a_word_ends_at_the_probe() {
    let mut rig = Rig::running();
    rig.hear([assistant("", "toolUse"), bare("auto_compaction_start")]);
    rig.live_through_seconds(61);
    assert_eq!(rig.snapshot.last_turn, Some(TurnOutcome::Error));
}

#[test]
fn an_end_that_promises_more_is_the_last_if_nothing_is_pending() {
    let mut rig = Rig::running();
    rig.pending_work = json!({"pending": false});
    rig.hear([assistant("Done.", "stop"), bare("auto_compaction_start"), bare("auto_compaction_end"), end(false)]);
    rig.live_through_seconds(3);
    assert_eq!((rig.snapshot.status, rig.snapshot.result.as_deref()), (Status::Idle, Some("Done.")));
}

#[test]
fn quiet_background_work_is_ended_if_nobody_attends_and_else_needs_a_person() {
    let mut unattended = with_background_work(true);
    unattended.live_through_seconds(6);
    assert_eq!(
        (unattended.snapshot.last_turn, unattended.ending()),
        (Some(TurnOutcome::Completed), Some((ExitReason::Closed, None)))
    );
    assert!(unattended.snapshot.notices[0].starts_with("Ended the background work"));

    let mut attended = with_background_work(false);
    attended.live_through_seconds(600);
    assert_eq!((attended.snapshot.state(), attended.snapshot.notices.len()), ("running (stalled)".to_owned(), 1));
    attended.hear([bare("agent_start")]);
    assert!(!attended.snapshot.stalled);
}

#[test]
fn background_work_that_prints_is_not_quiet() {
    let mut rig = with_background_work(true);
    rig.pending_work = json!({"pending": true, "hasPrinted": true});
    rig.live_through_seconds(600);
    assert_eq!((rig.ending(), rig.snapshot.stalled), (None, false));
}

fn stalling_after_5_seconds() -> Rig {
    let mut rig = Rig::running_with(SessionOptions {
        stall_timeout: Some(Duration::from_secs(5)),
        approval_timeout: Some(Duration::from_secs(600)),
        ..SessionOptions::default()
    });
    rig.state = json!({"isStreaming": true});
    rig
}

#[test]
fn a_silent_model_is_stalled_until_it_says_something() {
    let mut rig = stalling_after_5_seconds();
    rig.pass_seconds(4);
    assert!(!rig.snapshot.stalled);
    rig.pass_seconds(1);
    assert_eq!((rig.snapshot.needs_person(), rig.snapshot.silent_ms), (Some(NeedsPerson::Stalled), Some(5000)));
    rig.hear([delta("At last")]);
    assert_eq!((rig.snapshot.stalled, rig.snapshot.last_output_at), (false, Some(1_005_000)));
    assert_eq!(rig.directives.len(), 0);
}

#[test]
fn silence_that_something_else_explains_is_no_stall() {
    let tool = json!({"type": "tool_execution_start", "toolCallId": "t"});
    for (cause, awaited) in [(tool, Awaited::Tool), (retry(1), Awaited::Retry), (approval_dialog("d"), Awaited::Person)]
    {
        let mut rig = stalling_after_5_seconds();
        rig.hear([cause, bare("model_changed")]);
        rig.live_through_seconds(100);
        assert_eq!((rig.snapshot.stalled, rig.snapshot.waiting_for), (false, Some(awaited)));
    }
}

#[test]
fn the_time_that_a_person_took_is_not_held_against_the_model() {
    let mut rig = stalling_after_5_seconds();
    rig.state = json!({});
    rig.hear([approval_dialog("d"), bare("model_changed")]);
    rig.live_through_seconds(100);
    let id = rig.approvals()[0].request.approval_id.clone();
    rig.command(Command::Decide(id, Decision::Deny, Default::default()));
    rig.pass_seconds(4);
    assert_eq!((rig.snapshot.stalled, rig.snapshot.status), (false, Status::Running));
}

#[test]
fn an_idle_omp_that_leaves_a_request_unanswered_is_ended() {
    let mut rig = Rig::spawned(SessionOptions::default()).boot();
    rig.hear([bare("model_changed")]);
    rig.pass_seconds(180);
    assert_eq!(rig.ending().unwrap().0, ExitReason::ConnectionClosed);
}

#[test]
fn word_that_nothing_is_pending_ends_no_turn_that_has_gone_on_since() {
    let mut rig = with_background_work(false);
    rig.pending_work = json!({"pending": false});
    rig.pass_seconds(2);
    rig.answer();
    rig.hear([bare("agent_start"), assistant("More.", "stop"), end(false)]);
    rig.answer_directive();
    assert!(!rig.has_settled());
}
