//! The session's jobs in the script process.

use std::sync::Arc;

use lemon_omp_protocol::api::script::{JobStep, Manifest, Order, Point};
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};

use crate::rig::*;

fn using(point: Point) -> Arc<Manifest> {
    Manifest { hooks: vec![point], ..Manifest::default() }.into()
}

fn idle_with(point: Point) -> Rig {
    Rig::spawned(SessionOptions { manifest: using(point), ..SessionOptions::default() }).boot()
}

fn step(rig: &mut Rig, job: &str, step: Value) {
    let step: JobStep = serde_json::from_str(&step.to_string()).unwrap();
    rig.input(Input::Script(job.to_owned(), step));
}

fn last_order(rig: &Rig) -> Value {
    json!(rig.orders().last().unwrap())
}

fn begin_hook(rig: &mut Rig, dialog: &str, job: &str) {
    rig.hear([bridge_dialog(dialog, json!({"hook": [job, {"begin": {"point": "tools", "arguments": []}}]}))]);
}

#[test]
fn a_prompts_job_holds_the_turn_open_however_often_it_runs_omps_loop() {
    let mut rig = idle_with(Point::Run);
    rig.send("typed", SendMode::Steer);
    assert_eq!(
        last_order(&rig),
        json!(["s1", {"begin": {"point": "prompt", "arguments": ["typed"], "subagent": null}}])
    );
    rig.live_through_seconds(61);
    assert_eq!((rig.activity(), rig.snapshot.waiting_for), ("Running a script", Some(Awaited::Script)));
    let steer = rig.send("later", SendMode::Steer);
    assert_eq!(rig.answers[&steer], Ok(Reply::Delivered(Delivery::FollowUp)));

    for (calls, text) in [(1, "typed"), (2, "made up")] {
        step(&mut rig, "s1", json!({"proceed": [text]}));
        rig.answer_all();
        rig.hear([bare("agent_start"), bare("turn_start"), user(), assistant("Said.", "stop"), end(true)]);
        let result = json!({"outcome": "completed", "text": "Said.", "error": null, "calls": calls});
        assert_eq!((last_order(&rig), rig.fates(text)), (json!(["s1", {"resume": {"Ok": result}}]), (1, 0)));
    }
    step(&mut rig, "s1", json!({"done": {"Ok": null}}));
    assert_eq!((&last_order(&rig)[0], rig.has_settled()), (&json!("s2"), false));
    step(&mut rig, "s2", json!({"done": {"Ok": "By the script."}}));
    assert_eq!((rig.snapshot.result.as_deref(), rig.prompts()), (Some("By the script."), vec!["typed", "made up"]));
}

#[test]
fn a_job_that_fails_fails_its_turn() {
    let mut rig = idle_with(Point::Prompt);
    rig.send("typed", SendMode::Steer);
    step(&mut rig, "s1", json!({"done": {"Err": "broken"}}));
    assert_eq!((rig.snapshot.last_turn, rig.snapshot.error.as_deref()), (Some(TurnOutcome::Error), Some("broken")));
}

#[test]
fn a_follow_up_waits_for_the_job_though_omp_only_has_background_work() {
    let mut rig = idle_with(Point::Run);
    rig.send("typed", SendMode::Steer);
    step(&mut rig, "s1", json!({"proceed": ["typed"]}));
    rig.hear([bare("agent_start"), user(), assistant("It runs.", "stop"), end(false)]);
    rig.send("next", SendMode::FollowUp);
    assert_eq!((rig.snapshot.queued_follow_ups, rig.orders().len()), (1, 1));
}

#[test]
fn a_message_waits_for_the_start_hook_and_is_not_sent_if_that_fails() {
    for (outcome, prompts, error) in [(json!({"Ok": null}), 1, None), (json!({"Err": "broken"}), 0, Some("broken"))] {
        let mut rig = idle_with(Point::OnSessionStart);
        rig.send("go", SendMode::Steer);
        assert_eq!(rig.prompts().len(), 0);
        step(&mut rig, "s1", json!({"done": outcome}));
        assert_eq!((rig.prompts().len(), rig.snapshot.error.as_deref()), (prompts, error));
    }
    let mut rig = idle_with(Point::OnSessionStart);
    step(&mut rig, "s1", json!({"done": {"Err": "broken"}}));
    assert_eq!(rig.snapshot.notices, [Untrusted::new("A script failed: broken")]);
}

