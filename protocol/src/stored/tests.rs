use serde_json::{Value, json};

use super::*;
use crate::api::results::Token;
use crate::api::{ApprovalMode, Entry, Grant, SessionId, Snapshot, Status};

fn read_value<T: Format>(record: &Value) -> Result<T> {
    read(record.to_string().as_bytes())
}

fn session(status: Status) -> Snapshot {
    Snapshot { status, ..Snapshot::starting(SessionId::from_random(0), "/work".to_owned(), 0) }
}

fn without(record: &impl Serialize, pointer: &str) -> Value {
    let mut record = json!(record);
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    record.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key).unwrap();
    record
}

#[test]
fn a_record_is_read_back_unless_a_newer_version_wrote_it() {
    let session = session(Status::Idle);
    let mut record: Value = serde_json::from_str(&write(&session).unwrap()).unwrap();
    assert_eq!((&record["v"], read_value::<Snapshot>(&record).unwrap()), (&json!(1), session));
    record["v"] = json!(2);
    assert!(read_value::<Snapshot>(&record).is_err());
}

#[test]
fn a_missing_field_reads_as_empty_at_any_depth_but_a_word_is_never_guessed() {
    let record = json!({
        "id": SessionId::from_random(0), "cwd": "/work", "owner": {"kind": "operator"}, "status": "closed", "todos": [{}],
        "worktree": {"path": "/w", "branch": "b", "repo": "/r"},
    });
    let session: Snapshot = read_value(&record).unwrap();
    assert_eq!(
        (session.turns, session.stalled, session.usage, &*session.todos[0].phase),
        (0, false, Default::default(), "")
    );
    assert_eq!((&*session.repo, session.approval_mode), ("/work", Some(ApprovalMode::AlwaysAsk)));
    assert!(read_value::<Snapshot>(&without(&record, "/status")).is_err());
    assert!(read_value::<Snapshot>(&without(&record, "/worktree/path")).is_err());

    let entry: Entry = read_value(&json!({"kind": "toolEnd", "name": "bash"})).unwrap();
    assert!(matches!(entry, Entry::ToolEnd { is_error: false, .. }));
}

#[test]
fn a_task_that_has_yet_to_run_is_refused_without_its_limits_and_its_mode() {
    for pointer in ["/budget/maxCost", "/approvalMode", "/worktree"] {
        assert!(read_value::<Snapshot>(&without(&session(Status::Queued), pointer)).is_err(), "{pointer}");
        assert!(read_value::<Arc<Snapshot>>(&without(&session(Status::Queued), pointer)).is_err(), "{pointer}");
        assert!(read_value::<Arc<Snapshot>>(&without(&session(Status::Closed), pointer)).is_ok(), "{pointer}");
    }
}

#[test]
fn a_token_or_a_grant_never_becomes_wider_by_losing_a_field() {
    let token = json!({"name": "bot", "scopes": ["read"], "owner": "bot", "minApprovalMode": "write"});
    assert!(read_value::<Token>(&token).is_ok());
    assert!(read_value::<Token>(&without(&token, "/owner")).is_err());

    let id = SessionId::from_random(0);
    let action = json!({"ompSession": id, "tool": "bash", "details": "ls"});
    let request = json!({"approvalId": "appr", "runId": id, "owner": {"kind": "operator"}, "action": action});
    let grant = json!({"id": "g", "reach": "session", "request": request});
    assert!(read_value::<Grant>(&grant).is_ok());
    assert!(read_value::<Grant>(&without(&grant, "/request/action/details")).is_err());
}
