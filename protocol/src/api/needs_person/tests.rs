use serde_json::{Value, json};

use crate::api::{ApprovalId, LimitKind, PendingApproval, SessionId, Snapshot, Status, TurnOutcome};
use crate::stored;
use crate::text::Untrusted;

fn session(status: Status) -> Snapshot {
    Snapshot { status, ..Snapshot::starting(SessionId::from_random(0), "/work".to_owned(), 0) }
}

fn in_every_trouble(status: Status) -> Snapshot {
    let approval = PendingApproval {
        id: ApprovalId::nth(0, 1),
        tool: Untrusted::new("bash"),
        details: Untrusted::new("ls"),
        requested_at: 0,
    };
    Snapshot {
        unreachable: true,
        pending_approvals: vec![approval],
        stalled: true,
        limit: Some(LimitKind::Cost),
        last_turn: Some(TurnOutcome::Error),
        ..session(status)
    }
}

fn written_reason(session: &Snapshot) -> Value {
    json!(session).get("needsPerson").expect("every key is always present").clone()
}

#[test]
fn the_most_pressing_reason_is_given() {
    let mut session = in_every_trouble(Status::Idle);
    assert_eq!(written_reason(&session), "unreachable");
    session.unreachable = false;
    assert_eq!(written_reason(&session), "approval");
    session.pending_approvals.clear();
    assert_eq!(written_reason(&session), "stalled");
    session.stalled = false;
    assert_eq!(written_reason(&session), "limit");
    session.limit = None;
    assert_eq!(written_reason(&session), "error");
    session.last_turn = Some(TurnOutcome::Aborted);
    assert_eq!(written_reason(&session), Value::Null);
}

#[test]
fn a_session_that_has_ended_needs_nobody() {
    assert_eq!(in_every_trouble(Status::Closed).needs_person(), None);
    assert_eq!(in_every_trouble(Status::Failed).needs_person(), None);
}

#[test]
fn a_limit_or_an_earlier_error_needs_nobody_while_the_turn_runs() {
    let limit = Some(LimitKind::Cost);
    let running = Snapshot { limit, last_turn: Some(TurnOutcome::Error), ..session(Status::Running) };
    assert_eq!(running.needs_person(), None);
}

#[test]
fn a_record_that_lacks_the_reason_or_has_a_wrong_one_is_written_with_the_right_one() {
    let mut record = json!(Snapshot { stalled: true, ..session(Status::Running) });
    record["needsPerson"] = json!("a word of a later version");
    let relayed: Snapshot = serde_json::from_value(record.clone()).unwrap();
    assert_eq!(written_reason(&relayed), "stalled");

    record.as_object_mut().unwrap().remove("needsPerson");
    let older: Snapshot = stored::read(record.to_string().as_bytes()).unwrap();
    assert_eq!(written_reason(&older), "stalled");
    assert!(stored::write(&older).unwrap().contains(r#""needsPerson":"stalled""#));
}

#[test]
fn the_summary_says_why() {
    let stalled = Snapshot { stalled: true, ..session(Status::Running) };
    assert_eq!(stalled.summary().lines().nth(1), Some("Needs a person: it is stalled."));
    assert!(!session(Status::Idle).summary().contains("person"));
}

#[test]
fn the_schema_has_every_key_that_is_written() {
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let schema = schemars::schema_for!(Snapshot);
    assert_eq!(keys(&schema.as_value()["properties"]), keys(&json!(session(Status::Idle))));
}
