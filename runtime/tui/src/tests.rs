use std::time::Instant;

use crossterm::event::KeyCode;
use lemon_omp_protocol::api::{ApprovalMode, Choice, Entry, LogEntry, SessionId};
use lemon_omp_protocol::text::Untrusted;

use crate::approval::{KEY_DELAY, KeyGuard};
use crate::movement::{Direction, EndScroll, moved, neighbour, next_word};
use crate::text::wrap;
use crate::view::conversation::Conversation;
use crate::widgets::RowWindow;

#[test]
fn no_key_answers_an_approval_that_was_never_drawn() {
    assert!(KeyGuard::default().press(Choice::Deny, Instant::now()).is_err());
}

#[test]
fn a_key_that_is_held_down_never_approves_and_a_new_press_does() {
    let mut now = Instant::now();
    let mut guard = KeyGuard::default();
    for _ in 0..100 {
        guard.record_draw(true, now);
        now += KEY_DELAY / 10;
        assert!(guard.press(Choice::ApproveOnce, now).is_err());
    }
    assert_eq!(guard.press(Choice::ApproveOnce, now + KEY_DELAY), Ok(()));
}

#[test]
fn an_approval_whose_end_is_unseen_can_only_be_denied() {
    let shown = Instant::now();
    let later = shown + KEY_DELAY;
    let mut guard = KeyGuard::default();
    guard.record_draw(false, shown);
    assert!(guard.press(Choice::ApproveOnce, later).is_err());
    assert_eq!(guard.press(Choice::Deny, later), Ok(()));

    guard.record_draw(true, later);
    guard.record_draw(false, later);
    assert_eq!(guard.press(Choice::ApproveOnce, later), Ok(()));
}

#[test]
fn movement_stops_at_the_first_and_the_last_row() {
    let keys = [KeyCode::Up, KeyCode::PageUp, KeyCode::Char('j'), KeyCode::PageDown, KeyCode::End, KeyCode::Left];
    assert_eq!(keys.map(|key| moved(key, 2, 10, 5)), [1, 0, 3, 4, 4, 2]);
    assert_eq!(moved(KeyCode::Down, 0, 10, 0), 0);
}

#[test]
fn choices_go_round_the_ends() {
    assert_eq!(neighbour(&[1, 2, 3], Some(&3), Direction::Forward), Some(1));
    assert_eq!(neighbour(&[1, 2, 3], Some(&1), Direction::Back), Some(3));
    assert_eq!(neighbour(&[0; 0], None, Direction::Back), None);

    let words = ["write", "yolo"];
    assert_eq!(next_word(&words, None), Some(ApprovalMode::Write));
    assert_eq!(next_word(&words, Some(ApprovalMode::Yolo)), None);
}

#[test]
fn a_table_scrolls_only_as_far_as_the_selection_needs() {
    let top_after = |top, selected, count| {
        let mut window = RowWindow { top, selected, count };
        window.fit(5);
        window.top
    };
    assert_eq!(top_after(3, 7, 20), 3);
    assert_eq!(top_after(3, 8, 20), 4);
    assert_eq!(top_after(3, 2, 20), 2);
    assert_eq!(top_after(10, 5, 6), 1);
}

#[test]
fn the_rest_of_a_long_line_cannot_pass_for_a_line_of_its_own() {
    let lines: Vec<_> = wrap("echo one two\nls", 9, 4).iter().map(ToString::to_string).collect();
    assert_eq!(lines, ["echo one", "    two", "ls"]);
}

#[test]
fn a_text_that_grows_is_followed_only_from_its_end() {
    let mut scroll = EndScroll::default();
    assert_eq!(scroll.fit(30, 10), 20);
    scroll.press(KeyCode::Up, 10);
    assert_eq!(scroll.fit(40, 10), 19);
    scroll.press(KeyCode::End, 10);
    assert_eq!([scroll.fit(40, 10), scroll.fit(50, 10)], [30, 40]);
}

#[test]
fn an_output_is_shown_under_a_command_only_if_no_other_ran_beside_it() {
    let name = Untrusted::new("bash");
    let start = |command| Entry::ToolStart { name: name.clone(), subject: Some(Untrusted::new(command)) };
    let end = |output| Entry::ToolEnd {
        name: name.clone(),
        is_error: false,
        in_background: false,
        output: Untrusted::new(output),
    };
    let mut conversation = Conversation::default();
    for (seq, entry) in (1..).zip([start("slow"), start("quick"), end("Q"), end("S"), start("alone"), end("A")]) {
        conversation.add_logged(SessionId::from_random(0), LogEntry { seq, at: 0, entry });
    }
    let lines: Vec<_> = conversation.page(40, 10, Vec::new()).iter().map(ToString::to_string).collect();
    let expected =
        ["▸ bash slow", "▸ bash quick", "▸ bash → Q  ✓ 1 line", "▸ bash → S  ✓ 1 line", "▸ bash alone  ✓ 1 line"];
    assert_eq!(lines, expected);
}
