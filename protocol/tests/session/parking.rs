use std::num::NonZeroU64;

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use serde_json::{Value, json};

use crate::rig::*;

fn pause() -> Park {
    HoldCause::Pause.park(None, None, None)
}

fn unattended() -> SessionOptions {
    SessionOptions { closes_after_turn: true, ..SessionOptions::default() }
}

fn working(options: SessionOptions) -> Rig {
    let mut rig = Rig::with_full_bridge(options, Budget::default());
    rig.start_turn();
    rig
}

fn ask_to_park(rig: &mut Rig) {
    rig.input(Input::Park(pause()));
}

fn is_admitted(rig: &mut Rig, gate: Value) -> bool {
    rig.written.clear();
    rig.hear([bridge_dialog("gate", json!({"gate": gate}))]);
    rig.answer_to("gate") == Some(json!(true))
}

fn parked_for(rig: &Rig) -> Option<ParkCause> {
    rig.other_effects.iter().find_map(|effect| if let Effect::Park(park) = effect { Some(park.cause) } else { None })
}

fn handover(rig: &mut Rig) -> Option<Box<Handover>> {
    rig.input(Input::OutputEnded);
    let found = |effect: &Effect| if let Effect::HandOver(handover) = effect { Some(handover.clone()) } else { None };
    rig.other_effects.iter().find_map(found).expect("it hands over")
}

fn texts(carryover: &Carryover) -> Vec<(Delivery, &str)> {
    carryover.messages().map(|(delivery, message)| (delivery, &**message)).collect()
}

fn failure(status: u16) -> Value {
    let message = json!({"role": "assistant", "stopReason": "error", "errorStatus": status, "errorMessage": "no"});
    json!({"type": "message_end", "message": message})
}

#[test]
fn it_parks_at_the_gate_with_its_turn_open_and_keeps_what_the_model_has_not_got() {
    let mut rig = working(SessionOptions::default());
    assert!(is_admitted(&mut rig, json!({})));
    rig.hear([assistant("", "toolUse")]);
    ask_to_park(&mut rig);
    rig.send("later", SendMode::FollowUp);
    assert!(!is_admitted(&mut rig, json!({})));
    rig.send("now", SendMode::Steer);
    rig.answer_all();
    assert_eq!(parked_for(&rig), None);

    rig.hear([end(true)]);
    assert_eq!(parked_for(&rig), Some(ParkCause::Pause));
    let carryover = handover(&mut rig).unwrap().with_history;
    assert_eq!(texts(&carryover), [(Delivery::Steer, "now"), (Delivery::FollowUp, "later")]);
    assert_eq!((carryover.is_mid_turn, carryover.calls_of_prompt), (true, 1));
    assert_eq!((rig.has_settled(), rig.ending(), rig.fates("later"), rig.fates("now")), (false, None, (0, 0), (0, 0)));
}

#[test]
fn before_the_first_answer_the_prompt_is_kept_for_want_of_a_history_file() {
    let mut rig = working(SessionOptions::default());
    ask_to_park(&mut rig);
    assert!(!is_admitted(&mut rig, json!({})));
    rig.hear([end(true)]);
    let handover = handover(&mut rig).unwrap();
    assert_eq!(texts(&handover.without_history), [(Delivery::Prompt, "go")]);
    assert_eq!(texts(&handover.with_history), []);
}

#[test]
fn it_waits_for_subagents_and_for_their_results() {
    let mut rig = working(SessionOptions::default());
    rig.hear([lifecycle("Kid", "started")]);
    ask_to_park(&mut rig);
    assert!(is_admitted(&mut rig, json!({})));
    assert!(is_admitted(&mut rig, json!({"subagent": "Kid"})));
    rig.hear([lifecycle("Kid", "completed")]);
    assert!(is_admitted(&mut rig, json!({"resultsDue": true})));
    assert!(!is_admitted(&mut rig, json!({})));
}

