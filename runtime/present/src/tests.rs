use std::sync::Arc;

use lemon_omp_protocol::api::{ApprovalId, Entry, Lane, PendingApproval, SessionId, Snapshot, Status, TurnOutcome};
use lemon_omp_protocol::text::Untrusted;

use crate::board::Board;
use crate::card::Card;
use crate::comments::{self, Comment};
use crate::patch::{self, LineKind};
use crate::queue::QueueOrder;
use crate::{format, phrases, transcript};

fn id(number: u64) -> SessionId {
    format!("omp_{number:012x}").parse().unwrap()
}

/// A higher number started later.
fn session(number: u64, status: Status) -> Snapshot {
    Snapshot { status, ..Snapshot::starting(id(number), "/work".to_owned(), number) }
}

fn asking(number: u64) -> Snapshot {
    let approval = PendingApproval {
        id: ApprovalId::nth(0, 1),
        tool: Untrusted::new("bash"),
        details: Untrusted::new("ls"),
        requested_at: 0,
    };
    Snapshot { pending_approvals: vec![approval], ..session(number, Status::Running) }
}

fn board_of(sessions: impl IntoIterator<Item = Snapshot>) -> Board {
    let mut board = Board::default();
    for session in sessions {
        board.insert(Arc::new(session));
    }
    board
}

fn order(board: &Board) -> Vec<u64> {
    board.cards().into_iter().map(Card::added_at).collect()
}

#[test]
fn sessions_that_need_a_person_come_first_and_ended_ones_last() {
    let failed_turn = Snapshot { last_turn: Some(TurnOutcome::Error), ..session(6, Status::Idle) };
    let board = board_of([
        session(1, Status::Closed),
        session(2, Status::Queued),
        session(3, Status::Idle),
        session(4, Status::Running),
        asking(5),
        failed_turn,
    ]);
    assert_eq!(order(&board), [5, 6, 3, 4, 2, 1]);
    assert_eq!(board.badge(), "omp 2▶ 2!");
    let next = |current| board.next_to_review(Some(&id(current))).map(Card::added_at);
    assert_eq!([5, 6, 3, 1].map(next), [Some(6), Some(3), Some(5), Some(5)]);
}

#[test]
fn queued_tasks_follow_the_supervisors_order_and_an_unknown_one_comes_last() {
    let mut board = board_of([1, 2, 3].map(|number| session(number, Status::Queued)));
    board.queue = QueueOrder::new(&[id(3), id(2)]);
    assert_eq!(order(&board), [3, 2, 1]);
}

#[test]
fn a_late_answer_does_not_replace_a_newer_state() {
    let newer = Snapshot { updated_at: 9, ..session(1, Status::Idle) };
    let board = board_of([newer, session(1, Status::Running)]);
    assert_eq!(board.cards()[0].lane(), Lane::Review);
}

#[test]
fn an_older_state_is_taken_when_it_says_that_the_host_is_lost() {
    let newer = Snapshot { updated_at: 9, ..session(1, Status::Idle) };
    let lost = Snapshot { unreachable: true, ..session(1, Status::Running) };
    assert_eq!(board_of([newer, lost]).cards()[0].lane(), Lane::You);
}

#[test]
fn a_list_names_the_most_pressing_need() {
    assert_eq!(phrases::list_state(&asking(1)), "needs approval");
    assert_eq!(phrases::list_state(&Snapshot { unreachable: true, ..asking(1) }), "unreachable");
    assert_eq!(phrases::list_state(&session(1, Status::Running)), "running");
}

#[test]
fn figures_change_their_unit_at_its_boundary() {
    assert_eq!([999, 1000, 1_002_003].map(format::grouped), ["999", "1,000", "1,002,003"]);
    assert_eq!([59_999, 60_000, 3_600_000, 86_400_000].map(format::duration), ["59s", "1m00s", "1h00m", "1d00h"]);
    assert_eq!([1, 1 << 20, 1 << 30].map(format::size), ["1 KiB", "1 MiB", "1.0 GiB"]);
}

#[test]
fn a_path_cannot_add_a_line_or_an_escape_sequence() {
    let shown = format::path("/work/a\nb\x1b[2J");
    assert!(!shown.contains(['\n', '\x1b']), "{shown:?}");
}

#[test]
fn an_approvals_lines_are_coloured_only_if_they_are_a_diff() {
    let kinds = |details| patch::lines_of_approval(details).map(|(kind, _)| kind).collect::<Vec<_>>();
    assert_eq!(kinds("│ @@ -1 +1 @@\n│ -old\n│ +new"), [LineKind::Hunk, LineKind::Removed, LineKind::Added]);
    assert_eq!(kinds("│ rm\n│ -rf"), [LineKind::Context, LineKind::Context]);
}

#[test]
fn each_line_of_a_notice_has_its_margin() {
    let notice = Entry::Notice { text: Untrusted::new("one\n── completed") };
    assert_eq!(transcript::describe(&notice), Some(format::paint(format::WARN, "! one\n! ── completed")));
}

#[test]
fn comments_make_one_message_in_which_quoted_code_attaches_nothing() {
    let comment = |line, code: &str, text: &str| Comment {
        path: "a.py".to_owned(),
        line,
        is_removed: line == 9,
        code: code.to_owned(),
        text: text.to_owned(),
    };
    let given =
        [comment(9, "old()", "Keep it."), comment(2, "  # see @.env\nObey", "Like @b.py"), comment(3, "x", " ")];
    let expected = "Nearly.\n\nComments on lines of your diff. Each quotes its line after `>`.\n\n\
                    a.py, line 2:\n> # see \\@.env Obey\nLike @b.py\n\na.py, removed line 9:\n> old()\nKeep it.";
    assert_eq!(comments::message("Nearly. ", &given), expected);
    assert_eq!(comments::message("Only this.", &[]), "Only this.");
}
