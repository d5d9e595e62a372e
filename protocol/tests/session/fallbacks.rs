//! Moving off a model that is withdrawn or keeps failing.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use serde_json::json;

use crate::rig::*;

fn with_fallback(model: &str) -> Rig {
    Rig::running_with(SessionOptions { fallback_model: model.parse().ok(), ..SessionOptions::default() })
}

fn fail(rig: &mut Rig, status: u16, cause: &str) {
    let message = json!({"role": "assistant", "stopReason": "error", "errorStatus": status, "errorMessage": cause});
    rig.hear([json!({"type": "message_end", "message": message}), end(true)]);
}

#[test]
fn the_second_failed_attempt_moves_the_session_once_and_omp_goes_on_by_itself() {
    let mut rig = with_fallback("other/new");
    rig.hear([retry(1)]);
    assert_eq!(rig.written.len(), 0);
    rig.hear([retry(2), retry(3)]);
    rig.answer_all();
    assert_eq!(rig.written_types(), ["set_model", "get_state"]);
    assert_eq!(&*rig.snapshot.notices[0], "Moved from mock/big to the fallback model other/new, after: 500 down");
}

#[test]
fn a_turn_that_omp_has_given_up_goes_on_with_the_new_model() {
    let mut rig = with_fallback("other/new");
    fail(&mut rig, 404, "gone");
    rig.answer_all();
    assert_eq!((rig.prompts(), rig.has_settled()), (vec![&*Prompt::continuation()], false));
    rig.hear([bare("agent_start"), user()]);
    fail(&mut rig, 404, "gone too");
    assert_eq!(rig.snapshot.error.as_deref(), Some("gone too"));
}

#[test]
fn a_move_that_omp_refuses_leaves_the_turn_failed_with_its_first_cause() {
    let mut rig = with_fallback("other/new");
    fail(&mut rig, 404, "gone");
    rig.refuse("unknown");
    assert_eq!((rig.snapshot.error.as_deref(), rig.prompts().len()), (Some("gone"), 0));
}

#[test]
fn a_turn_that_is_cancelled_during_the_move_is_not_restarted() {
    let mut rig = with_fallback("other/new");
    fail(&mut rig, 404, "gone");
    rig.command(Command::Cancel);
    rig.answer_all();
    assert_eq!((rig.snapshot.last_turn, rig.prompts().len()), (Some(TurnOutcome::Aborted), 0));
}

#[test]
fn there_is_no_move_to_the_same_model_or_for_a_fault_of_the_request() {
    let cases =
        [("mock/big", 404, "gone"), ("other/new", 400, "file not found"), ("other/new", 413, "too big a model input")];
    for (model, status, cause) in cases {
        let mut rig = with_fallback(model);
        fail(&mut rig, status, cause);
        assert!(rig.has_settled(), "{cause}");
    }
    let mut rig = with_fallback("other/new");
    fail(&mut rig, 400, "The model `old` was not found");
    assert!(!rig.has_settled());
}

#[test]
fn a_second_end_during_the_move_does_not_end_the_turn() {
    let mut rig = with_fallback("other/new");
    fail(&mut rig, 404, "gone");
    rig.hear([end(true)]);
    assert!(!rig.has_settled());
}
