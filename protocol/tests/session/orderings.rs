//! Random orders of commands, frames, replies, scripts' steps, budgets and silence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lemon_omp_protocol::api::script::{JobStep, Manifest, Order, Point};
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::omp::bridge::{CompletionRequest, Directive};
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use proptest::prelude::*;
use serde_json::json;

use crate::rig::*;
use crate::seed;

/// The job that the session waits for, if any.
fn next_job(rig: &mut Rig) -> Option<String> {
    let at = rig
        .other_effects
        .iter()
        .position(|effect| matches!(effect, Effect::Script(_, order) if *order != Order::Cancel))?;
    if let Effect::Script(job, _) = rig.other_effects.remove(at) { Some(job) } else { None }
}

/// Whether each has had its ruling.
fn approvals(rig: &Rig) -> BTreeMap<ApprovalId, bool> {
    let approvals = rig
        .other_effects
        .iter()
        .filter_map(|effect| if let Effect::Approval(approval) = effect { Some(approval) } else { None });
    approvals.map(|approval| (approval.request.approval_id.clone(), approval.ruling.is_some())).collect()
}

/// What the test has done, for the checks at the end.
#[derive(Default)]
struct Played {
    paid_calls: u64,
    yeses: usize,
    run_by_scripts: usize,
    messages: Vec<(Ticket, String)>,
}

impl Played {
    fn play(&mut self, rig: &mut Rig, number: usize, choice: u8, variant: usize) {
        match choice {
            0..3 => {
                let text = format!("message {number}");
                let mode = [SendMode::Steer, SendMode::FollowUp, SendMode::Redirect][variant];
                self.messages.push((rig.send(&text, mode), text));
            }
            3 => _ = rig.command(Command::Cancel),
            4 => _ = rig.command(Command::Configure(None, Some(Thinking::Low))),
            5 | 6 if !rig.unanswered.is_empty() => rig.answer(),
            7 if !rig.unanswered.is_empty() => rig.refuse("no"),
            8 => rig.hear([bare("agent_start")]),
            9 => rig.hear([user()]),
            10 => {
                rig.hear([assistant("text", ["stop", "toolUse", "error"][variant])]);
                self.paid_calls += 1;
            }
            11 => rig.hear([end(variant > 0)]),
            12 => rig.hear(backgrounded_call()),
            13 => {
                let dialog = json!({"type": "extension_ui_request", "id": format!("d{number}"), "method": "select", "title": "Allow tool: bash", "options": ["Approve", "Deny"]});
                rig.hear([dialog]);
            }
            14 if let Some((id, _)) = approvals(rig).pop_last() => {
                let decision = [Decision::ApproveOnce, Decision::Deny][variant % 2];
                let ticket = rig.command(Command::Decide(id, decision, Untrusted::new("someone")));
                self.yeses += usize::from(variant != 1 && rig.answers[&ticket].is_ok());
            }
            15..18 if let Some(job) = next_job(rig) => {
                self.run_by_scripts += 1;
                let run = JobStep::Proceed(Data::of(&[format!("run {}", self.run_by_scripts)]));
                let steps = [run, JobStep::Done(Ok(Data::default())), JobStep::Done(Err(Untrusted::new("no")))];
                rig.input(Input::Script(job, steps[variant].clone()));
            }
            18 => _ = rig.command(Command::AskClient("ask".parse().unwrap(), Data::default())),
            19 => _ = rig.send("/settings", SendMode::Steer),
            20 => self.ask_the_gate(rig, number, variant),
            21 => {
                let question = CompletionRequest { messages: Vec::new(), system: None, model: None };
                let directive =
                    if variant == 0 { Directive::SetMode(ApprovalMode::Write) } else { Directive::Complete(question) };
                rig.command(Command::Direct(directive.into()));
            }
            22 if !rig.directives.is_empty() => self.answer_directive(rig),
            23 => rig.hear([bare(["auto_compaction_start", "auto_compaction_end", "auto_retry_start"][variant])]),
            _ => rig.pass_seconds([1, 2, 16][variant]),
        }
    }

