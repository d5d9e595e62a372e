//! What we ask of the bridge.

use lemon_omp_protocol::api::script::Manifest;
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::omp::bridge::Directive;
use lemon_omp_protocol::session::*;
use serde_json::json;

use crate::rig::*;

fn idle() -> Rig {
    Rig::with_full_bridge(SessionOptions::default(), Budget::default())
}

fn transcript() -> Command {
    Command::Direct(Directive::Transcript {}.into())
}

pub fn tool_call() -> Command {
    let call = serde_json::from_value(json!({"id": "a", "name": "bash"})).unwrap();
    Command::Direct(Directive::CallTool(call).into())
}

#[test]
fn answers_are_matched_by_number_and_a_directive_with_no_answer_has_none() {
    let mut rig = idle();
    let (first, second) = (rig.command(transcript()), rig.command(transcript()));
    rig.input(Input::Manifest(Manifest::default().into()));
    let numbers: Vec<_> = rig.directives.iter().map(|directive| directive[0].as_u64()).collect();
    assert_eq!(numbers, [Some(1), Some(2), None]);
    rig.hear([bridge(json!({"done": [2, {"Ok": "two"}]})), bridge(json!({"done": [1, {"Err": "not one"}]}))]);
    assert_eq!((&rig.answers[&second], &*rig.error(first).message), (&Ok(Reply::Data(Data::of(&"two"))), "not one"));
}

#[test]
fn what_the_bridge_cannot_do_is_refused_and_not_sent() {
    let mut rig = Rig::idle();
    for command in [transcript(), tool_call()] {
        let ticket = rig.command(command);
        assert_eq!((rig.error(ticket).code(), rig.directives.len()), (Some(Code::Unsupported), 0));
    }
}

#[test]
fn a_mode_that_would_not_bind_subagents_is_refused() {
    let mut rig = Rig::spawned(SessionOptions::default());
    rig.hear([bridge(json!({"hello": {"mode": "yolo", "filtersRules": true, "abilities": ["settings"]}}))]);
    let mut rig = rig.boot();
    let ticket = rig.command(Command::SetMode(ApprovalMode::Write));
    assert_eq!((rig.ending(), rig.error(ticket).code()), (None, Some(Code::Unsupported)));
}

#[test]
fn a_mode_that_the_bridge_could_not_set_is_not_shown() {
    let mut rig = idle();
    rig.command(Command::SetMode(ApprovalMode::Write));
    rig.hear([bridge(json!({"done": [1, {"Err": "no"}]}))]);
    assert_eq!(rig.snapshot.approval_mode, Some(ApprovalMode::Yolo));
}

#[test]
fn a_directive_whose_caller_has_given_up_is_not_sent_later() {
    let mut rig = Rig::spawned(SessionOptions::default());
    rig.hear([bridge(json!({"hello": {"mode": "yolo", "filtersRules": true, "abilities": ["transcript"]}}))]);
    let mut rig = rig.boot();
    rig.command(transcript());
    rig.pass_seconds(15);
    rig.command(transcript());
    rig.hear([bridge_dialog("listening at last", json!({"listening": {}}))]);
    assert_eq!(rig.directives.len(), 1);
}

#[test]
fn only_a_tool_or_a_completion_may_take_long_and_a_cancel_ends_just_those() {
    let mut rig = idle();
    rig.start_turn();
    let [quick, tool, model] = [transcript(), tool_call(), completion()].map(|command| rig.command(command));
    rig.pass_seconds(15);
    assert_eq!(rig.error(quick).code(), Some(Code::OutcomeUnknown));
    let before = rig.command(transcript());
    rig.command(Command::Cancel);
    assert_eq!(rig.directives.back(), Some(&json!([null, {"abort": {}}])));
    let [late_tool, after] = [tool_call(), transcript()].map(|command| rig.command(command));
    assert_eq!([tool, model, late_tool].map(|ticket| rig.error(ticket).code()), [Some(Code::Cancelled); 3]);
    rig.answer_all();
    assert!(rig.answers[&before].is_ok() && rig.answers[&after].is_ok());
}

#[test]
fn an_omp_that_freezes_under_a_tool_outside_a_turn_is_ended() {
    let mut rig = idle();
    rig.command(tool_call());
    rig.pass_seconds(179);
    assert_eq!(rig.ending(), None);
    rig.pass_seconds(1);
    let error = "omp answered nothing for 180 s, so it was ended; the work is kept";
    assert_eq!(rig.ending(), Some((ExitReason::ConnectionClosed, Some(error))));
}

#[test]
fn past_64_open_directives_the_next_is_refused() {
    let mut rig = idle();
    let tickets: Vec<_> = (0..65).map(|_| rig.command(transcript())).collect();
    assert_eq!((rig.directives.len(), rig.error(tickets[64]).code()), (64, Some(Code::SessionNotReady)));
}
