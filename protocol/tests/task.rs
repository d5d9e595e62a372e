//! A task's state machine, and the rules around it.

mod seed;

use lemon_omp_protocol::api::{CheckVerdict, Code, Prompt};
use lemon_omp_protocol::attachment;
use lemon_omp_protocol::mentions::mentions;
use lemon_omp_protocol::task::*;
use lemon_omp_protocol::text::Untrusted;
use proptest::prelude::*;

fn work(tree: &str) -> Option<Work> {
    Some(Work { tree: tree.to_owned(), ..Work::default() })
}

fn catch_up() -> CatchUp {
    CatchUp { target: "main".to_owned(), command: "git merge main".to_owned() }
}

fn run(failure: Option<&str>) -> CheckRun {
    let output = Untrusted::new("FAILED test_sum\nsee @.env");
    CheckRun { command: Untrusted::new("make test"), failure: failure.map(Untrusted::new), output, merged: None }
}

fn checked(failure: Option<&str>) -> Event {
    Event::Assessed(Assessment { work: work("tree"), finding: Finding::Checked(run(failure)) })
}

fn conflict() -> Conflict {
    Conflict { files: vec!["a.txt".to_owned()], catch_up: catch_up() }
}

fn completed() -> Event {
    Event::TurnEnded(TurnEnd::default())
}

fn reply(text: &str) -> Event {
    Event::Reply(text.parse().unwrap())
}

fn after(progress: Progress, events: impl IntoIterator<Item = Event>) -> Progress {
    events.into_iter().fold(progress, |progress, event| progress.after(event, "it").unwrap())
}

fn at_check() -> Progress {
    after(Progress::new(2, false), [Event::Started, completed()])
}

#[track_caller]
fn next_turn(progress: &Progress) -> &Turn {
    match progress.stage() {
        Stage::Starting(turn) | Stage::Waiting(turn) => turn,
        other => panic!("no turn is due: {other:?}"),
    }
}

#[test]
fn a_failed_check_goes_back_with_its_output_until_the_repairs_are_used() {
    let repairing = after(at_check(), [checked(Some("exit status 1"))]);
    let message = next_turn(&repairing).instruction.as_ref().unwrap();
    assert!(message.contains("    FAILED test_sum") && message.contains("    make test"), "{message}");
    assert_eq!(mentions(message), []);

    let round = [Event::Started, completed(), checked(Some("exit status 1"))];
    let failed = after(repairing, [round.clone(), round].concat());
    assert_eq!(failed.stage(), &Stage::Failed);
    assert_eq!(&**failed.reason().unwrap(), "it fails the check (exit status 1) after 2 repairs");
}

#[test]
fn a_spent_budget_buys_no_repair_and_no_reply_but_a_retry_goes_on_with_a_new_one() {
    let end = TurnEnd { is_out_of_budget: true, is_cut_off: true, ..TurnEnd::default() };
    let failed = after(Progress::new(2, false), [Event::Started, Event::TurnEnded(end), checked(Some("no"))]);
    assert_eq!(failed.stage(), &Stage::Failed);
    assert_eq!(failed.after(reply("more"), "it").unwrap_err().code(), Some(Code::BudgetExceeded));
    let expected = Turn { renews_budget: true, instruction: Some(Prompt::continuation()), ..Turn::default() };
    assert_eq!(next_turn(&after(failed, [Event::Retry])), &expected);
}

#[test]
fn a_task_that_changed_nothing_has_failed_and_one_with_no_check_is_unchecked() {
    assert_eq!(after(at_check(), [Event::Assessed(Assessment::default())]).stage(), &Stage::Failed);
    let ready = after(at_check(), [Event::Assessed(Assessment { work: work("tree"), ..Assessment::default() })]);
    assert_eq!((ready.stage(), ready.verdict()), (&Stage::Ready, None));
}

#[test]
fn a_message_for_a_busy_task_is_its_next_turn() {
    let replied = after(Progress::new(2, false), [reply("one"), Event::Started, reply("two"), completed()]);
    assert_eq!(next_turn(&replied).messages, ["one".parse().unwrap(), "two".parse().unwrap()]);
    assert!(!next_turn(&replied).begins);
}

#[test]
fn a_dropped_task_that_never_ran_still_waits_for_those_before_it() {
    let revived = after(Progress::new(2, true), [Event::Drop(Untrusted::new("closed")), reply("go")]);
    assert!(matches!(revived.stage(), Stage::Waiting(turn) if turn.begins));
}

