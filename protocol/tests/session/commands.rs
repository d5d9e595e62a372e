//! Starting, matching replies, and configuring.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use serde_json::json;

use crate::rig::*;

fn with_prompt() -> SessionOptions {
    SessionOptions { prompt: Some("go".parse().unwrap()), ..SessionOptions::default() }
}

fn configure(rig: &mut Rig) -> Ticket {
    rig.command(Command::Configure(Some("open/router/a:free".parse().unwrap()), Some(Thinking::Low)))
}

#[test]
fn a_session_has_started_only_once_omp_has_its_state_and_the_prompt() {
    let mut rig = Rig::spawned(with_prompt());
    rig.hear([json!({"type": "ready", "supportedProtocolVersions": [1, 2]})]);
    assert_eq!(
        rig.written_types(),
        ["negotiate_protocol", "set_subagent_subscription", "set_event_filter", "get_state"]
    );
    (0..4).for_each(|_| rig.answer());
    let early = rig.command(Command::Cancel);
    assert_eq!((rig.snapshot.status, rig.error(early).code()), (Status::Starting, Some(Code::SessionNotReady)));
    rig.answer();
    assert_eq!((rig.snapshot.status, rig.answers[&Ticket::START].is_ok()), (Status::Running, true));
}

#[test]
fn protocol_2_is_asked_for_only_where_it_is_offered() {
    let mut rig = Rig::spawned(with_prompt());
    rig.hear([bare("ready")]);
    assert!(!rig.written_types().contains(&"negotiate_protocol"));
}

#[test]
fn a_slow_start_gets_a_minute() {
    let mut rig = Rig::spawned(with_prompt());
    rig.pass_seconds(59);
    assert_eq!(rig.ending(), None);
    rig.pass_seconds(1);
    assert_eq!(rig.ending(), Some((ExitReason::StartupTimeout, None)));
}

#[test]
fn a_session_other_than_the_one_asked_for_gets_no_prompt() {
    let histories =
        [(History::Fresh, "autoResume"), (History::Resumed(Untrusted::new("wanted")), "did not open session wanted")];
    for (history, cause) in histories {
        let mut rig = Rig::spawned(SessionOptions { history, ..with_prompt() });
        rig.state = json!({"messageCount": 4});
        let rig = rig.boot();
        assert!(rig.ending().unwrap().1.unwrap().contains(cause));
        assert!(rig.prompts().is_empty());
    }
}

#[test]
fn a_refused_first_prompt_ends_the_session() {
    let mut rig = Rig::spawned(with_prompt());
    rig.hear([bare("ready")]);
    (0..3).for_each(|_| rig.answer());
    rig.refuse("no key");
    assert_eq!(rig.ending(), Some((ExitReason::Crashed, Some("omp refused the message: no key"))));
}

#[test]
fn a_reply_with_no_id_answers_the_oldest_request_of_its_command() {
    let mut rig = Rig::running();
    let (first, second) = (configure(&mut rig), configure(&mut rig));
    rig.hear([json!({"type": "response", "command": "set_model", "success": false, "error": "Unknown command"})]);
    assert_eq!(rig.error(first).code(), Some(Code::Rejected));
    assert!(!rig.answers.contains_key(&second));
}

#[test]
fn replies_are_matched_by_id_in_any_order() {
    let mut rig = Rig::running();
    let (first, second) = (rig.send("one", SendMode::Steer), rig.send("two", SendMode::Steer));
    rig.unanswered.swap(0, 1);
    rig.refuse("not two");
    rig.answer();
    assert_eq!(rig.answers[&first], Ok(Reply::Delivered(Delivery::Steer)));
    assert!(rig.error(second).message.contains("not two"));
}

#[test]
fn a_prompt_that_fails_after_its_acknowledgement_fails_the_turn() {
    let mut rig = Rig::prompted();
    let id = rig.written.last().unwrap()["id"].clone();
    rig.hear([json!({"id": id, "type": "response", "command": "prompt", "success": false, "error": "No API key"})]);
    assert_eq!((rig.snapshot.last_turn, rig.snapshot.error.as_deref()), (Some(TurnOutcome::Error), Some("No API key")));
}

#[test]
fn silence_is_outcome_unknown_and_nothing_is_sent_again() {
    let mut rig = Rig::running();
    let ticket = rig.send("once", SendMode::Steer);
    rig.pass_seconds(59);
    let error = rig.error(ticket);
    assert_eq!((error.code(), error.details.retry_safe), (Some(Code::OutcomeUnknown), Some(false)));
    assert_eq!(rig.written_types(), ["prompt"]);
}

#[test]
fn a_caller_is_answered_when_omp_exits_under_it() {
    let mut rig = Rig::running();
    let (pending, _) = (configure(&mut rig), rig.input(Input::OutputEnded));
    let late = rig.send("late", SendMode::Steer);
    assert_eq!(
        [rig.error(pending).code(), rig.error(late).code()],
        [Some(Code::OutcomeUnknown), Some(Code::SessionNotRunning)]
    );
}

