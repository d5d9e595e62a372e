use super::*;

fn task(number: u64) -> Runner {
    Runner {
        id: SessionId::from_random(number << 16),
        namespace: String::new(),
        provider: Some("acme".to_owned()),
        selector: Some("acme/big".to_owned()),
        fallback_provider: None,
    }
}

fn on(provider: &str, number: u64) -> Runner {
    Runner { provider: Some(provider.to_owned()), ..task(number) }
}

fn unnamed(number: u64) -> Runner {
    Runner { provider: None, selector: None, ..task(number) }
}

fn fault(status: u16, message: &str) -> Fault {
    Fault::of_model_call(Some(status), &Untrusted::new(message), 0).unwrap()
}

fn held_by(first: &Runner, fault: Fault) -> Holds {
    let mut holds = Holds::default();
    assert!(matches!(holds.failed(first, fault, 0), Consequence::Opened(_)));
    holds
}

fn until(holds: &Holds) -> Millis {
    holds.list()[0].until.unwrap()
}

#[test]
fn only_what_would_stop_any_task_is_a_fault() {
    let cases = [
        (Some(429), "slow down", Some(HoldCause::Limit)),
        (Some(400), "Your credit balance is too low", Some(HoldCause::Limit)),
        (Some(401), "no", Some(HoldCause::Key)),
        (Some(400), "API key not valid", Some(HoldCause::Key)),
        (Some(529), "busy", Some(HoldCause::Outage)),
        (None, "Unable to connect. Is the computer able to access the url?", Some(HoldCause::Outage)),
        (Some(400), "prompt is too long", None),
        (Some(404), "no such model", None),
        (Some(413), "the request is over the quota of bytes", None),
        (None, "the answer was blocked by a filter", None),
    ];
    for (status, message, cause) in cases {
        let fault = Fault::of_model_call(status, &Untrusted::new(message), 0);
        assert_eq!(fault.map(|fault| fault.cause), cause, "{message}");
    }
}

#[test]
fn a_fault_holds_one_owners_tasks_at_one_provider() {
    let holds = held_by(&task(1), fault(401, "no"));
    assert!(holds.on_start_of(&task(2), 0).is_some());
    assert!(holds.on_run_of(&task(2)).is_some());
    let another_owner = Runner { namespace: "bot/".to_owned(), ..task(3) };
    let with_fallback = Runner { fallback_provider: Some("other".to_owned()), ..task(4) };
    for free in [on("other", 2), another_owner, with_fallback, unnamed(5)] {
        assert_eq!((holds.on_start_of(&free, 0), holds.on_run_of(&free)), (None, None), "{free:?}");
    }
    let with_same_fallback = Runner { fallback_provider: Some("acme".to_owned()), ..task(4) };
    assert!(holds.on_start_of(&with_same_fallback, 0).is_some());
}

#[test]
fn a_missing_omp_holds_everyone_and_any_answer_lifts_that() {
    let mut holds = held_by(&task(1), Fault::of_omp(&Untrusted::new("gone")));
    let stranger = Runner { namespace: "bot/".to_owned(), ..on("other", 2) };
    assert!(holds.on_start_of(&stranger, 0).is_some());
    holds.started(&stranger);
    holds.answered(&stranger);
    assert_eq!(holds.list(), []);
}

#[test]
fn tasks_with_no_model_are_held_once_one_of_them_has_met_the_fault() {
    let mut holds = held_by(&Runner { selector: None, ..task(1) }, fault(500, "down"));
    assert!(holds.on_start_of(&unnamed(2), 0).is_some());

    // The default model has changed meanwhile.
    holds.started(&unnamed(2));
    holds.answered(&Runner { selector: None, ..on("other", 2) });
    assert_eq!(holds.list().len(), 1);
    assert_eq!(holds.on_start_of(&unnamed(3), 0), None);
}

#[test]
fn one_task_tries_at_the_time_that_was_asked_for_and_its_answer_frees_the_rest() {
    let mut holds = held_by(&task(1), fault(429, "limit retry-after-ms=3600000"));
    assert_eq!(holds.failed(&task(2), fault(429, "limit retry-after-ms=3700000"), 0), Consequence::Waits);
    assert!(holds.on_start_of(&task(1), 3_699_999).is_some());
    assert_eq!(holds.on_start_of(&task(1), 3_700_000), None);

    holds.started(&task(1));
    assert_eq!(holds.on_run_of(&task(1)), None);
    assert_eq!(holds.on_start_of(&task(2), 3_700_000).unwrap().until, None);
    holds.answered(&task(3));
    assert_eq!(holds.list().len(), 1, "that call began before the fault");
    holds.answered(&task(1));
    assert_eq!(holds.on_start_of(&task(2), 3_700_000), None);
}

