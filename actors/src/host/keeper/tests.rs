use std::time::{Duration, Instant};

use super::record::{self, Report};
use super::table::Action::{self, KillChildren, TerminateDescendants, Wait};
use super::table::Event::{self, ChildExited, Hurry, Signalled, Stop, Timeout};
use super::table::{CLOSE_GRACE, Stage, TERM_GRACE, step};

const EVENTS: [Event; 5] = [Stop, Hurry, ChildExited, Signalled, Timeout];

fn actions(events: &[Event]) -> Vec<Action> {
    let mut stage = Stage::Running;
    let mut actions = Vec::new();
    for event in events {
        let (next, action) = step(stage, *event, Instant::now(), CLOSE_GRACE);
        stage = next;
        actions.push(action);
    }
    actions
}

#[test]
fn a_closed_lifeline_escalates_from_waiting_to_sigterm_to_rounds_of_sigkill() {
    assert_eq!(actions(&[Stop, Timeout, Timeout, Timeout]), [Wait, TerminateDescendants, KillChildren, KillChildren]);
}

#[test]
fn a_running_program_is_left_alone_until_it_exits_or_a_signal_comes() {
    assert_eq!(actions(&[Timeout, ChildExited]), [Wait, TerminateDescendants]);
    assert_eq!(actions(&[Stop, Signalled]), [Wait, TerminateDescendants]);
}

#[test]
fn a_hurry_kills_from_any_stage_and_nothing_after_it_stops_the_killing() {
    for before in EVENTS {
        for after in EVENTS {
            assert_eq!(actions(&[before, Hurry, after])[1..], [KillChildren, KillChildren], "{before:?}, {after:?}");
        }
    }
}

#[test]
fn no_repeated_event_puts_a_deadline_off() {
    let start = Instant::now();
    let later = start + Duration::from_millis(900);
    let grace = Duration::from_secs(60);
    let (closing, _) = step(Stage::Running, Stop, start, grace);
    assert_eq!(step(closing, Stop, later, grace), (Stage::Closing { until: start + grace }, Wait));
    let (terminating, _) = step(closing, Timeout, start, grace);
    for event in [Stop, ChildExited, Signalled] {
        assert_eq!(step(terminating, event, later, grace), (Stage::Terminating { until: start + TERM_GRACE }, Wait));
    }
}

#[test]
fn either_half_proves_the_sweep_and_a_missing_half_is_noted() {
    let whole = Report::parse("\n137 SIGKILL\n137 \n");
    assert!(whole.swept && !whole.broken);
    assert_eq!((whole.code, whole.signals), (Some(137), &["SIGTERM", "SIGKILL"][..]));
    let half = Report::parse("\n0 \n");
    assert!(half.swept && half.broken && half.signals.is_empty());
    assert!(!Report::parse("\n").swept);
}

#[tokio::test]
async fn a_record_that_never_gets_its_keeper_counts_as_swept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("record");
    let unused = record::create(&path).unwrap();
    let opened_meanwhile = std::fs::File::open(&path).unwrap();
    drop(unused);
    assert!(record::await_report_in(opened_meanwhile).await.swept);
    assert!(record::await_report(&path).await.swept);
}
