//! The messages that wait for the model.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use serde_json::json;

use crate::rig::*;

fn waiting(rig: &Rig) -> Vec<&str> {
    rig.snapshot.waiting_messages.iter().map(|message| &*message.text).collect()
}

#[test]
fn at_most_64_steers_and_64_follow_ups_wait() {
    let mut rig = Rig::running();
    for mode in [SendMode::Steer, SendMode::FollowUp] {
        let tickets: Vec<_> = (0..65).map(|_| rig.send("more", mode)).collect();
        rig.answer_all();
        assert!(rig.answers[&tickets[63]].is_ok());
        assert_eq!(rig.error(tickets[64]).code(), Some(Code::Rejected));
    }
}

#[test]
fn an_omp_that_has_256_requests_to_answer_gets_no_more() {
    let mut rig = Rig::running();
    for _ in 0..255 {
        rig.command(Command::Configure(None, Some(Thinking::Low)));
    }
    rig.send("the last", SendMode::Steer);
    let refused = [rig.send("one more", SendMode::Steer), rig.command(Command::Configure(None, Some(Thinking::Low)))];
    assert_eq!(refused.map(|ticket| rig.error(ticket).code()), [Some(Code::SessionNotReady); 2]);
    assert_eq!(rig.prompts(), ["the last"]);
}

#[test]
fn an_echo_takes_its_own_message_or_else_the_oldest() {
    let mut rig = Rig::running();
    for text in ["one", "two", "three"] {
        rig.send(text, SendMode::Steer);
    }
    rig.hear([json!({"type": "message_end", "message": {"role": "user", "content": "two\n"}})]);
    assert_eq!(waiting(&rig), ["one", "three"]);
    rig.hear([json!({"type": "message_end", "message": {"role": "custom", "customType": "skill-prompt"}})]);
    assert_eq!(waiting(&rig), ["three"]);
}

#[test]
fn a_waiting_message_is_whole_in_the_snapshot_or_else_in_the_log() {
    let mut rig = Rig::running();
    let longest = "😀".repeat(2000);
    rig.send(&longest, SendMode::Steer);
    assert_eq!((waiting(&rig), rig.logged_notices().len()), (vec![&*longest], 0));
    rig.send(&format!("{longest}!"), SendMode::Steer);
    assert!(waiting(&rig)[1].ends_with('…') && rig.logged_notices()[0].ends_with('!'));
}

#[test]
fn a_steer_that_omp_refuses_is_reported_and_fails_no_running_turn() {
    let mut rig = Rig::running();
    rig.hear([assistant("Done.", "stop")]);
    rig.send("one", SendMode::Steer);
    rig.send("two", SendMode::Steer);
    rig.answer();
    rig.refuse("busy");
    assert_eq!((waiting(&rig), rig.fates("two")), (vec!["one"], (0, 1)));

    rig.hear([user()]);
    let late = json!({"id": rig.written[0]["id"], "type": "response", "success": false, "error": "late"});
    rig.hear([late, end(true)]);
    assert_eq!(&*rig.snapshot.notices[1], "omp failed on a message: late");
    assert_eq!(rig.snapshot.last_turn, Some(TurnOutcome::Completed));
}

#[test]
fn a_late_failure_of_an_earlier_turns_prompt_or_of_another_request_fails_nothing() {
    let mut rig = Rig::prompted();
    let earlier = rig.written.last().unwrap()["id"].clone();
    rig.hear([bare("agent_start"), user(), end(true)]);
    let refresh = rig.written.last().unwrap()["id"].clone();
    rig.published.clear();
    rig.send("again", SendMode::Steer);
    let result = |id| json!({"type": "prompt_result", "id": id, "status": "error", "agentInvoked": false});
    rig.hear([json!({"id": earlier, "type": "response", "success": false}), result(&earlier), result(&refresh)]);
    rig.hear([user(), bare("session_settled")]);
    assert_eq!(rig.snapshot.error.as_deref(), Some("omp ended the turn without an answer"));
}

#[test]
fn a_follow_up_does_not_wait_for_background_work() {
    let mut rig = Rig::running();
    rig.hear([assistant("It runs.", "stop"), end(false)]);
    rig.send("meanwhile", SendMode::FollowUp);
    assert_eq!((rig.prompts(), &rig.written[0]["streamingBehavior"]), (vec!["meanwhile"], &json!("followUp")));
}

#[test]
fn a_command_is_never_a_steer() {
    let mut rig = Rig::running();
    let ticket = rig.send("/settings", SendMode::Steer);
    assert_eq!((&rig.answers[&ticket], rig.prompts().len()), (&Ok(Reply::Delivered(Delivery::FollowUp)), 0));
}

#[test]
fn a_turn_that_is_stopped_is_named_as_the_reason() {
    let mut rig = Rig::running();
    rig.send("next", SendMode::FollowUp);
    rig.command(Command::Cancel);
    assert_eq!(rig.activity(), "Stopping the turn");
    rig.answer_all();
    assert_eq!(&*rig.snapshot.notices[0], "Follow-up not sent, because the turn was stopped: next");
}

#[test]
fn a_refused_steer_releases_no_follow_up_while_the_model_works() {
    let mut rig = Rig::running();
    rig.send("next", SendMode::FollowUp);
    rig.send("also", SendMode::Steer);
    rig.refuse("busy");
    assert_eq!((rig.prompts(), rig.has_settled()), (vec!["also"], false));
}
