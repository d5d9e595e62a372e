use serde_json::{Value, json};

use super::*;

fn calling(role: &str, ids: &[&str]) -> Value {
    let calls: Vec<_> =
        ids.iter().map(|id| json!({"id": id, "function": {"name": "bash", "arguments": "{}"}})).collect();
    json!({"role": role, "content": (role != "assistant").then_some("text"), "tool_calls": calls})
}

fn result(id: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id})
}

#[test]
fn each_tool_call_is_followed_by_its_result_in_any_order() {
    let messages = json!([calling("user", &[]), calling("assistant", &["a", "b"]), result("b"), result("a")]);
    let conversation: Conversation = serde_json::from_value(messages).unwrap();
    assert_eq!(Vec::from(conversation).len(), 4);
}

#[test]
fn a_conversation_that_no_provider_would_take_is_refused() {
    let user = calling("user", &[]);
    let cases = [
        (json!([calling("assistant", &["a"])]), "must follow the tool call \"a\" with its result"),
        (json!([calling("assistant", &["a"]), user, result("a")]), "must follow the tool call \"a\" with its result"),
        (
            json!([calling("assistant", &["a"]), result("b")]),
            "must not have a tool's result without its call (message 2)",
        ),
        (json!([{"role": "user"}]), "must not have a message with no content (message 1)"),
        (json!([calling("user", &["a"])]), "must not have tool calls of anyone but the assistant (message 1)"),
    ];
    for (messages, rule) in cases {
        assert_eq!(serde_json::from_value::<Conversation>(messages).unwrap_err().to_string(), rule);
    }
}

#[test]
fn a_messages_text_leaves_out_its_images() {
    let parts = json!([{"type": "text", "text": "See"}, {"type": "image_url", "image_url": {"url": "data:"}}]);
    let message: ChatMessage = serde_json::from_value(json!({"role": "user", "content": parts})).unwrap();
    assert_eq!(message.text(), "See");
}
