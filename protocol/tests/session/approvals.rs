//! Which call a dialog is about, what the approver sees, and races around the answer.

use std::time::Duration;

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::network::Destination;
use lemon_omp_protocol::omp::bridge::{Announcement, Argument};
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};

use crate::rig::*;

fn asking() -> Rig {
    let options = SessionOptions {
        prompt: Some("go".parse().unwrap()),
        approval_timeout: Some(Duration::from_secs(60)),
        ..SessionOptions::default()
    };
    let mut rig = Rig::spawned(options).boot();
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

fn asked_about(arguments: Value) -> Approval {
    let mut rig = asking();
    rig.hear([announcement("a", arguments), approval_dialog("d")]);
    rig.approvals().remove(0)
}

fn written_ids(rig: &Rig) -> Vec<&str> {
    rig.written.iter().map(|line| line["id"].as_str().unwrap()).collect()
}

#[test]
fn announcements_are_released_one_at_a_time_so_each_dialog_has_its_own_call() {
    let mut rig = asking();
    rig.hear([announcement("a1", json!({"command": "one"})), announcement("a2", json!({"command": "two"}))]);
    assert_eq!(written_ids(&rig), ["a1"]);
    rig.hear([approval_dialog("d1"), approval_dialog("d2")]);
    let second = rig.approvals().remove(1).request;
    assert!(second.action.details.starts_with("command: two"));
    rig.command(Command::Decide(second.approval_id.clone(), Decision::ApproveOnce, Untrusted::new("me")));
    assert_eq!((written_ids(&rig), &rig.written[2]["value"]), (vec!["a1", "a2", "d2"], &json!("Approve")));
}

#[test]
fn after_a_dialog_that_never_came_no_call_is_guessed() {
    let mut rig = asking();
    rig.hear([announcement("a1", json!({"command": "one"})), announcement("a2", json!({"command": "two"}))]);
    rig.pass_seconds(10);
    rig.hear([announcement("a3", json!({"command": "three"})), approval_dialog("late")]);
    let approval = rig.approvals().remove(0);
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
    rig.hear([approval_dialog("open")]);
    rig.command(Command::Cancel);
    rig.hear([approval_dialog("later")]);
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
        rig.hear([approval_dialog("d")]);
        let id = rig.approvals()[0].request.approval_id.clone();
        rig.command(Command::ShowApproval(id.clone()));
        assert_eq!(rig.snapshot.activity.as_deref(), Some("Waiting for approval: bash"));
        ending(&mut rig);
        let late = rig.command(Command::Decide(id, Decision::ApproveOnce, Untrusted::new("me")));
        assert_eq!(
            (rig.error(late).code(), rig.approvals().pop().unwrap().ruling.unwrap().decision),
            (Some(Code::ApprovalConflict), decision)
        );
        assert!(rig.snapshot.pending_approvals.is_empty() && rig.written.iter().all(|line| line["value"].is_null()));
    }
}

#[test]
fn past_32_pending_approvals_the_rest_are_declined() {
    let mut rig = asking();
    rig.hear((0..34).map(|number| approval_dialog(&number.to_string())));
    assert_eq!((rig.approvals().len(), written_ids(&rig), rig.snapshot.declined_prompts), (32, vec!["32", "33"], 2));
    let ticket = ask_person(&mut rig);
    assert_eq!(rig.answers[&ticket], Ok(Reply::Decided(Decision::Deny)));
}

fn ask_person(rig: &mut Rig) -> Ticket {
    let call = Announcement { tool: "deploy".to_owned(), arguments: Some(Vec::new()), ..Announcement::default() };
    rig.command(Command::AskPerson(call.into()))
}

