use std::time::Duration;

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};

use crate::rig::*;

const TIMEOUT: u64 = 600;

fn attended() -> SessionOptions {
    SessionOptions { approval_timeout: Some(Duration::from_secs(TIMEOUT)), ..SessionOptions::default() }
}

fn one(text: &str) -> Value {
    json!({"question": text, "options": [{"label": "Approve"}, {"label": "Deny"}], "recommended": 1})
}

fn running(options: SessionOptions) -> Rig {
    let mut rig = Rig::with_full_bridge(options, Budget::default());
    rig.state = json!({"isStreaming": true});
    rig.start_turn();
    rig
}

fn ask(rig: &mut Rig, dialog: &str, questions: Value) {
    rig.hear([bridge_dialog(dialog, json!({"questions": questions}))]);
}

fn asking(options: SessionOptions) -> Rig {
    let mut rig = running(options);
    ask(&mut rig, "ask", json!([one("Which?")]));
    rig
}

fn open_id(rig: &Rig) -> QuestionId {
    rig.snapshot.question.as_ref().expect("a question is open").id.clone()
}

fn answer(rig: &mut Rig, question: &QuestionId, text: &str) -> Ticket {
    let given = GivenAnswer { question: question.clone(), text: Untrusted::new(text), by: Untrusted::new("tester") };
    rig.command(Command::Answer(given))
}

fn result(rig: &Rig, dialog: &str) -> Option<String> {
    Some(rig.answer_to(dialog)?["content"].as_str().unwrap().to_owned())
}

/// Returns whether the call may start.
fn reach_gate(rig: &mut Rig) -> bool {
    rig.hear([bridge_dialog("gate", json!({"gate": {}}))]);
    rig.answer_to("gate") == Some(json!(true))
}

fn park_cause(rig: &Rig) -> Option<ParkCause> {
    rig.other_effects.iter().find_map(|effect| if let Effect::Park(park) = effect { Some(park.cause) } else { None })
}

fn restart() -> Park {
    Park { cause: ParkCause::Restart, reason: Untrusted::new("a restart"), until: None }
}

#[test]
fn questions_are_put_one_at_a_time_and_a_repeated_answer_does_not_reach_the_next() {
    let mut rig = running(attended());
    ask(&mut rig, "ask", json!([one("First?"), one("Second?")]));
    assert_eq!(rig.snapshot.needs_person(), Some(NeedsPerson::Question));
    assert_eq!(rig.snapshot.waiting_for, Some(Awaited::Person));

    let first = open_id(&rig);
    answer(&mut rig, &first, "One");
    let repeat = answer(&mut rig, &first, "Again");
    assert_eq!((rig.error(repeat).code(), result(&rig, "ask")), (Some(Code::NoQuestion), None));

    let second = open_id(&rig);
    answer(&mut rig, &second, "Two");
    let late = answer(&mut rig, &second, "Late");
    assert_eq!((rig.error(late).code(), &rig.snapshot.question), (Some(Code::NoQuestion), &None));
    assert!(result(&rig, "ask").unwrap().ends_with("First?\nAnswer: One\n\nQuestion: Second?\nAnswer: Two"));
    assert_eq!(rig.log.iter().filter(|entry| matches!(entry, Entry::Answered { .. })).count(), 2);
}

#[test]
fn a_question_that_reads_like_an_approval_is_none_and_its_answer_approves_nothing() {
    let mut rig = running(attended());
    ask(&mut rig, "ask", json!([one("Allow tool: bash")]));
    assert!(rig.approvals().is_empty());

    rig.hear([approval_dialog("approval")]);
    let id = open_id(&rig);
    answer(&mut rig, &id, "Approve");
    assert!(rig.written.iter().all(|line| line["id"] != "approval"));
    assert_eq!((rig.approvals().len(), &rig.snapshot.question), (1, &None));
}

#[test]
fn a_question_is_bounded_and_a_call_that_cannot_be_shown_goes_back_to_the_model() {
    let mut rig = running(attended());
    let crowded = json!({"question": "?", "options": vec![json!({"label": "x"}); limits::OPTIONS + 1]});
    let flawed = [json!([]), json!(vec![one("?"); limits::QUESTIONS + 1]), json!([crowded]), json!([one(" ")])];
    for (number, questions) in flawed.into_iter().enumerate() {
        ask(&mut rig, &number.to_string(), questions);
        assert_eq!(rig.answer_to(&number.to_string()).unwrap()["isError"], true);
        assert_eq!(rig.snapshot.question, None);
    }

    let option = json!({"label": "a\n  2. \u{1b}[31mb", "description": "d".repeat(9000)});
    ask(&mut rig, "ask", json!([{"question": "q".repeat(9000), "options": [option], "recommended": -1}]));
    ask(&mut rig, "second", json!([one("Another?")]));
    assert_eq!(rig.answer_to("second").unwrap()["isError"], true);
    let question = rig.snapshot.question.unwrap();
    let QuestionOption { label, description, recommended } = &question.options[0];
    assert_eq!((question.text.chars().count(), &**label, *recommended), (limits::QUESTION, "a 2. b", false));
    assert_eq!(description.as_ref().unwrap().chars().count(), limits::OPTION_DESCRIPTION);
}

