use super::schedule::{Schedule, Ticket};

fn add(schedule: &mut Schedule, folders: &[&str]) -> Ticket {
    schedule.add(folders.iter().map(ToString::to_string).collect())
}

#[test]
fn jobs_that_share_a_folder_start_one_by_one_in_order() {
    let mut schedule = Schedule::default();
    let tickets = [(); 3].map(|()| add(&mut schedule, &["worktree"]));
    for ticket in tickets {
        assert_eq!(schedule.start_ready(), [ticket]);
        assert_eq!(schedule.start_ready(), []);
        schedule.finish(ticket);
    }
    assert_eq!(schedule.start_ready(), []);
}

#[test]
fn a_job_for_another_folder_or_for_none_passes_those_that_wait() {
    let mut schedule = Schedule::default();
    let slow = add(&mut schedule, &["one", "repository"]);
    add(&mut schedule, &["one"]);
    let other = add(&mut schedule, &["two"]);
    let reader = add(&mut schedule, &[]);
    assert_eq!(schedule.start_ready(), [slow, other, reader]);
}

#[test]
fn a_job_that_waits_for_one_folder_keeps_its_place_at_the_other() {
    let mut schedule = Schedule::default();
    let first = add(&mut schedule, &["one"]);
    let both = add(&mut schedule, &["one", "two"]);
    let last = add(&mut schedule, &["two"]);
    assert_eq!(schedule.start_ready(), [first]);
    schedule.finish(first);
    assert_eq!(schedule.start_ready(), [both]);
    schedule.finish(both);
    assert_eq!(schedule.start_ready(), [last]);
}

#[test]
fn a_job_that_names_a_folder_twice_does_not_wait_for_itself() {
    let mut schedule = Schedule::default();
    let ticket = add(&mut schedule, &["one", "one"]);
    assert_eq!(schedule.start_ready(), [ticket]);
}
