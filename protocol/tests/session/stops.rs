//! Cancel and redirect.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use serde_json::json;

use crate::rig::*;

const PURGE: [&str; 5] = ["abort", "new_session", "get_state", "switch_session", "get_state"];

#[test]
fn a_cancel_settles_on_the_reply_with_no_end_at_all() {
    let mut rig = Rig::running();
    let ticket = rig.command(Command::Cancel);
    rig.answer();
    assert_eq!(rig.written_types(), ["abort"]);
    assert_eq!((&rig.answers[&ticket], rig.snapshot.last_turn), (&Ok(Reply::Done), Some(TurnOutcome::Aborted)));
}

#[test]
fn an_idle_session_has_nothing_to_cancel() {
    let mut rig = Rig::idle();
    let ticket = rig.command(Command::Cancel);
    assert_eq!(rig.error(ticket).code(), Some(Code::NoActiveTurn));
}

#[test]
fn a_cancel_between_retries_is_aborted_though_omp_says_error() {
    let mut rig = Rig::running();
    rig.hear([assistant("", "error"), bare("auto_retry_start")]);
    rig.command(Command::Cancel);
    rig.hear([bare("auto_retry_end"), end(true)]);
    rig.answer();
    assert_eq!((rig.snapshot.last_turn, &rig.snapshot.error), (Some(TurnOutcome::Aborted), &None));
}

#[test]
fn whatever_would_outlive_an_abort_is_purged() {
    let causes: [fn(&mut Rig); 4] = [
        |rig| rig.hear(backgrounded_call()),
        |rig| rig.hear([end(false)]),
        |rig| rig.hear([json!({"type": "subagent_lifecycle", "payload": {"id": "Kid", "status": "started"}})]),
        |rig| _ = rig.send("undelivered", SendMode::Steer),
    ];
    for cause in causes {
        let mut rig = Rig::running();
        cause(&mut rig);
        rig.written.clear();
        let ticket = rig.command(Command::Cancel);
        assert_eq!((rig.written_types(), &rig.written[3]["sessionPath"]), (PURGE.to_vec(), &json!(FILE)));
        rig.answer_all();
        rig.pass_seconds(1);
        assert!(rig.answers[&ticket].is_ok());
        assert!(
            rig.snapshot.subagents.iter().all(|child| &*child.status == "aborted")
                && rig.snapshot.active_tools.is_empty()
        );
    }
}

#[test]
fn a_job_that_starts_while_the_abort_is_on_its_way_is_purged_too() {
    let mut rig = Rig::running();
    let ticket = rig.command(Command::Cancel);
    rig.hear(backgrounded_call());
    rig.answer();
    rig.answer();
    rig.reply(json!({"data": {"sessionFile": "/history/spare.jsonl", "sessionId": "spare"}}));
    assert_eq!((rig.snapshot.omp_session_id.as_deref(), rig.answers.get(&ticket)), (Some("abc"), None));
    rig.answer_all();
    assert_eq!(
        (rig.written_types(), &rig.other_effects[..]),
        (PURGE.to_vec(), &[Effect::RemoveSpareFile("/history/spare.jsonl".into())][..])
    );
}

#[test]
fn the_real_session_file_is_never_taken_for_the_spare() {
    let mut rig = Rig::prompted();
    rig.command(Command::Cancel);
    rig.answer_all();
    assert_eq!((rig.has_settled(), &rig.other_effects[..]), (true, &[][..]));
}

#[test]
fn a_purge_that_omp_refuses_closes_the_session() {
    let mut rig = Rig::prompted();
    let ticket = rig.command(Command::Cancel);
    rig.answer();
    rig.reply(json!({"data": {"cancelled": true}}));
    assert_eq!((rig.error(ticket).code(), rig.ending()), (Some(Code::Rejected), Some((ExitReason::Closed, None))));
}

