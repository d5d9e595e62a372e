//! The last snapshot, however the session came to end.

use lemon_omp_protocol::api::*;
use lemon_omp_protocol::session::*;
use lemon_omp_protocol::text::Untrusted;

use crate::rig::*;

fn concluded(was: Status, ending: Ending) -> Snapshot {
    let mut session = Snapshot { status: was, ..Snapshot::starting(SessionId::from_random(0), "/".to_owned(), 0) };
    conclude(&mut session, &ending, 7);
    session
}

fn exit(code: i32) -> Ending {
    Ending { code: Some(code), ..ExitReason::Exited.into() }
}

#[test]
fn an_exit_is_a_crash_unless_it_is_clean_and_between_turns() {
    let cases = [
        (Status::Idle, 0, None),
        (Status::Idle, 128, Some("omp exited with status 128")),
        (Status::Idle, 137, Some("omp was killed by signal 9")),
        (Status::Running, 0, Some("omp exited with status 0")),
        (Status::Starting, 1, Some("omp exited with status 1 while starting")),
    ];
    for (was, code, error) in cases {
        let session = concluded(was, exit(code));
        let reason = if error.is_some() { ExitReason::Crashed } else { ExitReason::Exited };
        assert_eq!((session.error.as_deref(), session.exit), (error, Some(Exit { code: Some(code), reason })));
    }
}

#[test]
fn the_status_the_outcome_and_the_interruption_follow_from_what_it_was_doing() {
    use {ExitReason as Why, Status::*, TurnOutcome::*};
    let cases = [
        (Idle, Why::Closed, Closed, None, false),
        (Idle, Why::Shutdown, Closed, None, false),
        (Idle, Why::Stopped, Failed, None, false),
        (Running, Why::Closed, Closed, Some(Aborted), true),
        (Running, Why::Shutdown, Failed, Some(Error), true),
        (Starting, Why::Stopped, Failed, Some(Error), true),
        (Starting, Why::StartupTimeout, Failed, Some(Error), false),
        (Queued, Why::Closed, Closed, Some(Aborted), false),
    ];
    for (was, reason, status, outcome, interrupted) in cases {
        let session = concluded(was, reason.into());
        let found = (session.status, session.last_turn, session.interrupted, session.limit, session.ended_at);
        assert_eq!(found, (status, outcome, interrupted, None, Some(7)), "{was} and {reason}");
    }
    assert_eq!(concluded(Running, Why::OutOfMemory.into()).limit, Some(LimitKind::Memory));
}

#[test]
fn the_error_is_what_the_supervisor_knows_or_else_has_what_omp_said() {
    let said = Ending { stderr: Some(Untrusted::new("no key")), ..exit(1) };
    let known = Ending { error: Some(Untrusted::new("it froze")), ..said.clone() };
    assert_eq!(concluded(Status::Idle, said).error.as_deref(), Some("omp exited with status 1: no key"));
    assert_eq!(concluded(Status::Idle, known).error.as_deref(), Some("it froze"));
}

#[test]
fn nothing_is_under_way_in_the_last_snapshot() {
    let mut rig = Rig::running();
    rig.hear(backgrounded_call());
    rig.hear([lifecycle("Kid", "started")]);
    rig.send("also", SendMode::Steer);
    rig.send("next", SendMode::FollowUp);
    let mut session = rig.snapshot;
    let entries = conclude(&mut session, &exit(1), 7);
    assert_eq!((&session.activity, session.waiting_for, session.queued_follow_ups), (&None, None, 0));
    assert_eq!((session.active_tools.len(), &*session.subagents[0].status), (0, "aborted"));
    let notices = [
        "Steer probably not sent (outcome unknown), because the session ended: also",
        "Follow-up not sent, because the session ended: next",
    ];
    assert_eq!(session.notices, notices.map(Untrusted::new));
    assert_eq!(entries[2..], [Entry::TurnEnd { outcome: TurnOutcome::Error, error: session.error }]);
}

#[test]
fn a_closing_session_says_so_and_writes_nothing_more() {
    let mut rig = Rig::running();
    rig.input(Input::InputClosed);
    rig.hear([approval_dialog("d"), bridge_dialog("g", serde_json::json!({"gate": {}})), bare("model_changed")]);
    assert_eq!((rig.activity(), rig.snapshot.status), ("Closing", Status::Running));
    assert_eq!((rig.written.len(), rig.snapshot.declined_prompts), (0, 0));
}
