//! Random orders of commands, frames, replies, scripts' steps and silence. `PROPTEST_CASES` says how many to run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lemon_omp_protocol::api::script::{Manifest, Order, Point, Step};
use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::rig::*;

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

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_the_order_each_caller_is_answered_nothing_is_sent_twice_and_no_wait_hangs(
        moves in prop::collection::vec((0..22u8, 0..3usize), 0..60),
        hooks in prop::sample::subsequence(vec![Point::OnSessionStart, Point::Run], 0..=2),
    ) {
        let (manifest, approval_timeout) = (Manifest { hooks, ..Manifest::default() }.into(), Some(Duration::from_secs(20)));
        let mut rig = Rig::spawned(Opening { manifest, approval_timeout, has_client: true, ..Opening::default() }).boot();
        let (mut paid_calls, mut yeses, mut run_by_scripts) = (0, 0, 0);
        for (number, (choice, variant)) in moves.into_iter().enumerate() {
            match choice {
                0..3 => _ = rig.send(&format!("message {number}"), [SendMode::Steer, SendMode::FollowUp, SendMode::Redirect][variant]),
                3 => _ = rig.command(Command::Cancel),
                4 => _ = rig.command(Command::Configure(None, Some(Thinking::Low))),
                5 | 6 if !rig.unanswered.is_empty() => rig.answer(),
                7 if !rig.unanswered.is_empty() => rig.refuse("no"),
                8 => rig.hear([bare("agent_start")]),
                9 => rig.hear([user()]),
                10 => {
                    rig.hear([assistant("text", ["stop", "toolUse", "error"][variant])]);
                    paid_calls += 1;
                }
                11 => rig.hear([end(variant > 0)]),
                12 => rig.hear(backgrounded_call()),
                13 => rig.hear([json!({"type": "extension_ui_request", "id": format!("d{number}"), "method": "select", "title": "Allow tool: bash", "options": ["Approve", "Deny"]})]),
                14 if let Some((id, _)) = approvals(&rig).pop_last() => {
                    let ticket = rig.command(Command::Decide(id, [Decision::ApproveOnce, Decision::Deny][variant % 2], Untrusted::new("someone")));
                    yeses += usize::from(variant != 1 && rig.answers[&ticket].is_ok());
                }
                15..18 if let Some(job) = next_job(&mut rig) => {
                    run_by_scripts += 1;
                    let steps = [Step::Proceed(Data::of(&[format!("run {run_by_scripts}")])), Step::Done(Ok(Data::default())), Step::Done(Err(Untrusted::new("no")))];
                    rig.input(Input::Script(job, steps[variant].clone()));
                }
                18 => _ = rig.command(Command::AskClient("ask".parse().unwrap(), Data::default())),
                19 => _ = rig.send("/settings", SendMode::Steer),
                _ => rig.pass_seconds([1, 2, 16][variant]),
            }
        }
        // From here on omp, the scripts and the client are done, and answer every question truthfully.
        for request in 1..=rig.tickets {
            rig.command(Command::ClientAnswer(Ticket(request), Ok(Data::default())));
        }
        for _ in 0..70 {
            rig.answer_all();
            rig.hear([end(true)]);
            next_job(&mut rig).into_iter().for_each(|job| rig.input(Input::Script(job, Step::Done(Ok(Data::default())))));
            rig.pass_seconds(2);
        }
        prop_assert!(rig.snapshot.status == Status::Idle || rig.ending().is_some(), "{:?}", rig.snapshot);
        prop_assert_eq!(rig.answers.len() as u64, rig.tickets + 1);
        prop_assert_eq!(rig.snapshot.usage.total_tokens, 1100 * paid_calls);
        prop_assert!(approvals(&rig).values().all(|is_ruled| *is_ruled));
        prop_assert_eq!(rig.written.iter().filter(|line| line["value"] == "Approve").count(), yeses);
        let (ids, prompts): (Vec<_>, _) = (rig.written.iter().map(|line| line["id"].as_str()).collect(), rig.prompts());
        prop_assert_eq!((ids.iter().collect::<BTreeSet<_>>().len(), prompts.iter().collect::<BTreeSet<_>>().len()), (ids.len(), prompts.len()));
    }
}
