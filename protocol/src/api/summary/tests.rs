use serde_json::{Value, json};

use crate::api::{SessionId, Snapshot};
use crate::text::Untrusted;

fn session(fields: Value) -> Snapshot {
    let mut whole = json!(Snapshot::starting(SessionId::from_random(0), String::new(), 0));
    whole.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(whole).unwrap()
}

#[test]
fn the_state_names_the_cause_where_the_outcome_alone_would_mislead() {
    let crash = json!({"reason": "out_of_memory"});
    let cases = [
        (json!({"status": "running", "lastTurn": "error"}), "running"),
        (json!({"status": "running", "stalled": true}), "running (stalled)"),
        (json!({"status": "running", "unreachable": true}), "unreachable"),
        (json!({"status": "idle"}), "idle"),
        (json!({"status": "idle", "lastTurn": "completed", "limit": "cost"}), "idle (completed)"),
        (json!({"status": "idle", "lastTurn": "aborted", "limit": "host_daily_cost"}), "idle (host daily cost limit)"),
        (
            json!({"status": "closed", "lastTurn": "aborted", "exit": {"reason": "closed"}, "unreachable": true}),
            "closed (aborted)",
        ),
        (json!({"status": "failed"}), "failed"),
        (json!({"status": "failed", "lastTurn": "error", "exit": crash}), "failed (error)"),
        (json!({"status": "failed", "lastTurn": "error", "interrupted": true}), "failed (interrupted)"),
        (json!({"status": "failed", "lastTurn": "completed", "exit": crash}), "failed (out of memory after its turn)"),
    ];
    for (fields, state) in cases {
        assert_eq!(session(fields).state(), state);
    }
}

#[test]
fn a_session_that_failed_before_its_first_turn_counts_as_an_error() {
    let verdict = |status| session(json!({"status": status})).verdict();
    assert_eq!((verdict("failed").as_deref(), verdict("closed")), (Some("error"), None));
}

#[test]
fn the_summary_shows_what_completed_alone_would_hide() {
    let todos =
        ["pending", "in_progress", "completed"].map(|status| json!({"phase": "", "content": "", "status": status}));
    let child = json!({
        "id": "Kid", "status": "failed", "toolCalls": 1, "recentTools": [], "usage": {"cost": 2}, "startedAt": 0,
        "description": "Check", "error": "quota",
    });
    let session = session(json!({
        "status": "idle", "lastTurn": "completed", "activity": null, "todos": todos, "subagents": [child],
        "approvals": {"approved": 5, "denied": 1, "expired": 0}, "notices": ["Cut off"], "result": "Done.", "lastText": "ne.",
        "worktree": {"path": "/w", "branch": "omp/a", "repo": "/r", "kept": true, "reason": "1 commit"},
    }));
    let lines = [
        "omp_000000000000: idle (completed), 0 tokens, $0.00, 2 todos open, 1 tool call denied",
        "Cut off",
        "Kid (failed, 1 tool call, $2.00): quota",
        "omp/a, kept: 1 commit",
        "Done.",
    ];
    assert_eq!(session.summary(), lines.join("\n"));
}

#[test]
fn only_the_last_eight_notices_are_kept() {
    let mut session = session(json!({}));
    for number in 1..=10 {
        session.add_notice(&Untrusted::from(number.to_string()));
    }
    assert_eq!((session.notices.len(), &*session.notices[0]), (8, "3"));
}

#[test]
fn an_outline_holds_nothing_that_was_said_and_an_expired_session_not_even_its_title() {
    let said = "secret";
    let session = session(json!({
        "title": "Fix it", "turns": 3, "activity": said, "lastText": said, "result": said, "error": said, "notices": [said],
        "activeTools": [{"id": "", "name": said, "startedAt": 0}],
        "recentTools": [{"name": said, "isError": false, "durationMs": 0}],
        "todos": [{"phase": "", "content": said, "status": ""}],
        "subagents": [{"id": said, "status": "", "toolCalls": 0, "recentTools": [], "usage": {}, "startedAt": 0}],
        "pendingApprovals": [{"id": "appr", "tool": "", "details": said, "requestedAt": 0}],
    }));
    let (outline, expired) = (session.outline(), session.without_details());
    assert!(!json!([outline, expired]).to_string().contains(said));
    assert_eq!((outline.title, outline.turns), (session.title, 3));
    assert_eq!((expired.title, expired.turns, expired.notices.len()), (None, 3, 1));
}

#[test]
fn a_worktree_is_named_after_its_session_and_says_when_it_is_gone() {
    let fields = json!({"worktree": {"path": "/w", "branch": "lemon/omp_a", "repo": "/r", "kept": false}});
    let worktree = session(fields).worktree.unwrap();
    assert_eq!((worktree.name(), &*worktree.summary()), ("omp_a", "lemon/omp_a, removed"));
}