#[test]
fn it_does_not_wait_for_background_commands_and_names_them() {
    let mut rig = working(SessionOptions::default());
    rig.hear(backgrounded_call());
    rig.hear([assistant("I wait.", "stop"), end(false)]);
    ask_to_park(&mut rig);
    rig.answer_all();
    assert_eq!(parked_for(&rig), None, "the bridge says that more than commands is pending");

    rig.pending_work = json!({"pending": true, "onlyCommands": true});
    rig.live_through_seconds(3);
    assert_eq!(handover(&mut rig).unwrap().cut_off, ["bash".to_owned().into()]);
}

#[test]
fn an_idle_or_booting_session_and_one_between_retries_park_at_once() {
    let mut idle = Rig::idle();
    ask_to_park(&mut idle);
    assert_eq!(handover(&mut idle).unwrap().with_history, Carryover::default());

    let mut booting = Rig::spawned(SessionOptions::default());
    ask_to_park(&mut booting);
    assert_eq!(handover(&mut booting), None);

    let mut retrying = working(SessionOptions::default());
    retrying.hear([failure(500), retry(1)]);
    ask_to_park(&mut retrying);
    assert!(handover(&mut retrying).unwrap().with_history.is_mid_turn);
}

#[test]
fn a_cancel_after_the_refused_call_ends_the_turn_for_good() {
    let mut rig = working(SessionOptions::default());
    ask_to_park(&mut rig);
    assert!(!is_admitted(&mut rig, json!({})));
    rig.command(Command::Cancel);
    rig.hear([end(true)]);
    rig.answer_all();
    assert_eq!(rig.snapshot.last_turn, Some(TurnOutcome::Aborted));
    assert!(!handover(&mut rig).unwrap().with_history.has_work());
}

#[test]
fn a_lifted_hold_takes_back_its_own_park_and_no_other() {
    for (cause, goes_on) in [(ParkCause::Provider, true), (ParkCause::Restart, false)] {
        let mut rig = working(SessionOptions::default());
        rig.input(Input::Park(Park { cause, ..pause() }));
        ask_to_park(&mut rig);
        rig.input(Input::KeepRunning);
        assert_eq!(is_admitted(&mut rig, json!({})), goes_on);
    }
}

#[test]
fn only_an_unattended_session_is_parked_for_a_fault_and_only_for_one_that_is_not_its_own() {
    for (options, status, is_parked) in
        [(unattended(), 429, true), (unattended(), 400, false), (SessionOptions::default(), 429, false)]
    {
        let mut rig = working(options);
        rig.hear([failure(status), end(true)]);
        assert_eq!((parked_for(&rig).is_some(), rig.has_settled()), (is_parked, !is_parked), "{status}");
    }
}

#[test]
fn the_fallback_model_goes_before_a_park() {
    let mut rig = working(SessionOptions { fallback_model: "other/small".parse().ok(), ..unattended() });
    rig.hear([failure(429), end(true)]);
    assert_eq!((parked_for(&rig), rig.written_types()), (None, vec!["set_model"]));
    rig.answer_all();
    rig.hear([bare("agent_start"), user(), failure(429), end(true)]);
    assert_eq!(parked_for(&rig), Some(ParkCause::Provider));
}

fn resumed(carryover: Carryover, budget: Budget) -> Rig {
    let history = History::Resumed("abc".to_owned().into());
    Rig::with_full_bridge(SessionOptions { history, carryover, earlier_calls: 7, ..SessionOptions::default() }, budget)
}

#[test]
fn the_next_run_goes_on_with_no_prompt_and_counts_on() {
    let carryover = Carryover { is_mid_turn: true, calls_of_prompt: 2, ..Carryover::default() };
    let mut rig = resumed(carryover, Budget { max_turns: NonZeroU64::new(3), ..Budget::default() });
    assert_eq!((rig.snapshot.status, rig.prompts()), (Status::Running, vec![]));
    assert!(is_admitted(&mut rig, json!({})));
    rig.hear([bridge(json!({"call": {"usage": {"totalTokens": 1}}}))]);
    assert_eq!(rig.ledger()[0].number, 8);
    assert!(!is_admitted(&mut rig, json!({})));
}

