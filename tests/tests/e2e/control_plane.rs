//! The frames on the socket.

use std::collections::BTreeSet;

use crate::prelude::*;

fn outer_code(frame: Value) -> (String, String) {
    (frame["id"].as_str().unwrap().to_owned(), frame["error"]["code"].as_str().unwrap().to_owned())
}

#[test]
fn the_handshake_comes_first_and_once_and_bad_frames_leave_the_socket_open() {
    let world = World::default();
    world.cli(&["list"]).ok();
    let mut wire = Wire::open(&world.socket());
    assert_eq!(outer_code(wire.ask("health", json!({}))).1, "HANDSHAKE_REQUIRED");
    wire.request("connect", json!({"role": "operator", "scopes": ["operator.read"], "client": {"id": "tui"}}));
    let hello = wire.read();
    assert_eq!(
        (&hello["type"], &hello["protocol"], &hello["policy"]["maxPayload"]),
        (&json!("hello-ok"), &json!(1), &json!(6 << 20))
    );
    assert_eq!(hello["auth"], json!({"role": "operator", "scopes": ["read"], "clientId": "tui"}));
    assert!(hello["features"]["methods"].as_array().unwrap().contains(&json!("health")));
    for bad in [
        "{",
        r#"{"type":"res","id":"1","method":"health"}"#,
        r#"{"type":"req","id":1,"method":"health"}"#,
        &"x".repeat(3 << 20),
    ] {
        wire.write_line(bad);
        assert_eq!(outer_code(wire.read()), ("unknown".to_owned(), "INVALID_REQUEST".to_owned()));
    }
    let refusals = [
        ("connect", json!({}), "ALREADY_CONNECTED"),
        ("omp.nothing", json!({}), "METHOD_NOT_FOUND"),
        ("omp.sessions.cancel", json!({"id": 1}), "INVALID_REQUEST"),
        ("omp.sessions.cancel", json!({"id": "omp_1"}), "FORBIDDEN"),
        ("omp.sessions.list", json!({"limit": 101}), "INVALID_PARAMS"),
        ("omp.sessions.get", json!({"id": "omp_1"}), "NOT_FOUND"),
    ];
    for (method, params, expected) in refusals {
        assert_eq!(outer_code(wire.ask(method, params)).1, expected, "{method}");
    }
    wire.write_line(r#"{"type":"req","id":"last","method":"health"}"#);
    let Stream::Socket(stream) = &wire.stream else { panic!() };
    stream.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(wire.reply("last")["payload"]["uptime_ms"].is_u64());
}

#[test]
fn events_are_numbered_and_carry_every_key_of_the_snapshot() {
    let world = World::default();
    let mut wire = world.wire();
    let id = world.run(&[], [Step::bash("true"), Step::say("Done.")]).id;
    let mut events = vec![wire.read()];
    while events.last().unwrap()["payload"]["reason"] != "exited" {
        events.push(wire.read());
    }
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq && event["event"] == "omp.session"));
    let milestones: Vec<_> =
        events.iter().map(|event| &event["payload"]["reason"]).filter(|reason| *reason != "updated").collect();
    assert_eq!(milestones, ["started", "settled", "exited"]);
    let keys = "id ompSessionId title cwd worktree model thinking approvalMode owner status lastTurn activity startedAt updatedAt \
                endedAt turns toolCalls activeTools recentTools todos subagents usage contextPercent lastText result error \
                declinedPrompts pendingApprovals approvals exit";
    let first: BTreeSet<_> = events[0]["payload"]["session"].as_object().unwrap().keys().map(String::as_str).collect();
    assert!(keys.split(' ').all(|key| first.contains(key)), "{first:?}");
    let last = &events.last().unwrap()["payload"]["session"];
    assert_eq!(
        last["usage"],
        json!({"input": 2000, "output": 200, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 2200, "cost": 0.009})
    );
    assert_eq!(
        (&last["owner"], &last["exit"]),
        (&json!({"kind": "operator"}), &json!({"code": 0, "reason": "closed"}))
    );
    assert!(wire.call("omp.sessions.get", json!({"id": id}))["summary"].as_str().unwrap().contains("Done."));
}

#[test]
fn a_client_that_does_not_read_slows_no_worker_and_still_hears_the_end() {
    let world = World::default();
    let mut deaf = world.wire();
    let calls =
        (0..20).fold(Step::say(&"long ".repeat(30)), |step, _| step.and_tool("read", json!({"path": "README.md"})));
    let id = world.run(&[], vec![calls; 12].into_iter().chain([Step::say("Done.")])).id;
    // Idle sessions publish nothing, so more events come from configuring one.
    let (other, mut wire) =
        (world.start(&[], [Step::say("Idle.")]), Wire::open(&world.socket()).connect(json!({"events": false})));
    (0..400).for_each(|_| _ = wire.call("omp.sessions.configure", json!({"id": other, "thinking": "low"})));
    let end = deaf.next(|event| event["payload"]["reason"] == "exited");
    assert_eq!(end["payload"]["session"]["id"], json!(id));
    assert!(end["seq"].as_u64().unwrap() < 400);
}
