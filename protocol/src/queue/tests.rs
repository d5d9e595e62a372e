use super::{FairShare, Precedence};
use crate::api::{HoldCause, Owner, Park, SessionId, Snapshot, Status};

fn owners(keys: &str) -> Vec<Owner> {
    keys.split_whitespace().map(|key| key.parse().ok().into()).collect()
}

#[track_caller]
fn check(slots: usize, holders: &str, waiting: &str, expected: &[usize]) {
    let waiting = owners(waiting);
    let waiting: Vec<_> = waiting.iter().collect();
    assert_eq!(FairShare::default().forecast(&waiting, owners(holders), slots), expected);
}

#[test]
fn one_owners_tasks_are_served_oldest_first() {
    check(2, "a", "a a a", &[0, 1, 2]);
}

#[test]
fn owners_take_turns_however_much_one_has_queued() {
    check(1, "", "a a a b b c", &[0, 3, 5, 1, 4, 2]);
}

#[test]
fn whoever_has_the_fewest_slots_goes_first() {
    check(4, "a a b", "a b c", &[2, 0, 1]);
}

#[test]
fn a_bots_conversations_share_one_turn_and_take_turns_within_it() {
    check(1, "", "bot/1 bot/1 bot/2 other other", &[0, 3, 2, 4, 1]);
}

#[test]
fn a_session_that_a_restart_parked_goes_before_any_other_that_has_begun() {
    let new =
        Snapshot { status: Status::Queued, ..Snapshot::starting(SessionId::from_random(0), "/work".to_owned(), 0) };
    let repair = Snapshot { omp_session_id: Some("abc".to_owned().into()), ..new.clone() };
    let paused = Snapshot { parked: Some(HoldCause::Pause.park(None, None, None)), ..repair.clone() };
    let restarted = Snapshot { parked: Some(Park::for_restart()), ..repair.clone() };
    let [new, repair, paused, restarted] = [new, repair, paused, restarted].map(|session| Precedence::of(&session));
    assert!(restarted < paused && paused == repair && repair < new);
}