#[test]
fn the_wait_doubles_up_to_a_quarter_of_an_hour_and_nobody_is_given_up_in_an_outage() {
    let mut holds = held_by(&task(1), fault(500, "down retry-after-ms=1"));
    let mut now = 0;
    let mut waits = Vec::new();
    for _ in 0..100 {
        waits.push((until(&holds) - now) / 1000);
        now = until(&holds);
        holds.started(&task(1));
        assert_eq!(holds.failed(&task(1), fault(500, "down"), now), Consequence::Waits);
    }
    assert_eq!(waits[..10], [5, 10, 20, 40, 80, 160, 320, 640, 900, 900]);
    assert_eq!(waits[99], 900);
}

fn after_another_was_answered(first: Fault) -> Holds {
    let mut holds = held_by(&task(1), first);
    assert!(holds.faults_of(&task(2)) < holds.faults_of(&task(1)));
    holds.started(&task(2));
    holds.answered(&task(2));
    holds
}

#[test]
fn a_task_that_fails_while_others_are_answered_waits_alone_and_is_given_up() {
    let mut holds = after_another_was_answered(fault(500, "bad"));
    for now in [10_000, 20_000] {
        assert_eq!(holds.failed(&task(1), fault(500, "bad"), now), Consequence::Waits);
        assert!(holds.on_start_of(&task(1), now).is_some());
        assert_eq!(holds.on_start_of(&task(1), now + 10_000), None);
        assert_eq!((holds.on_start_of(&task(3), now), holds.list()), (None, vec![]));
    }
    assert_eq!(holds.failed(&task(1), fault(500, "bad"), 30_000), Consequence::GivenUp);
}

#[test]
fn a_limit_never_fails_a_task_and_an_answer_clears_a_suspect() {
    let mut holds = after_another_was_answered(fault(429, "limit"));
    for _ in 0..10 {
        assert_eq!(holds.failed(&task(1), fault(429, "limit"), 0), Consequence::Waits);
    }
    holds.answered(&task(1));
    assert!(matches!(holds.failed(&task(1), fault(429, "limit"), 0), Consequence::Opened(_)));
}

#[test]
fn another_tries_when_the_one_that_did_is_gone_and_a_hold_goes_with_its_last_task() {
    let mut holds = held_by(&task(1), fault(500, "down"));
    holds.started(&task(1));
    holds.tidy(&[], &[task(2)], 5000);
    assert_eq!((holds.on_start_of(&task(2), 5000), holds.list().len()), (None, 1));
    holds.tidy(&[], &[], 4999);
    assert_eq!(holds.list().len(), 1);
    holds.tidy(&[], &[], 5000);
    assert!(holds.is_empty());
}

#[test]
fn a_pause_of_one_provider_also_holds_tasks_that_may_turn_out_to_use_it() {
    let mut holds = held_by(&on("other", 1), fault(429, "limit"));
    holds.pause(Some("acme".to_owned()), 0);
    assert!(holds.on_start_of(&task(2), Millis::MAX).is_some());
    assert!(holds.on_start_of(&unnamed(3), Millis::MAX).is_some());
    assert_eq!(holds.on_run_of(&on("third", 4)), None);

    holds.unpause(Some("other"));
    assert_eq!(holds.list().iter().map(|hold| hold.cause).collect::<Vec<_>>(), [HoldCause::Pause]);
    holds.unpause(None);
    assert_eq!(holds.list(), []);
}

#[test]
fn a_task_that_could_not_move_to_its_fallback_waits_like_any_other() {
    let stuck = Runner { fallback_provider: Some("other".to_owned()), ..task(1) };
    let mut holds = held_by(&stuck, fault(429, "limit"));
    assert!(holds.on_start_of(&stuck, 4999).is_some());
    assert_eq!(holds.on_start_of(&stuck, 5000), None);

    holds.started(&stuck);
    holds.failed(&stuck, fault(429, "limit"), 5000);
    assert_eq!(holds.on_start_of(&stuck, 5000).unwrap().until, Some(15_000));
}

#[test]
fn a_listed_hold_may_stop_only_its_owners_tasks_at_its_provider_or_at_an_unknown_one() {
    let hold = held_by(&task(1), fault(429, "limit")).list().remove(0);
    assert!(hold.may_stop("", Some("acme")) && hold.may_stop("", None));
    assert!(!hold.may_stop("", Some("other")) && !hold.may_stop("bot/", Some("acme")));
    assert!(pause(None, 0).may_stop("bot/", Some("other")));
    assert!(!pause(Some("acme"), 0).may_stop("bot/", Some("other")));
}