    fn ask_the_gate(&mut self, rig: &mut Rig, number: usize, variant: usize) {
        let id = format!("gate {number}");
        let message = json!({"gate": {"subagent": (variant == 0).then_some("Kid")}});
        rig.hear([
            json!({"type": "extension_ui_request", "id": id, "title": "lemon-omp", "placeholder": message.to_string()}),
        ]);
        let is_admitted = rig.written.iter().any(|line| line["id"] == id && line["value"] == "true");
        let is_spent = rig.snapshot.budget.max_tokens.is_some_and(|most| 1100 * self.paid_calls >= most.get());
        assert!(!(is_admitted && is_spent), "a call was let through past the limit");
    }

    fn answer_directive(&mut self, rig: &mut Rig) {
        self.paid_calls += u64::from(rig.directives[0][1].get("complete").is_some());
        rig.answer_directive();
    }
}

fn budget() -> impl Strategy<Value = Budget> {
    let limit =
        |range: std::ops::Range<u64>| prop::option::weighted(0.3, range.prop_map(|most| most.try_into().unwrap()));
    (limit(1..5000), limit(1..4), limit(1..60_000)).prop_map(|(max_tokens, max_turns, max_time_ms)| Budget {
        max_tokens,
        max_turns,
        max_time_ms,
        ..Budget::default()
    })
}

proptest! {
    #![proptest_config(seed::config())]

    /// The moves stop at any point, and from there omp either answers truthfully or never says another word.
    #[test]
    fn whatever_the_order_each_caller_is_answered_nothing_is_sent_twice_or_lost_and_no_wait_hangs(
        moves in prop::collection::vec((0..26u8, 0..3usize), 0..60),
        hooks in prop::sample::subsequence(vec![Point::OnSessionStart, Point::Run], 0..=2),
        budget in budget(),
        freezes: bool,
    ) {
        let has_scripts = !hooks.is_empty();
        let manifest = Manifest { hooks, ..Manifest::default() }.into();
        let approval_timeout = Some(Duration::from_secs(20));
        let options = SessionOptions { manifest, approval_timeout, has_client: true, ..SessionOptions::default() };
        let mut rig = Rig::with_budget(options, budget).boot();
        let mut played = Played::default();
        for (number, (choice, variant)) in moves.into_iter().enumerate() {
            played.play(&mut rig, number, choice, variant);
        }
        for request in 1..=rig.tickets {
            rig.command(Command::ClientAnswer(Ticket(request), Ok(Data::default())));
        }
        for _ in 0..120 {
            while !freezes && !rig.directives.is_empty() {
                played.answer_directive(&mut rig);
            }
            if !freezes {
                while !rig.unanswered.is_empty() {
                    rig.answer();
                }
                rig.hear([end(true)]);
            }
            next_job(&mut rig).into_iter().for_each(|job| rig.input(Input::Script(job, JobStep::Done(Ok(Data::default())))));
            rig.pass_seconds(if freezes { 5 } else { 2 });
        }
        prop_assert!(rig.snapshot.status == Status::Idle || rig.ending().is_some(), "{:?}", rig.snapshot);
        if rig.ending().is_some() {
            rig.input(Input::OutputEnded);
        }
        prop_assert_eq!(rig.answers.len() as u64, rig.tickets + 1);
        prop_assert_eq!(rig.snapshot.usage.total_tokens, 1100 * played.paid_calls);
        prop_assert!(approvals(&rig).values().all(|is_ruled| *is_ruled));
        prop_assert_eq!(rig.written.iter().filter(|line| line["value"] == "Approve").count(), played.yeses);
        for (_, message) in played.messages.iter().filter(|(ticket, _)| rig.answers[ticket].is_ok()) {
            // A script gets a message first, and it may then still fail to reach the model.
            let fates = rig.fates(message);
            prop_assert!(matches!(fates, (1, 0) | (0, 1)) || has_scripts && fates == (1, 1), "{message}: {fates:?}");
        }
        let ids: Vec<_> = rig.written.iter().map(|line| line["id"].as_str()).collect();
        let prompts = rig.prompts();
        prop_assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
        prop_assert_eq!(prompts.iter().collect::<BTreeSet<_>>().len(), prompts.len());
    }
}