#[test]
fn a_session_is_not_idle_while_a_job_runs_and_is_still_watched() {
    let idle_timeout = Some(std::time::Duration::from_secs(5));
    let options = SessionOptions { manifest: using(Point::OnSessionStart), idle_timeout, ..SessionOptions::default() };
    let mut rig = Rig::spawned(options).boot();
    rig.pass_seconds(180);
    assert_eq!(rig.ending().unwrap().0, ExitReason::ConnectionClosed);
}

#[test]
fn a_cancel_ends_the_job_and_reports_a_message_but_not_a_command() {
    for (message, unsent) in [("typed", 1), ("/eval 1", 0)] {
        let mut rig = idle_with(Point::Run);
        rig.send(message, SendMode::Steer);
        rig.command(Command::Cancel);
        rig.answer_all();
        assert_eq!((last_order(&rig), rig.fates(message)), (json!(["s1", "cancel"]), (1, unsent)));
    }
}

#[test]
fn the_settings_command_needs_neither_omp_nor_a_script() {
    let mut rig = Rig::idle();
    rig.send("/settings", SendMode::Steer);
    assert!(rig.snapshot.result.as_ref().unwrap().starts_with("- model = #false"));
    assert_eq!((rig.prompts().len(), rig.orders().len()), (0, 0));
}

#[test]
fn a_hook_of_the_bridge_is_carried_there_and_back() {
    let mut rig = Rig::running();
    begin_hook(&mut rig, "d1", "b1");
    step(&mut rig, "b1", json!({"proceed": [1]}));
    rig.hear([bridge_dialog("d2", json!({"hook": ["b1", {"resume": {"Ok": 2}}]}))]);
    assert_eq!(last_order(&rig), json!(["b1", {"resume": {"Ok": 2}}]));
    step(&mut rig, "b1", json!({"done": {"Err": "broken"}}));
    assert_eq!(rig.answer_to("d1"), Some(json!({"proceed": [1]})));
    assert_eq!(rig.answer_to("d2"), Some(json!({"done": {"Err": "broken"}})));
    assert_eq!(&*rig.snapshot.notices[0], "A script failed: broken");
}

#[test]
fn a_hook_fails_when_its_job_is_gone_or_the_turn_is_stopped() {
    let mut rig = Rig::running();
    rig.hear([bridge_dialog("gone", json!({"hook": ["b0", {"resume": {"Ok": 2}}]}))]);
    begin_hook(&mut rig, "open", "b1");
    rig.command(Command::Cancel);
    begin_hook(&mut rig, "late", "b2");
    for dialog in ["gone", "open", "late"] {
        assert!(rig.answer_to(dialog).unwrap()["done"]["Err"].is_string(), "{dialog}");
    }
    assert_eq!(rig.orders()[1..], [("b1".to_owned(), Order::Cancel)]);
}

#[test]
fn past_1024_running_hooks_the_next_fails() {
    let mut rig = Rig::running();
    for number in 0..=1024 {
        begin_hook(&mut rig, &format!("d{number}"), &format!("b{number}"));
    }
    assert_eq!((rig.orders().len(), rig.written.len()), (1024, 1));
}

#[test]
fn changed_scripts_reach_the_bridge_and_the_client_also_if_they_change_during_the_start() {
    let mut rig = Rig::spawned(SessionOptions { has_client: true, ..SessionOptions::default() });
    rig.input(Input::Manifest(using(Point::RenderEvent)));
    rig.hear([bare("ready")]);
    while !rig.unanswered.is_empty() {
        rig.answer();
    }
    assert_eq!(rig.directives[0][1]["adopt"]["hooks"], json!(["render-event"]));
    assert!(matches!(rig.updates().last(), Some(Update::Offer(Offer { renders: true, .. }))));
}

#[test]
fn a_session_does_not_run_without_the_hooks_that_the_scripts_have() {
    for point in [Point::RunToolCall, Point::CallModel] {
        let mut running = Rig::running();
        running.input(Input::Manifest(using(point)));
        for rig in [running, idle_with(point)] {
            assert!(rig.ending().unwrap().1.unwrap().starts_with("the scripts cannot apply"));
        }
    }
}

#[test]
fn only_a_known_name_right_after_a_leading_slash_is_a_command() {
    let messages = ["/eval 1", "/settings", "/evaluate", " /eval", "eval"];
    assert_eq!(messages.map(|message| Manifest::default().has_command_for(message)), [true, true, false, false, false]);
}
