use super::*;

fn row(key: &str, calls: u64, dollars: f64) -> CostRow {
    CostRow { key: key.to_owned(), calls, usage: Usage { cost: dollars.into(), ..Usage::default() } }
}

fn session(id: u64, status: Status) -> Arc<Snapshot> {
    Snapshot { status, ..Snapshot::starting(SessionId::from_random(id << 16), String::new(), id) }.into()
}

#[test]
fn a_cost_report_sums_equal_keys_and_puts_the_dearest_first_but_days_in_order() {
    let report = |by| CostReport::new(by, None, vec![row("b", 2, 1.0), row("a", 1, 2.0), row("b", 3, 1.5)], None);
    assert_eq!(report(Grouping::Model).rows, [row("b", 5, 2.5), row("a", 1, 2.0)]);
    let days = report(Grouping::Day);
    assert_eq!(days.rows, [row("a", 1, 2.0), row("b", 5, 2.5)]);
    assert_eq!((days.calls, days.usage.cost), (6, 4.5.into()));
}

#[test]
fn a_page_has_the_newest_each_once_and_a_next_only_if_there_are_more() {
    let [old, middle, new] = [1, 2, 3].map(|id| session(id, Status::Idle));
    let all = vec![old.clone(), new.clone(), middle.clone(), session(3, Status::Running)];
    let page = SessionList::page(all.clone(), 2);
    assert_eq!((page.sessions, page.next), (vec![new.clone(), middle.clone()], Some(middle.id.clone())));
    let page = SessionList::page(all, 3);
    assert_eq!((page.sessions, page.next), (vec![new, middle, old], None));
}

#[test]
fn a_task_that_failed_keeps_its_code_and_is_counted_from_one() {
    let result = TaskResult::new(2, Err(Code::QueueFull.error("full")));
    assert_eq!(result.number(), 3);
    let written = serde_json::json!({"index": 2, "error": {"message": "full", "code": "OMP_QUEUE_FULL"}});
    assert_eq!(serde_json::json!(result), written);
}

#[test]
fn a_subagents_message_has_a_line_for_its_text_if_any_and_for_each_call() {
    for (text, shown) in [("Look.\n", "Look.\n● bash ls"), (" ", "● bash ls")] {
        let fields =
            serde_json::json!({"role": "assistant", "text": text, "calls": [{"name": "bash", "subject": "ls"}]});
        assert_eq!(serde_json::from_value::<TranscriptMessage>(fields).unwrap().with_calls(), shown);
    }
}
