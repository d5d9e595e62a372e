use serde_json::{Value, json};

use super::*;
use crate::api::{PermissionKind, Snapshot, Status, parse_params};

fn read<T: serde::de::DeserializeOwned>(params: Value) -> T {
    serde_json::from_value(params).unwrap()
}

fn task(mut fields: Value) -> Value {
    fields["prompt"] = json!("go");
    fields
}

fn tasks_of(batch: Value) -> Result<Vec<Start>> {
    read::<StartMany>(batch).into_tasks()
}

#[test]
fn a_start_names_either_a_folder_or_a_workspace() {
    let place = |fields| read::<Start>(task(fields)).place();
    assert!(matches!(place(json!({"cwd": "/a", "labels": {}})), Ok(Place::Folder(_))));
    assert!(matches!(
        place(json!({"workspace": "app", "on": "a"})),
        Ok(Place::Named(Requirements { on: Some(_), .. }))
    ));
    assert!(Start::new("/a".parse().unwrap(), "go".parse().unwrap()).place().is_ok());
    let refused = [
        json!({}),
        json!({"cwd": "/a", "workspace": "app"}),
        json!({"cwd": "/a", "on": "a"}),
        json!({"cwd": "/a", "labels": {"os": "linux"}}),
    ];
    for fields in refused {
        assert!(place(fields.clone()).is_err(), "{fields}");
    }
}

#[test]
fn a_batch_has_one_to_eight_tasks_or_more_if_it_is_queued() {
    for (count, queue, is_taken) in
        [(0, true, false), (1, false, true), (8, false, true), (9, false, false), (9, true, true)]
    {
        let tasks = tasks_of(json!({"tasks": vec![task(json!({})); count], "queue": queue}));
        assert_eq!(tasks.map(|tasks| tasks.len()).ok(), is_taken.then_some(count), "{count}, {queue}");
    }
}

#[test]
fn a_batch_decides_only_what_a_task_leaves_open() {
    let tasks = [json!({"queue": true}), json!({"isolate": true}), json!({"base": "main"})].map(task);
    let tasks = tasks_of(json!({"tasks": tasks, "isolate": false, "queue": true})).unwrap();
    let found: Vec<_> = tasks.iter().map(|task| (task.isolate, task.queue)).collect();
    assert_eq!(found, [(Some(false), Some(true)), (Some(true), Some(true)), (None, Some(true))]);
}

#[test]
fn one_task_of_a_batch_has_no_key_and_no_queue_of_its_own() {
    for fields in [json!({"idempotencyKey": "k"}), json!({"queue": true})] {
        let error = tasks_of(json!({"tasks": [task(json!({})), task(fields)]})).unwrap_err();
        assert_eq!((error.code(), error.details.index), (Some(Code::InvalidTask), Some(1)));
    }
}

#[test]
fn the_next_page_begins_after_the_last_session_also_among_those_of_the_same_moment() {
    let session = |id: u64, at| Snapshot::starting(SessionId::from_random(id << 16), String::new(), at);
    let next = List::default().after(&session(5, 100));
    let sessions = [session(1, 101), session(6, 100), session(5, 100), session(4, 100), session(9, 99)];
    assert_eq!(sessions.each_ref().map(|session| next.includes(session)), [false, false, false, true, true]);
    assert_eq!(next.unresolved_cursor(), None);
    assert_eq!(read::<List>(json!({"before": "abc"})).unresolved_cursor().map(|id| &**id), Some("abc"));
}

#[test]
fn a_list_has_the_ended_sessions_unless_it_says_otherwise() {
    let open = Snapshot::starting(SessionId::from_random(0), String::new(), 100);
    let ended = Snapshot { status: Status::Closed, ..open.clone() };
    let only_open: List = read(json!({"includeEnded": false}));
    assert!(List::default().includes(&ended) && only_open.includes(&open) && !only_open.includes(&ended));
    assert_eq!([List::default().page_size(), read::<ApprovalHistory>(json!({})).page_size()], [50, 20]);
}

#[test]
fn a_refusal_names_the_innermost_field_and_a_task_only_in_a_batch() {
    fn refusal<T: serde::de::DeserializeOwned + std::fmt::Debug>(params: Value) -> Value {
        let error = parse_params::<T>(Data::of(&params).json()).unwrap_err();
        json!([error.class, error.details.field, error.details.index])
    }
    let batch = json!({"tasks": [task(json!({})), task(json!({})), task(json!({"budget": {"maxCost": 0}}))]});
    assert_eq!(refusal::<StartMany>(batch), json!(["INVALID_PARAMS", "maxCost", 2]));
    assert_eq!(refusal::<Wait>(json!({"ids": ["a", ""]})), json!(["INVALID_PARAMS", "ids", null]));
    assert_eq!(refusal::<Wait>(json!({"ids": 1})), json!(["INVALID_REQUEST", "ids", null]));
    let unknown_decision = json!({"approvalId": "appr", "decision": "maybe"});
    assert_eq!(refusal::<Resolve>(unknown_decision), json!(["INVALID_REQUEST", "decision", null]));
}

#[test]
fn data_is_carried_byte_for_byte() {
    let data = |json: &str| Data::from(serde_json::value::RawValue::from_string(json.to_owned()).unwrap());
    assert_eq!(data("[1.0, 2]").json().get(), "[1.0, 2]");
    assert_eq!([data("[1]") == data("[1]"), data("[1]") == data("[1.0]")], [true, false]);
}

#[test]
fn a_permission_with_no_options_offers_one_of_each_kind() {
    let ids: Vec<_> = PermissionOption::defaults().into_iter().map(|option| option.option_id).collect();
    assert_eq!(ids, PermissionKind::WORDS);
}
