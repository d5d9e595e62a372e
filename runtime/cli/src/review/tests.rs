use lemon_omp_protocol::api::{Task, Usage};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{next_steps, table};

fn task(number: u8, own: Value) -> Task {
    let mut task = json!({
        "id": format!("omp_{number:012}"), "needsPerson": true, "check": "passed", "marked": [], "repairs": 0,
        "maxRepairs": 2, "usage": Usage::default(), "after": [], "repo": "/repo", "into": "main", "worktreeKept": false,
        "owner": lemon_omp_protocol::api::Owner::Operator, "addedAt": 0, "updatedAt": 0, "state": "ready",
    });
    task.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    serde_json::from_value(task).unwrap()
}

fn night() -> Vec<Task> {
    let diff = json!({"files": 12, "added": 340, "removed": 25});
    vec![
        task(
            1,
            json!({"name": "lexer", "state": "failed", "check": "failed", "diff": diff, "merges": false,
            "reason": "it fails the check (exit status 1) after 2 repairs", "answer": "I could\nnot. ".repeat(20)}),
        ),
        task(
            2,
            json!({"name": "a-name-that-is-longer-than-its-column", "diff": diff, "merges": true,
            "marked": [".lemon/config.toml"]}),
        ),
        task(3, json!({"title": "Fix the docs", "state": "working", "check": "unchecked", "needsPerson": false})),
    ]
}

fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

#[test]
fn a_review_fits_80_columns_and_says_all_of_each_task() {
    let expected = "\
TASK                STATE    CHECK      DIFF               MERGES   COST
lexer               failed   failed     12 files +340 -25  no      $0.00
  it fails the check (exit status 1) after 2 repairs
  > I could not. I could not. I could not. I could not. I could not. I could no…
a-name-that-is-lo…  ready    passed     12 files +340 -25  yes     $0.00
  ! it changed what checks it: .lemon/config.toml
omp_000000000003    working  unchecked  -                  -       $0.00
  task: Fix the docs";
    assert_eq!(plain(&table(&night(), Some(80))), expected);
    assert!(plain(&next_steps(&night(), None, Some(80))).lines().all(|line| line.width() <= 80));
}

#[test]
fn the_next_steps_are_whole_commands_for_no_more_than_was_shown() {
    let steps = plain(&next_steps(&night(), Some("/my repo"), None));
    let commands: Vec<_> = steps.lines().skip(1).map(|line| line.split('#').next().unwrap().trim()).collect();
    let expected = [
        "lemon-omp show lexer",
        "lemon-omp send lexer MESSAGE",
        "lemon-omp retry lexer",
        "lemon-omp diff a-name-that-is-longer-than-its-column",
        "lemon-omp land --ready --cwd '/my repo'",
        "lemon-omp wait omp_000000000003",
    ];
    assert_eq!(commands, expected);
}

#[test]
fn tasks_that_share_a_name_are_told_apart_by_id_and_place() {
    let tasks = [task(1, json!({"name": "docs"})), task(2, json!({"name": "docs", "host": "two"}))];
    assert!(next_steps(&tasks, None, None).contains("diff --stat omp_000000000001 omp_000000000002"));
    assert!(plain(&table(&tasks, None)).ends_with("main in two:/repo"));
}