#[test]
fn configure_sets_the_model_then_the_level_and_reports_what_omp_chose() {
    let mut rig = Rig::running();
    let ticket = configure(&mut rig);
    rig.state = json!({"model": {"provider": "open", "id": "router/a:free"}, "thinkingLevel": "medium"});
    rig.answer_all();
    assert_eq!(rig.written_types(), ["set_model", "set_thinking_level", "get_state"]);
    assert_eq!((&rig.written[0]["provider"], &rig.written[0]["modelId"]), (&json!("open"), &json!("router/a:free")));
    assert_eq!((&rig.answers[&ticket], rig.snapshot.thinking.as_deref()), (&Ok(Reply::Done), Some("medium")));
}

#[test]
fn configure_says_how_far_it_got() {
    use Step::*;
    let cases = [
        (0, true, Code::Rejected, &[][..], None),
        (0, false, Code::OutcomeUnknown, &[], None),
        (1, true, Code::PartiallyApplied, &[Model], Some(Thinking)),
        (1, false, Code::PartiallyApplied, &[Model], Some(Thinking)),
        (2, false, Code::PartiallyApplied, &[Model, Thinking], Some(Snapshot)),
    ];
    for (acknowledged, refuses, code, applied, failed_step) in cases {
        let mut rig = Rig::running();
        let ticket = configure(&mut rig);
        (0..acknowledged).for_each(|_| rig.answer());
        if refuses {
            rig.refuse("no")
        } else {
            rig.pass_seconds(15)
        }
        let error = rig.error(ticket);
        assert_eq!(
            (error.code(), &error.details.applied[..], error.details.failed_step),
            (Some(code), applied, failed_step)
        );
    }
}

#[test]
fn a_configure_that_was_given_up_on_takes_no_further_step() {
    let mut rig = Rig::running();
    configure(&mut rig);
    rig.pass_seconds(15);
    rig.answer_all();
    assert_eq!(rig.written_types(), ["set_model", "get_state"]);
}

#[test]
fn omp_changing_its_own_model_or_level_shows_in_the_snapshot() {
    for kind in ["model_changed", "retry_fallback_applied"] {
        let mut rig = Rig::running();
        rig.state = json!({"model": {"provider": "other", "id": "small"}});
        rig.hear([bare(kind), bare(kind)]);
        assert_eq!(rig.written_types(), ["get_state"]);
        rig.answer();
        assert_eq!((rig.snapshot.model.as_deref(), rig.snapshot.thinking.as_deref()), (Some("other/small"), None));
        rig.hear([json!({"type": "thinking_level_changed", "thinkingLevel": "low", "configured": "auto"})]);
        rig.pass_seconds(1);
        assert_eq!(rig.snapshot.thinking.as_deref(), Some("low"));
    }
}

#[test]
fn the_idle_clock_starts_again_after_each_use() {
    let mut rig = Rig::idle();
    rig.pass_seconds(59);
    configure(&mut rig);
    rig.answer_all();
    rig.pass_seconds(59);
    assert_eq!(rig.ending(), None);
    rig.pass_seconds(1);
    assert_eq!(rig.ending(), Some((ExitReason::IdleTimeout, None)));
}

#[test]
fn configure_needs_a_full_model_or_a_level() {
    let mut rig = Rig::running();
    for model in [None, Some("big"), Some("mock/")] {
        let ticket = rig.command(Command::Configure(model.map(|model| model.parse().unwrap()), None));
        assert_eq!(rig.error(ticket).code(), Some(Code::InvalidParams), "{model:?}");
    }
    rig.command(Command::Configure(None, Some(Thinking::Low)));
    assert_eq!(rig.written_types(), ["set_thinking_level"]);
}

#[test]
fn a_new_title_is_one_line_and_is_given_to_omp_too() {
    let mut rig = Rig::running();
    let [_, blank] = ["Fix\n it", " "].map(|title| rig.command(Command::Rename(Untrusted::new(title))));
    rig.hear([bare("model_changed")]);
    rig.answer_all();
    assert_eq!((rig.snapshot.title.as_deref(), &rig.written[0]["name"]), (Some("Fix it"), &json!("Fix it")));
    assert_eq!((rig.written_types(), &rig.answers[&blank]), (vec!["set_session_name", "get_state"], &Ok(Reply::Done)));
}

#[test]
fn omp_is_given_the_title_only_if_it_has_none() {
    for (name, is_given) in [(json!(null), true), (json!("Its own"), false)] {
        let mut rig = Rig::spawned(with_prompt());
        rig.state = json!({"sessionName": name});
        assert_eq!(rig.boot().written_types().contains(&"set_session_name"), is_given);
    }
}

#[test]
fn a_resumed_or_forked_session_may_have_messages() {
    for history in [History::Resumed(Untrusted::new("abc")), History::Forked] {
        let mut rig = Rig::spawned(SessionOptions { history, ..with_prompt() });
        rig.state = json!({"messageCount": 4});
        assert_eq!(rig.boot().prompts(), ["go"]);
    }
}

#[test]
fn a_first_prompt_that_is_not_acknowledged_leaves_a_session_that_can_be_cancelled() {
    let mut rig = Rig::spawned(with_prompt());
    rig.hear([bare("ready")]);
    (0..3).for_each(|_| rig.answer());
    assert_eq!(rig.activity(), "Starting");
    rig.pass_seconds(15);
    assert_eq!((rig.error(Ticket::START).code(), rig.snapshot.status), (Some(Code::OutcomeUnknown), Status::Running));
}
