use std::path::Path;
use std::time::Duration;

use super::order::Order;
use super::rooms::{Measurement, Rooms};
use crate::api::Owner;
use crate::host::room::Room;

fn owners(keys: &str) -> Vec<Owner> {
    keys.split_whitespace().map(|key| key.parse().ok().into()).collect()
}

#[track_caller]
fn check(slots: usize, holders: &str, waiting: &str, expected: &[usize]) {
    let waiting = owners(waiting);
    let waiting: Vec<_> = waiting.iter().collect();
    assert_eq!(Order::default().forecast(&waiting, owners(holders), slots), expected);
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

#[tokio::test(start_paused = true)]
async fn a_disk_is_asked_once_at_a_time_and_one_that_hangs_is_given_up_on() {
    let mut rooms = Rooms::default();
    let disk = Path::new("/disk");
    assert!(matches!(rooms.look_up(disk), Measurement::Needed));
    assert!(matches!(rooms.look_up(disk), Measurement::UnderWay));
    tokio::time::advance(Duration::from_secs(2)).await;
    assert!(matches!(rooms.look_up(disk), Measurement::Overdue));

    rooms.record(disk.to_owned(), Room::default());
    assert!(matches!(rooms.look_up(disk), Measurement::Fresh(_)));
    tokio::time::advance(Duration::from_secs(2)).await;
    assert!(matches!(rooms.look_up(disk), Measurement::Needed));
}
