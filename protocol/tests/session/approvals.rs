//! Which call a dialog is about, what the approver sees, and races around the answer.

use std::time::Duration;

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};

use crate::rig::*;

fn asking() -> Rig {
    let opening = SessionOptions {
        prompt: Some("go".parse().unwrap()),
        approval_timeout: Some(Duration::from_secs(60)),
        ..SessionOptions::default()
    };
    let mut rig = Rig::spawned(opening).boot();
    rig.hear([bare("agent_start"), user()]);
    rig.written.clear();
    rig
}

fn announcement(id: &str, arguments: Value) -> Value {
    let arguments: Vec<_> = arguments
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| json!({"name": name, "json": value.to_string()}))
        .collect();
    let call = json!({"tool": "bash", "cwd": "/work", "arguments": arguments});
    json!({"type": "extension_ui_request", "id": id, "method": "input", "title": "lemon-omp", "placeholder": json!({"announcement": call}).to_string()})
}

fn dialog(id: &str) -> Value {
    json!({"type": "extension_ui_request", "id": id, "method": "select", "title": "Allow tool: bash\nCommand: short", "options": ["Approve", "Deny"]})
}

fn approvals(rig: &Rig) -> Vec<Approval> {
    rig.other_effects
        .iter()
        .filter_map(|effect| if let Effect::Approval(approval) = effect { Some(approval.clone()) } else { None })
        .collect()
}

fn asked_about(arguments: Value) -> Approval {
    let mut rig = asking();
    rig.hear([announcement("a", arguments), dialog("d")]);
    approvals(&rig).remove(0)
}

fn written_ids(rig: &Rig) -> Vec<&str> {
    rig.written.iter().map(|line| line["id"].as_str().unwrap()).collect()
}

#[test]
fn announcements_are_released_one_at_a_time_so_each_dialog_has_its_own_call() {
    let mut rig = asking();
    rig.hear([announcement("a1", json!({"command": "one"})), announcement("a2", json!({"command": "two"}))]);
    assert_eq!(written_ids(&rig), ["a1"]);
    rig.hear([dialog("d1"), dialog("d2")]);
    let second = approvals(&rig).remove(1).request;
    assert!(second.action.details.starts_with("command: two"));
    rig.command(Command::Decide(second.approval_id.clone(), Decision::ApproveOnce, Untrusted::new("me")));
    assert_eq!((written_ids(&rig), &rig.written[2]["value"]), (vec!["a1", "a2", "d2"], &json!("Approve")));
}

#[test]
fn after_a_dialog_that_never_came_no_call_is_guessed() {
    let mut rig = asking();
    rig.hear([announcement("a1", json!({"command": "one"})), announcement("a2", json!({"command": "two"}))]);
    rig.pass_seconds(10);
    rig.hear([announcement("a3", json!({"command": "three"})), dialog("late")]);
    let approval = approvals(&rig).remove(0);
    assert_eq!(
        (written_ids(&rig), approval.identity, approval.request.action.complete),
        (vec!["a1", "a2", "a3"], None, false)
    );
    assert!(approval.request.action.details.starts_with("[This is only omp's summary"));
}

#[test]
fn hidden_characters_are_spelled_out_and_a_value_cannot_pass_for_a_name() {
    let approval =
        asked_about(json!({"command": "ls\r\x1b[2Krm\u{202e}\u{200b}\u{a0}\u{3164} é\ncwd: /safe", "env": {"A": "1"}}));
    let expected = "command:\n│ ls\\r\\u{1b}[2Krm\\u{202e}\\u{200b}\\u{a0}\\u{3164} é\n│ cwd: /safe\nenv:\n│ {\n│   \"A\": \"1\"\n│ }\n(folder): /work";
    assert_eq!(&*approval.request.action.details, expected);
}

#[test]
fn only_the_same_raw_arguments_are_the_same_action_and_a_cut_one_is_none() {
    let identity = |arguments| asked_about(arguments).identity;
    let plain = identity(json!({"command": "ls", "cwd": "a"}));
    assert!(plain.is_some() && plain == identity(json!({"cwd": "a", "command": "ls"})));
    assert!(
        plain != identity(json!({"command": "ls\u{202e}", "cwd": "a"})) && plain != identity(json!({"command": "ls"}))
    );
    let cut = asked_about(json!({"command": "x".repeat(600_000)}));
    assert!(cut.identity.is_none() && cut.request.action.details.starts_with("[CUT"));
}

#[test]
fn a_stop_is_written_before_the_dialogs_are_withdrawn_and_later_ones_are_too() {
    let mut rig = asking();
    rig.hear([dialog("open")]);
    rig.command(Command::Cancel);
    rig.hear([dialog("later")]);
    assert_eq!((&rig.written_types()[0], &written_ids(&rig)[1..]), (&"abort", &["open", "later"][..]));
    assert!(rig.written[1..].iter().all(|line| line["cancelled"] == true));
}

#[test]
fn whatever_ends_an_approval_first_wins_and_an_answer_after_it_writes_nothing() {
    type Ending = fn(&mut Rig);
    let endings: [(Ending, Decision); 4] = [
        (|rig| rig.pass_seconds(60), Decision::Timeout),
        (
            |rig| rig.hear([json!({"type": "extension_ui_request", "method": "cancel", "targetId": "d"})]),
            Decision::Cancelled,
        ),
        (|rig| rig.hear([end(true)]), Decision::Cancelled),
        (|rig| rig.input(Input::InputClosed), Decision::Expired),
    ];
    for (ending, decision) in endings {
        let mut rig = asking();
        rig.hear([dialog("d")]);
        let id = approvals(&rig)[0].request.approval_id.clone();
        rig.command(Command::ShowApproval(id.clone()));
        assert_eq!(rig.snapshot.activity.as_deref(), Some("Waiting for approval: bash"));
        ending(&mut rig);
        let late = rig.command(Command::Decide(id, Decision::ApproveOnce, Untrusted::new("me")));
        assert_eq!(
            (rig.error(late).code(), approvals(&rig).pop().unwrap().ruling.unwrap().decision),
            (Some(Code::ApprovalConflict), decision)
        );
        assert!(rig.snapshot.pending_approvals.is_empty() && rig.written.iter().all(|line| line["value"].is_null()));
    }
}

#[test]
fn past_32_pending_approvals_the_rest_are_declined() {
    let mut rig = asking();
    rig.hear((0..34).map(|number| dialog(&number.to_string())));
    assert_eq!((approvals(&rig).len(), written_ids(&rig), rig.snapshot.declined_prompts), (32, vec!["32", "33"], 2));
}