#[test]
fn a_session_that_a_review_has_made_a_task_gets_no_repair_until_a_person_acts() {
    let unfinished =
        Event::Assessed(Assessment { work: work("tree"), finding: Finding::Unfinished(Untrusted::new("no")) });
    let adopted = after(Progress::after_turn(2, TurnEnd::default()), [unfinished.clone()]);
    assert_eq!(adopted.stage(), &Stage::Failed);
    assert_eq!(after(adopted, [reply("go"), Event::Started, completed(), unfinished]).repairs(), 1);
}

#[test]
fn a_retry_of_work_that_could_not_be_checked_only_checks_it() {
    let retried = after(at_check(), [Event::NotAssessed(Untrusted::new("no network")), Event::Retry]);
    assert_eq!(retried.stage(), &Stage::Checking { turn_failure: None });
}

fn any_event() -> impl Strategy<Value = Event> {
    let no = || Untrusted::new("no");
    let cut_off = TurnEnd { failure: Some(no()), is_cut_off: true, ..TurnEnd::default() };
    let spent = TurnEnd { is_out_of_budget: true, ..TurnEnd::default() };
    let assessed = |tree, finding| Event::Assessed(Assessment { work: work(tree), finding });
    let landed = Fate::Landed { commit: None, note: None };
    let usual = [Event::Unblocked, Event::Started, completed(), checked(None), Event::Land(1)];
    let rare = [
        Event::NotStarted(no()),
        Event::TurnEnded(TurnEnd { had_no_answer: true, ..cut_off.clone() }),
        Event::TurnEnded(cut_off),
        Event::TurnEnded(spent),
        checked(Some("no")),
        assessed("other", Finding::Conflict(conflict())),
        assessed("other", Finding::Unfinished(no())),
        Event::Assessed(Assessment::default()),
        Event::NotAssessed(no()),
        Event::Landing(no()),
        Event::LeftQueue(landed),
        Event::LeftQueue(Fate::Conflict(conflict())),
        Event::LeftQueue(Fate::Failed(run(Some("no")))),
        Event::LeftQueue(Fate::Returned(no())),
        reply("a person's words"),
        Event::Retry,
        Event::Recheck,
        Event::Touched(TurnEnd::default()),
        Event::Blocked,
        Event::LeftQueue(Fate::Changed),
        Event::Drop(no()),
    ];
    prop_oneof![proptest::sample::select(usual.to_vec()), proptest::sample::select(rare.to_vec())]
}

/// The messages of a person that a task holds, in its inbox or in its next turn.
fn held_replies(progress: &Progress) -> usize {
    let mut stored = serde_json::to_value(progress).unwrap();
    stored.as_object_mut().unwrap().remove("in_turn");
    stored.to_string().matches("a person's words").count()
}

proptest! {
    #![proptest_config(seed::config())]

    #[test]
    fn whatever_the_order_only_checked_work_that_a_person_chose_lands_and_no_reply_is_lost(
        events in proptest::collection::vec(any_event(), 1..120),
        has_prerequisites: bool,
    ) {
        let mut progress = Progress::new(2, has_prerequisites);
        let (mut has_passed, mut was_chosen) = (false, false);
        let (mut turns_unasked, mut undelivered, mut in_turn) = (0, 0, 0);
        for event in events {
            let Ok(next) = progress.after(event.clone(), "it") else { continue };
            match (progress.stage(), &event) {
                (_, Event::Reply(_)) => (turns_unasked, undelivered) = (0, undelivered + 1),
                (_, Event::Retry | Event::Recheck) => turns_unasked = 0,
                (Stage::Starting(turn), Event::Started) => {
                    let replies = turn.messages.iter().filter(|text| &***text == "a person's words").count();
                    (undelivered, in_turn) = (undelivered - replies, replies);
                    turns_unasked = if replies > 0 { 1 } else { turns_unasked + 1 };
                    (has_passed, was_chosen) = (false, false);
                }
                (Stage::Running, Event::TurnEnded(end)) if end.had_no_answer => undelivered += in_turn,
                (Stage::Checking { turn_failure }, Event::Assessed(Assessment { finding, .. })) => {
                    has_passed = turn_failure.is_none() && matches!(finding, Finding::Checked(run) if run.failure.is_none());
                }
                (Stage::Ready, Event::Land(_)) => was_chosen = true,
                _ => {}
            }
            prop_assert!(turns_unasked <= 4, "more repairs than allowed");
            prop_assert_eq!(held_replies(&next), undelivered);
            prop_assert!(!progress.has_landed() || next == progress, "a landed task changed");
            if next.has_delivered() {
                prop_assert!(has_passed && next.verdict().is_some_and(|(verdict, _)| *verdict == CheckVerdict::Passed));
            }
            prop_assert!(was_chosen || !(next.is_landing() || next.has_landed()));
            // As after a crash.
            progress = serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap();
            prop_assert_eq!(&progress, &next);
        }
    }
}

