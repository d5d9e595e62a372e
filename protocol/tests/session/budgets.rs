//! Counting model calls, and stopping them at a limit.

use lemon_omp_protocol::api::script::{Manifest, Options};
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::omp::bridge::CallReport;
use lemon_omp_protocol::session::*;
use serde_json::{Value, json};

use crate::rig::*;

const MAIN: Option<&str> = None;
const KID: Option<&str> = Some("Kid");

fn running_under(budget: Value) -> Rig {
    let mut rig = Rig::with_full_bridge(SessionOptions::default(), serde_json::from_value(budget).unwrap());
    rig.start_turn();
    rig
}

fn is_admitted(rig: &mut Rig, gate: Value) -> bool {
    let dialog = format!("gate {}", rig.written.len());
    rig.hear([bridge_dialog(&dialog, json!({"gate": gate}))]);
    rig.answer_to(&dialog).unwrap().as_bool().unwrap()
}

fn may_call(rig: &mut Rig, agent: Option<&str>) -> bool {
    is_admitted(rig, json!({"subagent": agent}))
}

fn may_compact(rig: &mut Rig, agent: Option<&str>) -> bool {
    is_admitted(rig, json!({"subagent": agent, "compaction": true}))
}

fn report(rig: &mut Rig, agent: Option<&str>, model: &str, tokens: u64, cost: f64) {
    let usage = json!({"totalTokens": tokens, "cost": {"total": cost}});
    rig.hear([bridge(json!({"call": {"subagent": agent, "provider": "mock", "model": model, "usage": usage}}))]);
}

/// The end of a call that took 100 tokens and a dollar.
fn pay(rig: &mut Rig, agent: Option<&str>) {
    report(rig, agent, "big", 100, 1.0);
}

fn call_until_refused(rig: &mut Rig) -> usize {
    for calls in 0..10 {
        if !may_call(rig, MAIN) {
            return calls;
        }
        pay(rig, MAIN);
    }
    panic!("no limit held");
}

#[test]
fn the_call_that_reaches_a_limit_is_the_last_and_the_limit_is_told_once() {
    let cases = [
        (json!({"maxCost": 2.0}), 2, LimitKind::Cost),
        (json!({"maxCost": 2.000000001}), 3, LimitKind::Cost),
        (json!({"maxTokens": 200}), 2, LimitKind::Tokens),
        (json!({"maxTokens": 201}), 3, LimitKind::Tokens),
        (json!({"maxTurns": 2}), 2, LimitKind::Turns),
    ];
    for (budget, calls, limit) in cases {
        let mut rig = running_under(budget.clone());
        assert_eq!(call_until_refused(&mut rig), calls, "{budget}");
        rig.answer_all();
        assert_eq!((rig.snapshot.limit, rig.snapshot.last_turn), (Some(limit), Some(TurnOutcome::Aborted)));
        assert_eq!((rig.limits_hit(), rig.snapshot.notices.len()), (vec![limit], 1));
        assert_eq!(rig.snapshot.needs_person(), Some(NeedsPerson::Limit));
    }
}

#[test]
fn an_answer_that_reaches_the_limit_completes_its_turn() {
    let mut rig = running_under(json!({"maxCost": 1}));
    assert!(may_call(&mut rig, MAIN));
    pay(&mut rig, MAIN);
    rig.hear([assistant("Done.", "stop"), end(true)]);
    assert_eq!((rig.snapshot.last_turn, rig.snapshot.limit), (Some(TurnOutcome::Completed), Some(LimitKind::Cost)));
}

#[test]
fn a_new_prompt_lifts_the_limit_on_calls_and_no_other() {
    let mut rig = running_under(json!({"maxTurns": 2, "maxCost": 3}));
    assert_eq!(call_until_refused(&mut rig), 2);
    rig.answer_all();
    rig.start_turn();
    assert_eq!((rig.snapshot.limit, rig.snapshot.notices.len()), (None, 0));
    assert_eq!(call_until_refused(&mut rig), 1);
    rig.answer_all();
    let message = rig.send("more", SendMode::Steer);
    assert_eq!(rig.error(message).code(), Some(Code::BudgetExceeded));
    let command = rig.send("/settings", SendMode::Steer);
    assert!(rig.answers[&command].is_ok());
}

#[test]
fn a_steer_is_no_new_prompt() {
    let mut rig = running_under(json!({"maxTurns": 1}));
    assert!(may_call(&mut rig, MAIN));
    rig.send("also", SendMode::Steer);
    assert!(!may_call(&mut rig, MAIN));
}

#[test]
fn the_scripts_limit_on_calls_applies_where_the_session_has_none() {
    for (budget, calls) in [(json!({}), 1), (json!({"maxTurns": 3}), 3)] {
        let options = Options { max_turns: 1.try_into().ok(), ..Options::default() };
        let mut rig = running_under(budget);
        rig.input(Input::Manifest(Manifest { options, ..Manifest::default() }.into()));
        assert_eq!(call_until_refused(&mut rig), calls);
    }
}