#[test]
fn where_omp_cannot_go_on_by_itself_the_model_is_told_to() {
    let carryover = Carryover { is_mid_turn: true, ..Carryover::default() };
    let mut rig = Rig::spawned(SessionOptions { carryover, ..SessionOptions::default() });
    rig.hear([bare("ready")]);
    while !rig.unanswered.is_empty() {
        rig.answer();
    }
    let directive = rig.directives.pop_front().unwrap();
    assert_eq!(directive[1], json!({"goOn": {}}));
    rig.hear([bridge(json!({"done": [directive[0], {"Err": "no"}]}))]);
    assert_eq!(rig.prompts(), [&*Prompt::continuation()]);
}

#[test]
fn an_answer_goes_before_the_messages_that_were_kept() {
    let mut carryover = Carryover { is_mid_turn: true, ..Carryover::default() };
    carryover.keep("steer".parse().unwrap(), Delivery::Steer);
    carryover.keep("follow".parse().unwrap(), Delivery::FollowUp);
    carryover.keep_first("answer".parse().unwrap());
    let rig = resumed(carryover, Budget::default());
    assert_eq!((rig.prompts(), rig.snapshot.queued_follow_ups), (vec!["answer\n\nsteer"], 1));
}

#[test]
fn a_cut_off_turn_is_handed_over_with_the_tool_that_it_lost_and_starts_no_other_call() {
    let mut rig = working(unattended());
    let [tool_start, _] = backgrounded_call();
    rig.hear([assistant("", "toolUse"), tool_start]);
    rig.send("later", SendMode::FollowUp);
    rig.input(Input::CutOff);
    rig.input(Input::Park(Park::for_restart()));
    assert_eq!(parked_for(&rig), None);

    rig.input(Input::CutOff);
    assert_eq!(parked_for(&rig), Some(ParkCause::Restart));
    rig.hear([json!({"type": "tool_execution_end", "toolCallId": "t", "toolName": "bash", "isError": true})]);
    assert!(!is_admitted(&mut rig, json!({})));
    let handover = handover(&mut rig).unwrap();
    assert_eq!(handover.cut_off, ["bash".to_owned().into()]);
    assert_eq!(texts(&handover.with_history), [(Delivery::FollowUp, "later")]);
    assert_eq!((handover.with_history.is_mid_turn, rig.has_settled()), (true, false));
}

/// Its model has answered once, after 5 s.
fn answered_once(budget: Budget) -> Rig {
    let mut rig = Rig::with_full_bridge(unattended(), budget);
    rig.state = json!({"isStreaming": true});
    rig.start_turn();
    assert!(is_admitted(&mut rig, json!({})));
    rig.live_through_seconds(5);
    rig.hear([assistant("", "toolUse")]);
    rig
}

/// A call that fails after 2 s.
fn fail_call(rig: &mut Rig) {
    assert!(is_admitted(rig, json!({})));
    rig.hear([bare("turn_start")]);
    rig.live_through_seconds(2);
    rig.hear([failure(500)]);
}

#[test]
fn an_outage_uses_up_neither_the_calls_nor_the_time_of_a_task_that_it_parks() {
    let mut rig = answered_once(Budget { max_turns: NonZeroU64::new(2), ..Budget::default() });
    for attempt in 1..4 {
        fail_call(&mut rig);
        rig.hear([retry(attempt)]);
        rig.live_through_seconds(10);
    }
    fail_call(&mut rig);
    rig.hear([end(true)]);
    assert_eq!(handover(&mut rig).unwrap().with_history.calls_of_prompt, 1);
    assert_eq!((rig.snapshot.ran_ms, rig.snapshot.limit), (5000, None));
}

#[test]
fn time_that_runs_out_in_an_outage_parks_the_task_and_after_an_answer_ends_it() {
    for is_answered in [false, true] {
        let mut rig = answered_once(Budget { max_time_ms: NonZeroU64::new(10_000), ..Budget::default() });
        fail_call(&mut rig);
        rig.hear([retry(1)]);
        if is_answered {
            rig.hear([assistant("", "toolUse")]);
        }
        rig.live_through_seconds(4);
        let expected = if is_answered { (None, Some(LimitKind::Time)) } else { (Some(ParkCause::Provider), None) };
        assert_eq!((parked_for(&rig), rig.snapshot.limit), expected);
    }
}
