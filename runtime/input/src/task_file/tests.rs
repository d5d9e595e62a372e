use serde_json::{Value, json};

use super::WrittenTasks;

fn tasks(text: &str) -> Vec<Value> {
    WrittenTasks::parse("stdin", text).unwrap().tasks
}

fn prompts(text: &str) -> Vec<String> {
    tasks(text).iter().map(|task| task["prompt"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_task_file_may_be_a_list_or_lines() {
    let expected = [json!("one"), json!({"prompt": "two"})];
    assert_eq!(tasks(r#"["one", {"prompt": "two"}]"#), expected);
    assert_eq!(tasks("\"one\"\n{\"prompt\": \"two\"}\n"), expected);
}

#[test]
fn a_tasks_own_keys_beat_those_of_its_batch() {
    let batch = json!({"isolate": true, "tasks": ["one", {"prompt": "two", "isolate": false}]});
    assert_eq!(
        tasks(&batch.to_string()),
        [json!({"prompt": "one", "isolate": true}), json!({"prompt": "two", "isolate": false})]
    );
}

#[test]
fn only_the_open_items_of_a_backlog_are_tasks() {
    let backlog = "---\ntags:\n- work\n---\n# Backlog\n\nFor *this* week:\n\n- [ ] one\n- [x] no\n* [X] no\n+ two\n\
        - ~~no~~\n- [ ]\n\n---\n1. [] three\n2) [a](b) four\n---\n\n> - no\n\n<!--\n- no\n-->\nThanks.\n\n```\n- no\n```\n";
    assert_eq!(prompts(backlog), ["one", "two", "three", "[a](b) four"]);
    assert_eq!(prompts(&backlog.replace('\n', "\r\n")), prompts(backlog));
    assert_eq!(prompts(" - one\n - two\n\n10. three\n    more"), ["one", "two", "three\nmore"]);
    assert_eq!(prompts("- [x] ~~no~~ (done)\n- one ~~two~~"), ["one ~~two~~"]);
}

#[test]
fn what_is_nested_belongs_to_its_item_as_it_was_written() {
    let item =
        "Fix *it*:\n- [ ] a step\n  - deeper\n\n```yaml\nname: ci\n\n\tcheck: no\n- [x] no\n```\nAfter:\n> name: no";
    let indented = item.replace('\n', "\n  ");
    assert_eq!(tasks(&format!("- [ ] {indented}\n- [ ] next")), [json!({"prompt": item}), json!({"prompt": "next"})]);
}

#[test]
fn keys_are_lines_or_bullets_below_the_prompt() {
    let expected = [json!({
        "name": "parser", "after": ["lexer", "v1.2"], "check": "test `id -u` = 0", "repairs": 0, "prompt": "Fix it\nsoon"
    })];
    let lines = ["name: parser", "After: lexer, `v1.2`", "check: ``test `id -u` = 0``", "**repairs:** 0"];
    for margin in ["  ", "      ", "\t", "  - ", "    * "] {
        let keys = lines.map(|line| format!("{margin}{line}\n")).concat();
        assert_eq!(tasks(&format!("- [ ] Fix it\n  soon\n{keys}")), expected, "{margin:?}");
    }
}

#[test]
fn what_could_be_read_in_two_ways_is_refused_with_its_line() {
    let cases = [
        ("- a\n  check: that it is sorted", "line 2: `check:` is a task's key"),
        ("- a\n  after: the big refactoring", "line 2: `after:` is a task's key"),
        ("- a\n  name: x\n  name: y", "line 3: this item has a second `name`"),
        ("- a (after: b)", "line 1: `after:` in brackets"),
        ("- name: x\n  do it", "line 1: this item begins with `name:`"),
        ("- prompt: do it", "line 1: this looks like YAML"),
        ("- ~~a~~ (later)", "line 1: only a part"),
        ("- [ ] a\n- [-] b", "line 2: the box [-]"),
        ("- Parser\n  - [ ] a\n  - [ ] b", "line 2: this open box"),
        ("- [x] a\n  - [ ] b", "line 2: this open box"),
        ("- [ ] a\n# Notes\n- b", "line 3: this item has no box"),
        ("- a\n\n## Done\n- b", "line 4: this item has no box"),
        ("- a\n-[ ] b", "line 2: this looks like an item"),
        ("- a\n\n• b", "line 3: this looks like an item"),
        ("Left to do:\n2. a\n3. b", "line 2: this looks like an item"),
        ("- a\n```\ncode\n```", "line 2: this code block"),
        ("Fix it\n", "holds no task"),
        ("- [x] a\n", "holds no task"),
    ];
    for (text, expected) in cases {
        let message = WrittenTasks::parse("todo.md", text).unwrap_err().to_string();
        assert!(message.contains(expected), "{text:?}: {message}");
    }
}