#[test]
fn at_a_limit_the_turn_is_stopped_only_when_the_calls_under_way_have_ended() {
    let endings: [fn(&mut Rig); 3] =
        [|rig| pay(rig, KID), |rig| rig.hear([lifecycle("Kid", "failed")]), |rig| rig.live_through_seconds(1)];
    for ending in endings {
        for begin in [may_call, may_compact] {
            let mut rig = running_under(json!({"maxTurns": 1}));
            rig.state = json!({"isStreaming": true});
            assert!(begin(&mut rig, KID));
            assert!(!may_call(&mut rig, MAIN));
            rig.live_through_seconds(119);
            assert!(!may_call(&mut rig, MAIN), "and that gives the others no more time");
            assert!(!rig.has_aborted());
            ending(&mut rig);
            assert!(rig.has_aborted());
        }
    }
}

#[test]
fn a_call_that_was_let_through_does_not_stop_the_turn_by_ending_past_the_limit() {
    for begin in [may_call, may_compact] {
        let mut rig = running_under(json!({"maxCost": 1}));
        assert!(may_call(&mut rig, MAIN) && begin(&mut rig, KID));
        pay(&mut rig, MAIN);
        pay(&mut rig, KID);
        assert!(!rig.has_aborted());
    }
}

#[test]
fn an_agent_that_never_asks_is_stopped_after_its_first_call_past_the_limit() {
    let mut rig = running_under(json!({"maxCost": 1}));
    pay(&mut rig, KID);
    assert!(!rig.has_aborted());
    pay(&mut rig, KID);
    assert!(rig.has_aborted());
}

#[test]
fn a_turn_that_is_winding_down_gets_no_call_and_no_follow_up_though_the_limit_is_raised() {
    let mut rig = running_under(json!({}));
    rig.send("next", SendMode::FollowUp);
    assert!(may_call(&mut rig, KID));
    rig.input(Input::DailyLimit(DailyLimit::Reached(LimitKind::HostDailyCost)));
    assert!(!may_call(&mut rig, MAIN));
    rig.input(Input::DailyLimit(DailyLimit::NotReached));
    assert!(!may_call(&mut rig, MAIN));
    rig.hear([assistant("Done.", "stop"), end(true)]);
    assert_eq!((rig.prompts().len(), rig.has_settled()), (0, false));
    pay(&mut rig, KID);
    rig.answer_all();
    assert_eq!(rig.limits_hit(), [LimitKind::HostDailyCost]);
    rig.start_turn();
    assert!(may_call(&mut rig, MAIN));
}

#[test]
fn a_turn_that_is_being_stopped_gets_no_call_and_leaves_none_to_wait_for() {
    let mut rig = running_under(json!({"maxTurns": 2}));
    assert!(may_call(&mut rig, KID));
    rig.command(Command::Cancel);
    assert!(!may_compact(&mut rig, MAIN));
    rig.answer_all();
    rig.start_turn();
    call_until_refused(&mut rig);
    assert!(rig.has_aborted());
}

#[test]
fn compaction_is_a_call_like_any_other() {
    let mut rig = running_under(json!({"maxTurns": 2}));
    assert!(may_call(&mut rig, MAIN) && may_compact(&mut rig, MAIN));
    assert!(!may_compact(&mut rig, KID));
    pay(&mut rig, MAIN);
    assert!(!rig.has_aborted());
    pay(&mut rig, MAIN);
    assert!(rig.has_aborted());
}

#[test]
fn the_time_limit_waits_for_no_call() {
    let mut rig = running_under(json!({"maxTimeMs": 5000}));
    assert!(may_call(&mut rig, MAIN));
    rig.pass_seconds(4);
    assert!(!rig.has_aborted());
    rig.pass_seconds(1);
    assert!(rig.has_aborted());
}

#[test]
fn the_time_limit_ends_a_completion_outside_a_turn() {
    let budget = Budget { max_time_ms: 5000.try_into().ok(), ..Budget::default() };
    let mut rig = Rig::with_full_bridge(SessionOptions::default(), budget);
    let ticket = rig.command(completion());
    rig.pass_seconds(5);
    assert_eq!((rig.error(ticket).code(), rig.snapshot.limit), (Some(Code::Cancelled), Some(LimitKind::Time)));
}

#[test]
fn each_call_is_one_numbered_row_whatever_else_tells_of_it() {
    let mut rig = running_under(json!({"maxTurns": 2}));
    let progress = json!({"type": "subagent_progress", "payload": {"progress": {"id": "Kid", "tokens": 100}}});
    rig.hear([bare("turn_start"), bare("turn_start"), assistant("", "toolUse"), progress]);
    pay(&mut rig, MAIN);
    report(&mut rig, MAIN, "big", 0, 0.0);
    pay(&mut rig, KID);
    let rows: Vec<_> = rig.ledger().iter().map(|call| (call.number, call.agent.as_deref(), &*call.model)).collect();
    assert_eq!(rows, [(1, MAIN, "big"), (2, KID, "big")]);
    assert_eq!((rig.snapshot.usage.total_tokens, rig.snapshot.turns), (200, 2));
    assert_eq!(call_until_refused(&mut rig), 2);
}

