use serde_json::{Value, json};

use super::*;
use crate::api::params::SendMessage;
use crate::api::results::Token;
use crate::api::{ApprovalMode, ApprovalRecord, Entry, Grant, SessionId, Snapshot, Status};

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
    let refusal = read_value::<Snapshot>(&without(&record, "/status")).unwrap_err();
    assert!(refusal.to_string().starts_with("missing field `status`"), "{refusal}");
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

#[test]
fn an_older_approval_or_saved_reply_gets_the_fields_that_it_lacks() {
    let id = SessionId::from_random(0);
    let request =
        json!({"approvalId": "appr", "runId": id, "owner": {"kind": "operator"}, "action": {"ompSession": id}});
    assert!(read_value::<Arc<ApprovalRecord>>(&json!({"request": request})).is_ok());
    let reply: SavedReply<SendMessage> = read_value(&json!({"Ok": {"delivery": "steer"}})).unwrap();
    assert!(reply.0.is_ok());
}

#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind")]
enum Sample {
    Needs { text: String },
    MayHave { text: Option<String>, count: u64 },
}

impl Format for Sample {
    const VERSION: u64 = 2;

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        <Self as schemars::JsonSchema>::json_schema(generator)
    }

    fn prepare(document: &mut Document) -> Result<()> {
        if document.version == 1 {
            document.default_to(json!({"kind": "Needs"}))?;
        }
        Ok(())
    }
}

#[test]
fn a_record_with_no_version_is_of_the_first_and_a_variant_gets_only_its_own_fields() {
    assert_eq!(read_value::<Sample>(&json!({})).unwrap(), Sample::Needs { text: String::new() });
    let record = json!({"v": 2, "kind": "MayHave"});
    assert_eq!(read_value::<Sample>(&record).unwrap(), Sample::MayHave { text: None, count: 0 });
}
