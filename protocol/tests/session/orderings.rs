//! Random orders of commands, frames, replies and silence.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::rig::*;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_the_order_each_caller_is_answered_nothing_is_sent_twice_and_no_wait_hangs(moves in prop::collection::vec(0..15u8, 0..60)) {
        let (mut rig, mut paid_calls) = (Rig::idle(), 0);
        for (number, choice) in moves.into_iter().enumerate() {
            match choice {
                0..3 => _ = rig.send(&format!("message {number}"), [SendMode::Steer, SendMode::FollowUp, SendMode::Redirect][choice as usize]),
                3 => _ = rig.command(Command::Cancel),
                4 => _ = rig.command(Command::Configure(None, Some(Thinking::Low))),
                5 | 6 if !rig.unanswered.is_empty() => rig.answer(),
                7 if !rig.unanswered.is_empty() => rig.refuse("no"),
                8 => rig.hear([bare("agent_start")]),
                9 => rig.hear([user()]),
                10 => {
                    rig.hear([assistant("text", ["stop", "toolUse", "error"][number % 3])]);
                    paid_calls += 1;
                }
                11 => rig.hear([end(number % 3 > 0)]),
                12 => rig.hear(backgrounded_call()),
                _ => rig.pass_seconds([1, 2, 16][number % 3]),
            }
        }
        // From here on omp is done, and answers every question truthfully.
        rig.hear([end(true)]);
        for _ in 0..70 {
            rig.answer_all();
            rig.hear([end(true)]);
            rig.pass_seconds(2);
        }
        prop_assert!(rig.snapshot.status == Status::Idle || rig.ending().is_some(), "{:?}", rig.snapshot);
        prop_assert_eq!(rig.answers.len() as u64, rig.tickets + 1);
        prop_assert_eq!(rig.snapshot.usage.total_tokens, 1100 * paid_calls);
        let prompts = rig.prompts();
        prop_assert_eq!(prompts.iter().collect::<std::collections::BTreeSet<_>>().len(), prompts.len());
    }
}
