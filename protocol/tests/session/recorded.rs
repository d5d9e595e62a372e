//! What real omp's output comes to.

use lemon_omp_protocol::api::*;

use crate::rig::Rig;

/// The recorded replies answer other requests than ours, so only the events are played.
fn play(name: &str) -> Snapshot {
    let recording =
        std::fs::read_to_string(format!("{}/tests/recordings/{name}.jsonl", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut rig = Rig::prompted();
    for line in recording.split_inclusive('\n').filter(|line| !line.starts_with("{\"id\"")) {
        rig.hear_bytes(line.as_bytes());
    }
    assert_eq!(rig.published.iter().filter(|reason| **reason == Reason::Settled).count(), 1, "{name}");
    rig.snapshot
}

#[test]
fn each_recording_is_one_turn_with_its_outcome_and_its_cost() {
    let recordings = [
        ("plain-turn", TurnOutcome::Completed, Some("Hello. w0 w1 w2 "), 1),
        ("tool-turn", TurnOutcome::Completed, Some("Wrote NOTE.md."), 4),
        ("steer", TurnOutcome::Completed, Some("The build finished."), 3),
        ("subagent", TurnOutcome::Completed, Some("Checker found a greeting."), 5),
        ("model-error", TurnOutcome::Error, None, 0),
    ];
    for (name, outcome, result, paid_calls) in recordings {
        let session = play(name);
        assert_eq!((session.last_turn, session.result.as_deref()), (Some(outcome), result), "{name}");
        assert_eq!(
            (session.usage.total_tokens, session.usage.cost),
            (1100 * paid_calls, Dollars::from(0.0045 * paid_calls as f64)),
            "{name}"
        );
    }
}

#[test]
fn tools_show_their_intent_and_their_failure() {
    let tools = play("tool-turn").recent_tools;
    assert_eq!(
        tools.iter().map(|tool| (&*tool.name, tool.is_error)).collect::<Vec<_>>(),
        [("bash", true), ("write", false), ("bash", false)]
    );
    assert_eq!(tools[2].intent.as_deref(), Some("Reading the readme"));
}

#[test]
fn open_todos_and_denials_show_beside_completed() {
    let todos = play("todos");
    assert_eq!((todos.todos.len(), &*todos.todos[0].phase), (3, "Build"));
    assert_eq!(todos.loose_ends(), ["1 todo blocked"]);
    assert_eq!(play("approval-denied").loose_ends(), ["1 dialog declined"]);
}

#[test]
fn a_subagent_keeps_its_summary() {
    let [child] = &play("subagent").subagents[..] else { panic!() };
    assert_eq!((&*child.id, &*child.status, child.model.as_deref()), ("Checker", "completed", Some("mock/big")));
    assert_eq!((child.last_text.as_deref(), child.tool_calls), (Some("The readme says hello."), 2));
    assert!(child.description.as_ref().unwrap().starts_with("Check the readme."));
}
