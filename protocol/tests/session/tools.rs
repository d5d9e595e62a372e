//! What the snapshot shows of tool calls, and of what the model is doing.

use lemon_omp_protocol::api::*;
use serde_json::{Value, json};

use crate::rig::*;

fn start(id: &str, name: &str) -> Value {
    json!({"type": "tool_execution_start", "toolCallId": id, "toolName": name})
}

fn finish(id: &str, name: &str, result: Value) -> Value {
    json!({"type": "tool_execution_end", "toolCallId": id, "toolName": name, "result": result})
}

#[test]
fn the_activity_is_the_latest_call_in_the_foreground() {
    let mut rig = Rig::running();
    rig.hear([start("a", "read"), start("b", "grep")]);
    rig.hear(backgrounded_call());
    assert_eq!((rig.activity(), rig.snapshot.waiting_for), ("grep: running", Some(Awaited::Tool)));
    rig.pass_seconds(3);
    rig.hear([finish("b", "grep", json!({}))]);
    assert_eq!((rig.activity(), rig.snapshot.recent_tools[0].duration_ms), ("read: running", 3000));
    rig.hear([finish("a", "read", json!({}))]);
    assert_eq!((rig.activity(), rig.snapshot.waiting_for), ("Waiting for the model", Some(Awaited::Model)));
}

#[test]
fn every_call_is_counted_though_only_16_are_shown() {
    let mut rig = Rig::running();
    rig.hear((0..17).map(|number| start(&number.to_string(), "read")));
    assert_eq!((rig.snapshot.active_tools.len(), rig.snapshot.tool_calls), (16, 17));
}

#[test]
fn only_the_todo_tool_sets_the_todos() {
    let mut rig = Rig::running();
    let result = json!({"details": {"phases": [{"tasks": [{"content": "Test"}]}]}});
    rig.hear([finish("a", "other", result.clone())]);
    assert_eq!(rig.snapshot.todos.len(), 0);
    rig.hear([finish("b", "todo", result)]);
    assert_eq!(rig.snapshot.todos.len(), 1);
}

#[test]
fn the_last_text_is_the_end_of_what_is_streaming_and_not_of_the_answer_before() {
    let mut rig = Rig::running();
    rig.hear([assistant("Before.", "toolUse"), delta("A"), delta("B")]);
    rig.pass_seconds(1);
    assert_eq!(rig.snapshot.last_text.as_deref(), Some("AB"));
    rig.hear([delta(&"x".repeat(20_000)), delta("Z")]);
    rig.pass_seconds(1);
    assert_eq!(rig.snapshot.last_text.as_deref(), Some(&*format!("…{}Z", "x".repeat(1998))));
}

#[test]
fn the_share_of_the_context_follows_the_size_of_the_last_request() {
    let answer = |usage| json!({"type": "message_end", "message": {"role": "assistant", "usage": usage}});
    for (window, after) in [(3000, 36.67), (0, 5.0), (1000, 100.0)] {
        let mut rig = Rig::running();
        rig.state = json!({"contextUsage": {"percent": 5.004, "contextWindow": window}});
        rig.hear([bare("model_changed")]);
        rig.answer_all();
        rig.hear([answer(json!({}))]);
        assert_eq!(rig.snapshot.context_percent, Some(5.0));
        rig.hear([answer(json!({"input": 1000, "cacheRead": 60, "cacheWrite": 40, "output": 500}))]);
        assert_eq!(rig.snapshot.context_percent, Some(after));
    }
}