#[test]
fn a_grant_for_a_host_fits_no_other_host_and_no_tool() {
    let mut rig = asking();
    for (name, port) in [("a.example", 443), ("a.example", 443), ("a.example", 22), ("b.example", 443)] {
        rig.command(Command::AskForHost(Destination::new(name, port).unwrap()));
    }
    let host = Argument { name: "host".into(), json: r#""a.example:443""#.into() };
    let lookalike = Announcement { tool: "network".into(), arguments: Some(vec![host]), ..Announcement::default() };
    rig.command(Command::AskPerson(lookalike.into()));

    let asked = rig.approvals();
    let fits: Vec<_> = asked.iter().map(|other| other.identity == asked[0].identity).collect();
    assert_eq!(fits, [true, true, false, false, false]);
}

fn decide(rig: &mut Rig, approval: &Approval, decision: Decision) {
    rig.command(Command::Decide(approval.request.approval_id.clone(), decision, Untrusted::new("me")));
}

#[test]
fn each_approval_is_shown_once_expires_in_its_own_time_and_is_counted_by_its_end() {
    let mut rig = asking();
    rig.hear(["yes", "no", "first"].map(approval_dialog));
    rig.pass_seconds(10);
    rig.hear([approval_dialog("second")]);
    let asked = rig.approvals();
    assert_eq!((asked[3].request.requested_at_ms, asked[3].request.expires_at_ms), (1_010_000, 1_070_000));
    for approval in asked.iter().chain(&asked) {
        rig.command(Command::ShowApproval(approval.request.approval_id.clone()));
    }
    assert_eq!((rig.snapshot.pending_approvals.len(), rig.snapshot.needs_person()), (4, Some(NeedsPerson::Approval)));

    decide(&mut rig, &asked[0], Decision::ApproveSession);
    decide(&mut rig, &asked[1], Decision::Deny);
    rig.pass_seconds(50);
    let pending: Vec<_> = rig.snapshot.pending_approvals.iter().map(|pending| &pending.id).collect();
    assert_eq!(pending, [&asked[3].request.approval_id]);
    rig.command(Command::Cancel);
    assert_eq!(rig.snapshot.approvals, ApprovalCounts { approved: 1, denied: 1, expired: 1 });
    let answers = ["yes", "no", "first"].map(|id| &rig.written.iter().find(|line| line["id"] == id).unwrap()["value"]);
    assert_eq!(json!(answers), json!(["Approve", "Deny", null]));
}

#[test]
fn an_approval_that_nobody_answers_is_withdrawn_before_anything_else_is_due() {
    let options = SessionOptions { approval_timeout: Some(Duration::from_secs(5)), ..SessionOptions::default() };
    let mut rig = Rig::running_with(options);
    rig.hear([approval_dialog("d")]);
    rig.pass_seconds(5);
    assert_eq!(written_ids(&rig), ["d"]);
}

#[test]
fn a_callers_own_question_outlasts_the_turn_but_not_its_caller() {
    let mut rig = asking();
    let (answered, abandoned) = (ask_person(&mut rig), ask_person(&mut rig));
    let asked = rig.approvals();
    rig.hear([end(true)]);
    rig.live_through_seconds(30);
    rig.input(Input::CallerLeft(abandoned));
    decide(&mut rig, &asked[0], Decision::ApproveOnce);
    assert_eq!(rig.answers[&answered], Ok(Reply::Decided(Decision::ApproveOnce)));
    assert_eq!(rig.answers[&abandoned], Ok(Reply::Decided(Decision::Cancelled)));
}

#[test]
fn a_question_that_cannot_be_put_to_anyone_is_never_approved() {
    let mut declining = Rig::running();
    let ticket = ask_person(&mut declining);
    assert_eq!(declining.answers[&ticket], Ok(Reply::Decided(Decision::Deny)));

    let mut stopping = asking();
    stopping.command(Command::Cancel);
    let ticket = ask_person(&mut stopping);
    assert_eq!(stopping.answers[&ticket], Ok(Reply::Decided(Decision::Cancelled)));
}

#[test]
fn the_approval_of_a_tool_that_a_caller_runs_outlasts_the_turn_and_keeps_the_session_open() {
    let options = SessionOptions {
        approval_timeout: Some(Duration::from_secs(50)),
        idle_timeout: Some(Duration::from_secs(5)),
        ..SessionOptions::default()
    };
    let mut rig = Rig::with_full_bridge(options, Budget::default());
    rig.start_turn();
    rig.command(crate::directives::tool_call());
    rig.hear([approval_dialog("d"), end(true)]);
    rig.live_through_seconds(40);
    assert_eq!((rig.has_settled(), rig.approvals().len(), rig.ending()), (true, 1, None));
}

#[test]
fn a_dialog_for_another_tool_is_not_matched_and_the_next_turn_matches_again() {
    let mut rig = asking();
    let mut other = approval_dialog("d1");
    other["title"] = json!("Allow tool: write\nPath: a");
    rig.hear([announcement("a1", json!({"command": "one"})), other]);
    assert!(rig.approvals()[0].request.action.details.ends_with("]\nPath: a"));
    rig.pass_seconds(10);
    rig.hear([end(true), bare("agent_start"), announcement("a2", json!({"command": "two"})), approval_dialog("d2")]);
    assert!(rig.approvals().pop().unwrap().request.action.details.starts_with("command: two"));
}

#[test]
fn a_write_is_shown_against_the_file_that_it_replaces() {
    let details = |old: &str, new: &str| {
        let arguments =
            [("path", "a"), ("content", new)].map(|(name, it)| json!({"name": name, "json": json!(it).to_string()}));
        let call = json!({"tool": "bash", "cwd": "/work", "arguments": arguments, "replaces": old});
        let mut rig = asking();
        rig.hear([bridge_dialog("a", json!({"announcement": call})), approval_dialog("d")]);
        rig.approvals()[0].request.action.details.to_string()
    };
    assert_eq!(details("x\n", "y\n"), "path: a\ncontent, as a diff:\n│ @@ -1 +1 @@\n│ -x\n│ +y\n(folder): /work");
    assert!(details("", "y\n").contains("content, of a new file:\n"));
    let half = "x\n".repeat(5000);
    assert!(details(&half, &half).contains("content, as a diff: (no change)"));
    assert!(details(&half, &format!("{half}y")).contains("content, in place of all 5000 lines of the file:\n│ x\n"));
}

#[test]
fn past_1024_waiting_announcements_all_are_released_and_none_is_matched() {
    let mut rig = asking();
    rig.hear((0..1024).map(|number| announcement(&number.to_string(), json!({}))));
    assert_eq!(rig.written.len(), 1);
    rig.hear([announcement("one more", json!({})), approval_dialog("d")]);
    assert_eq!((rig.written.len(), &rig.approvals()[0].identity), (1025, &None));
}