#[test]
fn a_wait_follows_a_redirect_into_the_new_turn() {
    let mut rig = Rig::running();
    rig.send("never", SendMode::FollowUp);
    let ticket = rig.send("instead", SendMode::Redirect);
    rig.hear([assistant("Half", "aborted"), end(true)]);
    rig.answer_all();
    assert_eq!((&rig.answers[&ticket], rig.has_settled()), (&Ok(Reply::Delivered(Delivery::Redirect)), false));
    rig.hear([bare("agent_start"), user(), assistant("New.", "stop"), end(true)]);
    assert_eq!(
        (rig.prompts(), rig.snapshot.result.as_deref(), rig.has_settled()),
        (vec!["instead"], Some("New."), true)
    );
}

#[test]
fn a_message_waits_for_a_stop_and_is_not_sent_once_its_sender_has_left() {
    let mut rig = Rig::running();
    let (redirect, steer) = (rig.send("instead", SendMode::Redirect), rig.send("also", SendMode::Steer));
    rig.pass_seconds(15);
    assert_eq!(
        [rig.error(redirect).code(), rig.error(steer).code()],
        [Some(Code::OutcomeUnknown), Some(Code::SessionNotReady)]
    );
    rig.answer_all();
    assert_eq!((rig.prompts().len(), rig.snapshot.status), (0, Status::Idle));
}

#[test]
fn a_cancel_beats_a_redirect_that_is_not_yet_sent() {
    let mut rig = Rig::running();
    let (redirect, cancel) = (rig.send("instead", SendMode::Redirect), rig.command(Command::Cancel));
    rig.answer_all();
    assert_eq!(
        (rig.error(redirect).code(), rig.answers[&cancel].is_ok(), rig.prompts().len()),
        (Some(Code::Rejected), true, 0)
    );
}

#[test]
fn a_newer_omp_is_asked_to_take_its_queue_back_with_plain_abort_as_the_fallback() {
    let mut rig = Rig::running();
    rig.state = json!({"isSettled": false});
    rig.hear([bare("model_changed")]);
    rig.answer();
    let ticket = rig.command(Command::Cancel);
    rig.refuse("Unknown command");
    rig.answer();
    assert_eq!(
        (&rig.written_types()[1..], rig.answers[&ticket].is_ok()),
        (&["abort_and_restore_queue", "abort"][..], true)
    );
}

#[test]
fn a_purge_waits_for_the_jobs_to_die_and_the_next_cancel_needs_none() {
    let mut rig = Rig::running();
    rig.hear(backgrounded_call());
    let ticket = rig.command(Command::Cancel);
    rig.answer_all();
    assert!(!rig.answers.contains_key(&ticket));
    rig.pass_seconds(1);
    rig.start_turn();
    rig.command(Command::Cancel);
    assert_eq!(rig.written_types(), ["abort"]);
}

#[test]
fn work_that_only_omps_state_tells_of_is_purged_too() {
    let mut rig = Rig::running();
    for has_work in [true, false] {
        rig.state = json!({"hasPendingAsyncWork": has_work});
        rig.hear([bare("model_changed")]);
        rig.answer_all();
    }
    rig.command(Command::Cancel);
    assert_eq!(rig.written_types()[2..], PURGE);
}

#[test]
fn a_spare_session_that_has_messages_is_not_removed() {
    let mut rig = Rig::prompted();
    rig.command(Command::Cancel);
    rig.answer();
    rig.answer();
    rig.reply(json!({"data": {"sessionFile": "/history/other.jsonl", "messageCount": 1}}));
    rig.answer_all();
    assert_eq!((rig.has_settled(), &rig.other_effects[..]), (true, &[][..]));
}

#[test]
fn a_purge_that_ends_in_another_session_closes_this_one() {
    let mut rig = Rig::prompted();
    rig.command(Command::Cancel);
    rig.state = json!({"sessionFile": "/history/other.jsonl"});
    rig.answer_all();
    assert_eq!(rig.ending(), Some((ExitReason::Closed, None)));
}

#[test]
fn a_steer_that_waited_for_a_cancel_begins_a_turn_of_its_own() {
    let mut rig = Rig::running();
    rig.command(Command::Cancel);
    let ticket = rig.send("now this", SendMode::Steer);
    rig.answer_all();
    assert_eq!((&rig.answers[&ticket], rig.has_settled()), (&Ok(Reply::Delivered(Delivery::Prompt)), true));
}