#[test]
fn where_approvals_are_declined_an_attended_session_is_not_held_up() {
    let rig = asking(SessionOptions::default());
    assert!(result(&rig, "ask").unwrap().starts_with("Nobody can be asked"));
    assert_eq!((&rig.snapshot.question, rig.snapshot.declined_prompts), (&None, 1));
}

#[test]
fn a_cancel_a_close_and_omp_itself_withdraw_the_question() {
    let withdrawal = json!({"type": "extension_ui_request", "id": "x", "method": "cancel", "targetId": "ask"});
    let ways: [&dyn Fn(&mut Rig); 3] =
        [&|rig| _ = rig.command(Command::Cancel), &|rig| rig.input(Input::InputClosed), &|rig| {
            rig.hear([withdrawal.clone()])
        }];
    for withdraw in ways {
        let mut rig = asking(attended());
        let id = open_id(&rig);
        withdraw(&mut rig);
        let late = answer(&mut rig, &id, "Late");
        assert!(rig.answers[&late].is_err() && rig.snapshot.question.is_none());
        assert!(rig.logged_notices().contains(&"The question was withdrawn"));
    }
}

#[test]
fn with_no_answer_in_time_it_is_parked_before_the_next_model_call_and_no_option_is_chosen() {
    let unattended = |options| SessionOptions { closes_after_turn: true, ..options };
    for (options, seconds) in
        [(attended(), TIMEOUT), (unattended(attended()), 60), (unattended(SessionOptions::default()), 60)]
    {
        let mut rig = asking(options);
        rig.live_through_seconds(seconds - 1);
        assert_eq!(result(&rig, "ask"), None);
        rig.live_through_seconds(1);
        assert!(!result(&rig, "ask").unwrap().contains("Deny"));

        assert!(!reach_gate(&mut rig));
        rig.hear([end(true)]);
        assert_eq!(park_cause(&rig), Some(ParkCause::Question));
        assert!(rig.snapshot.question.is_some() && !rig.has_settled());
    }
}

#[test]
fn an_answer_that_comes_between_the_timeout_and_the_parking_keeps_the_session_running() {
    let mut rig = asking(attended());
    rig.live_through_seconds(TIMEOUT);
    let id = open_id(&rig);
    let ticket = answer(&mut rig, &id, "Read @secret");
    rig.answer_all();
    assert!(rig.answers[&ticket].is_ok() && rig.prompts()[0].ends_with(r"Answer: Read \@secret"));
    assert!(reach_gate(&mut rig));
    assert_eq!((park_cause(&rig), &rig.snapshot.question), (None, &None));
}

#[test]
fn once_its_model_call_is_refused_the_answer_is_left_for_the_parked_session() {
    let mut rig = asking(attended());
    rig.live_through_seconds(TIMEOUT);
    reach_gate(&mut rig);
    let id = open_id(&rig);
    let ticket = answer(&mut rig, &id, "Now");
    assert_eq!((rig.error(ticket).code(), open_id(&rig)), (Some(Code::SessionNotReady), id));
}

#[test]
fn the_question_keeps_waiting_while_a_subagent_works() {
    let mut rig = asking(attended());
    rig.hear([lifecycle("Child", "started")]);
    rig.live_through_seconds(TIMEOUT + 1);
    assert_eq!(result(&rig, "ask"), None);
    rig.hear([lifecycle("Child", "completed")]);
    assert!(result(&rig, "ask").is_some());
}

#[test]
fn parked_for_another_cause_it_still_waits_for_its_answer() {
    let mut rig = asking(attended());
    rig.input(Input::Park(restart()));
    assert!(!reach_gate(&mut rig));
    rig.hear([end(true)]);

    assert!(result(&rig, "ask").is_some() && rig.snapshot.question.is_some());
    assert_eq!(park_cause(&rig), Some(ParkCause::Question));
}
