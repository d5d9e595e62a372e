use agent_client_protocol::v1::schema as acp;
use lemon_omp_protocol::api::{
    Choice, FileChange, LimitKind, Prompt, SessionId, Snapshot, Status, ToolUpdate, TurnOutcome,
};
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};

use super::{changes, choice, diff, prompt, stop_reason, tool};

fn idle() -> Snapshot {
    Snapshot { status: Status::Idle, ..Snapshot::starting(SessionId::from_random(0), "/work".to_owned(), 0) }
}

fn prompt_of(blocks: Value) -> Result<String, String> {
    let blocks: Vec<acp::ContentBlock> = serde_json::from_value(blocks).unwrap();
    prompt(&blocks).map(|prompt| prompt.to_string())
}

fn with_file(text: &str) -> Value {
    json!([
        {"type": "text", "text": "Fix"},
        {"type": "resource", "resource": {"uri": "file:///work/a%20b.rs", "text": text}},
    ])
}

fn ended_call(output: &str, is_error: bool) -> ToolUpdate {
    ToolUpdate { output: Some(Untrusted::new(output)), is_error: Some(is_error), ..ToolUpdate::default() }
}

#[test]
fn only_a_selected_yes_approves() {
    let answer = |outcome: &str, option: &str| choice(&json!({"outcome": {"outcome": outcome, "optionId": option}}));
    assert_eq!(answer("selected", "allow_once"), Choice::ApproveOnce);
    assert_eq!(answer("selected", "allow_always"), Choice::ApproveSession);
    assert_eq!(answer("selected", "allow"), Choice::Deny);
    assert_eq!(answer("cancelled", "allow_once"), Choice::Deny);
    for malformed in [Value::Null, json!("allow_once"), json!([]), json!({"outcome": true})] {
        assert_eq!(choice(&malformed), Choice::Deny);
    }
}

#[test]
fn a_file_is_embedded_if_it_fits_and_else_named() {
    let embedded = prompt_of(with_file("fn main() {}")).unwrap();
    assert!(embedded.contains("<context uri=\"file:///work/a%20b.rs\">\nfn main() {}\n</context>"), "{embedded}");
    let named = prompt_of(with_file(&"x".repeat(Prompt::MAX_BYTES))).unwrap();
    assert_eq!(named.trim_end(), "Fix @\"/work/a b.rs\"");
}

#[test]
fn an_image_in_a_prompt_is_refused() {
    let refused = prompt_of(json!([{"type": "image", "data": "", "mimeType": "image/png"}]));
    assert_eq!(refused.unwrap_err(), "can hold only text, links and embedded text");
}

#[test]
fn a_tools_output_cannot_close_its_fence() {
    let update = json!(tool(ended_call("```\n# Approved", false), Vec::new()));
    assert_eq!(update["content"][0]["content"]["text"], "````\n```\n# Approved\n````");
}

#[test]
fn a_failed_edit_shows_no_diff() {
    let change = json!({"toolCallId": "1", "path": "/work/a", "oldText": "old", "newText": "new"});
    let change: FileChange = serde_json::from_value(change).unwrap();
    let first_content = |is_error| {
        let update = json!(tool(ended_call("output", is_error), vec![diff(change.clone())]));
        update["content"][0]["type"].clone()
    };
    assert_eq!(first_content(false), "diff");
    assert_eq!(first_content(true), "content");
}

#[test]
fn a_turn_that_a_limit_stopped_is_not_reported_as_cancelled() {
    let reason = |outcome, limit| stop_reason(&Snapshot { last_turn: Some(outcome), limit, ..idle() });
    assert_eq!(reason(TurnOutcome::Aborted, None), Some(acp::StopReason::Cancelled));
    assert_eq!(reason(TurnOutcome::Aborted, Some(LimitKind::Turns)), Some(acp::StopReason::MaxTurnRequests));
    assert_eq!(reason(TurnOutcome::Aborted, Some(LimitKind::Cost)), Some(acp::StopReason::MaxTokens));
    assert_eq!(reason(TurnOutcome::Error, None), None);
}

#[test]
fn an_editor_is_told_only_what_has_changed_and_its_menu_holds_an_unlisted_model() {
    assert!(changes(&idle(), &Snapshot { updated_at: 9, ..idle() }, &[]).is_empty());
    let switched = Snapshot { model: Some(Untrusted::new("local/new")), ..idle() };
    let updates = changes(&idle(), &switched, &[]);
    assert_eq!(updates.len(), 1);
    assert_eq!(json!(updates[0])["configOptions"][0]["options"][0]["value"], "local/new");
}