#[test]
fn a_call_with_no_price_is_not_passed_off_as_free() {
    let mut rig = running_under(json!({}));
    report(&mut rig, MAIN, "small:free", 1, 0.0);
    pay(&mut rig, MAIN);
    assert_eq!((rig.snapshot.usage.unpriced_tokens, rig.snapshot.notices.len()), (0, 0));
    report(&mut rig, MAIN, "resold", 10, 0.0);
    assert!(rig.snapshot.notices[0].starts_with("mock/resold has no listed price"));
    report(&mut rig, MAIN, "resold", 20, 0.0);
    assert_eq!((rig.snapshot.usage.unpriced_tokens, rig.snapshot.notices.len()), (30, 1));
}

#[test]
fn where_the_bridge_cannot_ask_a_call_past_the_limit_is_cut_off_as_it_begins() {
    let budget = Budget { max_turns: 2.try_into().ok(), ..Budget::default() };
    let mut rig = Rig::with_budget(SessionOptions::default(), budget).boot();
    rig.start_turn();
    rig.hear([bare("turn_start"), bare("turn_start")]);
    assert!(!rig.has_aborted());
    rig.hear([bare("turn_start")]);
    assert!(rig.has_aborted());
}

#[test]
fn completions_go_one_at_a_time_only_under_a_limit_on_what_they_use() {
    let cases = [
        (json!({"maxTurns": 9}), DailyLimit::None, 2),
        (json!({"maxCost": 9}), DailyLimit::None, 1),
        (json!({"maxTokens": 9000}), DailyLimit::None, 1),
        (json!({}), DailyLimit::NotReached, 1),
    ];
    for (budget, daily_limit, at_once) in cases {
        let mut rig = running_under(budget);
        rig.input(Input::DailyLimit(daily_limit));
        rig.command(completion());
        let second = rig.command(completion());
        assert_eq!(rig.directives.len(), at_once);
        rig.answer_all();
        assert!(rig.answers[&second].is_ok());
    }
}

fn may_request(rig: &mut Rig, request: u64) -> bool {
    let ticket = rig.command(Command::AdmitRequest(RequestId(request), None));
    rig.answers[&ticket].is_ok()
}

/// A request that took 100 tokens and a dollar.
fn served() -> CallReport {
    CallReport { usage: Usage { total_tokens: 100, cost: 1.0.into(), ..Usage::default() }, ..CallReport::default() }
}

fn end_request(rig: &mut Rig, request: u64, report: CallReport) {
    rig.input(Input::RequestEnded(RequestId(request), report));
}

#[test]
fn the_gateways_requests_are_held_to_each_limit_with_no_word_from_the_bridge() {
    let cases = [
        (json!({"maxCost": 2.0}), LimitKind::Cost),
        (json!({"maxTokens": 200}), LimitKind::Tokens),
        (json!({"maxTurns": 2}), LimitKind::Turns),
    ];
    for (budget, limit) in cases {
        let mut rig = running_under(budget);
        for report in [served(), CallReport::default(), served()] {
            assert!(may_request(&mut rig, 1), "{limit:?}");
            end_request(&mut rig, 1, report);
        }
        assert!(!may_request(&mut rig, 1), "{limit:?}");
        assert_eq!((rig.ledger().len(), rig.limits_hit()), (2, vec![limit]));
        assert!(rig.has_aborted());
    }
}

#[test]
fn at_a_limit_the_turn_stops_only_once_the_requests_under_way_have_ended() {
    let mut rig = running_under(json!({"maxTurns": 2}));
    assert_eq!([1, 2, 3].map(|request| may_request(&mut rig, request)), [true, true, false]);
    end_request(&mut rig, 1, served());
    assert!(!rig.has_aborted());
    end_request(&mut rig, 2, served());
    assert!(rig.has_aborted());
}

#[test]
fn a_confined_workers_own_reports_add_nothing_and_a_request_counts_after_its_end() {
    let mut rig = Rig::at_level(SandboxLevel::Files, SessionOptions::default(), Budget::default()).boot();
    rig.start_turn();
    pay(&mut rig, MAIN);
    assert!(may_request(&mut rig, 1));
    pay(&mut rig, MAIN);
    assert!(rig.ledger().is_empty());
    rig.input(Input::OutputEnded);
    assert!(!may_request(&mut rig, 2));
    end_request(&mut rig, 1, CallReport { is_estimate: true, ..served() });
    assert_eq!((rig.ledger().len(), rig.snapshot.usage.price()), (1, "~$1.00".to_owned()));
}

#[test]
fn a_subscriptions_calls_count_towards_the_limit_on_tokens_and_not_that_on_dollars() {
    let mut rig = running_under(json!({"maxCost": 1.0, "maxTokens": 300}));
    for _ in 0..3 {
        assert!(may_request(&mut rig, 1));
        end_request(&mut rig, 1, CallReport { is_subscription: true, ..served() });
    }
    assert_eq!(rig.limits_hit(), [LimitKind::Tokens]);
    assert_eq!(rig.snapshot.usage.price(), "subscription");
}
