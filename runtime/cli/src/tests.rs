use lemon_omp_protocol::api::{SessionId, Snapshot, Status, TurnOutcome};

use crate::ExitStatus;
use crate::commands::cost::safe_for_spreadsheets;
use crate::commands::repl::is_unfinished;
use crate::table::{Cell, lay_out};

fn two_rows() -> [Vec<Cell>; 2] {
    [
        vec![Cell::new("日本語"), Cell::number(5), Cell::new("")],
        vec![Cell::new("abc"), Cell::number(1234), Cell::new("the end")],
    ]
}

#[test]
fn columns_line_up_with_wide_characters_and_no_line_ends_in_a_blank() {
    assert_eq!(lay_out(&two_rows(), None), ["日本語     5", "abc     1234  the end"]);
}

#[test]
fn a_row_is_cut_to_the_screen_and_never_inside_a_wide_character() {
    assert_eq!(lay_out(&two_rows(), Some(18)), ["日本語     5", "abc     1234  the…"]);
    assert_eq!(lay_out(&two_rows(), Some(4)), ["日…", "abc"]);
    assert_eq!(lay_out(&two_rows(), Some(0)), ["", ""]);
}

#[test]
fn no_part_of_a_csv_key_can_be_run_as_a_formula() {
    assert_eq!(safe_for_spreadsheets("=1+1; @sum\t-x"), "'=1+1;' @sum\\t-x");
    assert_eq!(safe_for_spreadsheets("openai/gpt-5"), "openai/gpt-5");
}

#[test]
fn the_repl_reads_on_only_while_a_list_or_a_string_is_open() {
    for code in ["(a [b]", "\"a", "(a \")\"", "(a ; )\n", "(a #\\)"] {
        assert!(is_unfinished(code), "{code}");
    }
    for code in ["(a)", "\"(\"", "a ; (\n", "#\\(", "\"\\\"\"", ")"] {
        assert!(!is_unfinished(code), "{code}");
    }
}

#[test]
fn the_exit_status_follows_the_last_turn_unless_another_runs() {
    let exit = |status, last_turn| {
        let session = Snapshot::starting(SessionId::from_random(0), "/work".to_owned(), 0);
        ExitStatus::after(&Snapshot { status, last_turn, ..session })
    };
    assert_eq!(exit(Status::Idle, Some(TurnOutcome::Aborted)), ExitStatus::Aborted);
    assert_eq!(exit(Status::Failed, None), ExitStatus::Failed);
    assert_eq!(exit(Status::Running, Some(TurnOutcome::Error)), ExitStatus::Done);
}

#[test]
fn a_remedy_names_a_flag_only_on_the_command_line_and_an_unknown_one_keeps_its_hint() {
    use lemon_omp_protocol::api::{Code, Error, Remedy};

    let full = Code::TooManySessions.error("no room").remedy(Remedy::QueueOrFreeSlot).in_task(0);
    assert_eq!(full.details.hint.as_deref(), Some("queue the task, or close a session"));
    assert!(crate::hints::describe(&full).contains("add --queue"));

    let newer = r#"{"code": "CONFLICT", "message": "no", "details": {"hint": "try later", "remedy": "not_known_yet"}}"#;
    let newer: Error = serde_json::from_str(newer).unwrap();
    assert!(crate::hints::describe(&newer).ends_with("try later"));
}