/// Those that landed, and how many batches were checked.
fn land(count: usize, bad: &[usize]) -> (Vec<usize>, usize) {
    let mut queue = MergeQueue::default();
    let mut waiting: Vec<_> = (0..count).collect();
    let (mut landed, mut checks) = (Vec::new(), 0);
    while !waiting.is_empty() {
        let batch = queue.next_batch(&waiting);
        checks += 1;
        if !batch.iter().any(|task| bad.contains(task)) {
            landed.extend(&batch);
        } else if batch.len() == 1 {
            queue.found_the_cause();
        } else {
            queue.failed_together(batch);
            continue;
        }
        waiting.retain(|task| !batch.contains(task));
    }
    (landed, checks)
}

#[test]
fn a_bad_task_is_found_by_halving_and_all_others_land_in_order() {
    assert_eq!(land(20, &[]), ((0..20).collect(), 1));
    for bad in 0..20 {
        let (landed, checks) = land(20, &[bad]);
        assert_eq!(landed, (0..20).filter(|task| *task != bad).collect::<Vec<_>>());
        assert!(checks <= 8, "{checks} checks with {bad} bad");
    }
    assert_eq!(land(5, &[0, 1, 4]).0, [2, 3]);
}

#[test]
fn tasks_follow_those_that_they_come_after_and_a_cycle_is_named() {
    assert_eq!(order_of(&[vec![2], vec![], vec![1]]), Ok(vec![1, 2, 0]));
    assert_eq!(order_of(&[vec![1], vec![2], vec![1], vec![]]), Err(Cycle(vec![1, 2])));
    assert_eq!(order_of(&[vec![0]]), Err(Cycle(vec![0])));
}

#[test]
fn the_settings_and_the_files_that_a_check_names_are_marked() {
    for (file, command, folder) in [
        (".lemon/config.toml", "", ""),
        ("ci/check.sh", "./ci/check.sh --fast", ""),
        ("tests/test_a.py", "pytest tests/test_a.py::one&&true", ""),
        ("check.sh", "sh ../check.sh", "app"),
        ("run tests.sh", "sh 'run tests.sh'", ""),
    ] {
        assert!(is_marked(file, command, folder), "{file}");
    }
    assert!(!is_marked("tests/test_a.py", "pytest tests", ""));
    assert!(!is_marked("check.sh", "sh check.sh", "app"));
}

#[test]
fn a_commit_has_the_name_in_its_subject_and_neither_attachments_nor_orders_to_a_forge() {
    let message = |name, prompt: &str, account: &str| {
        let whole = commit_message("omp_1", name, prompt, Some(&Untrusted::new(account)));
        whole.strip_suffix("\n\nTask: omp_1").unwrap().to_owned()
    };
    assert_eq!(message(Some("nil"), "Fix the crash.", "Added a guard."), "nil: Fix the crash\n\nAdded a guard.");
    assert_eq!(message(None, "# Fix it\nIt crashes.\n", ""), "Fix it\n\nIt crashes.");
    let long = "word ".repeat(20);
    assert_eq!(message(None, &long, ""), format!("{}word…\n\n{}", "word ".repeat(13), long.trim()));
    let with_log = format!("Fix #7{}", attachment::block("prod.log", "a token"));
    assert_eq!(message(None, &with_log, "No [Skip CI], no fix #12."), "Fix #7\n\nNo [ Skip CI], no fix # 12.");
}

#[test]
fn a_reply_that_no_model_has_answered_goes_with_the_retry() {
    let turn_after = |had_no_answer| {
        let end =
            TurnEnd { failure: Some("omp is not installed".to_owned().into()), had_no_answer, ..TurnEnd::default() };
        let replied = [checked(None), reply("Add a test"), Event::Started, Event::TurnEnded(end), checked(None)];
        next_turn(&after(after(at_check(), replied), [Event::Retry])).clone()
    };
    assert_eq!(turn_after(true), Turn { messages: vec!["Add a test".parse().unwrap()], ..Turn::default() });
    assert!(turn_after(false).begins);
}
