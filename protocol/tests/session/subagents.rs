//! The rows of omp's subagents.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::omp::Frame;
use lemon_omp_protocol::omp::frame::{Progress, ProgressReport};
use lemon_omp_protocol::session::*;
use serde_json::{Value, json};

use crate::rig::*;

fn progress(id: &str, mut fields: Value) -> Value {
    fields["id"] = json!(id);
    json!({"type": "subagent_progress", "payload": {"progress": fields}})
}

fn ids(rig: &Rig) -> Vec<&str> {
    rig.snapshot.subagents.iter().map(|row| &*row.id).collect()
}

/// The first row, once minor changes are published.
fn row(rig: &mut Rig) -> Value {
    rig.pass_seconds(1);
    json!(rig.snapshot.subagents[0])
}

#[test]
fn a_row_keeps_what_later_reports_leave_out_and_its_file_can_be_found() {
    let mut rig = Rig::running();
    let start = json!({
        "id": "Kid", "status": "started", "index": 2, "agent": "task", "description": "Check",
        "parentToolCallId": "t", "sessionFile": "/history/kid.jsonl",
    });
    rig.hear([json!({"type": "subagent_lifecycle", "payload": start}), progress("Kid", json!({"assignment": "Long"}))]);
    let row = row(&mut rig);
    let kept = ["index", "agent", "description", "parentToolCallId", "startedAt"].map(|key| &row[key]);
    assert_eq!(json!(kept), json!([2, "task", "Check", "t", 1_000_000]));
    let [known, unknown] = ["Kid", "Other"].map(|id| rig.command(Command::LocateSubagent(id.parse().unwrap())));
    assert_eq!(rig.answers[&known], Ok(Reply::Located("/history/kid.jsonl".into())));
    assert_eq!(rig.error(unknown).code(), Some(Code::Rejected));
}

#[test]
fn a_running_child_shows_its_activity_and_its_retry_until_they_are_over() {
    let mut rig = Rig::running();
    let busy = json!({"currentTool": "bash", "lastIntent": "Testing", "retryState": {"errorMessage": "500"}});
    rig.hear([progress("Kid", busy)]);
    let first = row(&mut rig);
    assert_eq!(json!([first["status"], first["activity"], first["error"]]), json!(["running", "bash: Testing", "500"]));
    rig.hear([progress("Kid", json!({"assignment": "Check", "recentOutput": ["two", "one"]}))]);
    let later = row(&mut rig);
    assert_eq!(json!([later["description"], later["lastText"], later["error"]]), json!(["Check", "one\ntwo", null]));
}

#[test]
fn a_child_that_failed_has_an_error_which_a_late_report_does_not_take_away() {
    for (status, retry, error) in [("failed", "quota", "quota"), ("failed", "", "omp gave no"), ("completed", "", "")] {
        let mut rig = Rig::running();
        if !retry.is_empty() {
            rig.hear([progress("Kid", json!({"retryFailure": {"errorMessage": retry}}))]);
        }
        rig.hear([lifecycle("Kid", status), progress("Kid", json!({"currentTool": "bash"}))]);
        rig.pass_seconds(1);
        let row = &rig.snapshot.subagents[0];
        assert_eq!((&*row.status, &row.activity, row.error.is_some()), (status, &None, status == "failed"));
        assert!(row.error.as_deref().unwrap_or_default().starts_with(error));
    }
}

#[test]
fn a_full_table_gives_up_its_oldest_finished_row_for_good_and_never_a_running_one() {
    let mut rig = Rig::running();
    rig.hear((0..21).map(|number| lifecycle(&number.to_string(), "started")));
    assert_eq!((ids(&rig).len(), ids(&rig)[19]), (20, "19"));
    rig.hear([lifecycle("3", "completed"), lifecycle("1", "completed"), lifecycle("new", "started")]);
    rig.hear([progress("1", json!({"tokens": 5}))]);
    assert_eq!((&ids(&rig)[..3], ids(&rig)[19]), (&["0", "2", "3"][..], "new"));
    assert_eq!(rig.snapshot.usage.total_tokens, 5);
}

#[test]
fn a_childs_usage_is_booked_to_its_own_model_or_else_to_its_parents() {
    let mut rig = Rig::running();
    rig.hear([
        progress("Kid", json!({"tokens": 5, "cost": 0.5})),
        progress("Kid", json!({"cost": 0.75, "resolvedModelIdentity": "other/a/b"})),
    ]);
    let rows = rig.ledger().into_iter().map(|call| format!("{} {} {}", call.provider, call.model, call.usage));
    assert_eq!(rows.collect::<Vec<_>>(), ["mock big 5 tokens, $0.5000", "other a/b 0 tokens, $0.2500"]);
}

#[test]
fn past_10_000_children_one_that_has_ended_is_forgotten_and_a_running_one_never() {
    let mut rig = Rig::running();
    let frame = |id: String| {
        let progress = Progress { id: id.into(), ..Default::default() };
        let report = ProgressReport { progress, ..Default::default() };
        Input::Frame(Frame::SubagentProgress(report.into()))
    };
    for number in 0..10_000 {
        rig.input(frame(number.to_string()));
    }
    rig.hear([progress("0", json!({"tokens": 1})), progress("one more", json!({"tokens": 10}))]);
    assert_eq!(rig.snapshot.usage.total_tokens, 1);
    rig.hear([lifecycle("7", "completed"), progress("one more", json!({"tokens": 10}))]);
    assert_eq!(rig.snapshot.usage.total_tokens, 11);
}
