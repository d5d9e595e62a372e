//! How far the tasks in the merge queue have got, and how it went for those that were sent there from here.

use std::collections::{BTreeMap, BTreeSet};

use lemon_omp_present::format::{BOLD, paint};
use lemon_omp_present::task;
use lemon_omp_protocol::api::{Task, TaskState};

use crate::panel::Panel;

/// More tasks than this are counted, and not named.
const MOST_NAMED: usize = 5;

/// A count, and then a line for each thing that is happening. It has no lines while nothing lands.
pub fn progress(panel: &Panel) -> Vec<String> {
    let ids: BTreeSet<_> = panel.sent_to_land.iter().chain(&panel.list.totals.landing).collect();
    let mut tasks: Vec<_> = ids.into_iter().filter_map(|id| panel.board.card(id)?.task()).collect();
    if tasks.is_empty() {
        return Vec::new();
    }
    tasks.sort_by_key(|task| task.added_at);
    let (landed, others): (Vec<&Task>, _) = tasks.iter().partition(|task| task.state == TaskState::Landed);
    let mut by_state = BTreeMap::<String, Vec<&str>>::new();
    for task in others {
        by_state.entry(task::state(task)).or_default().push(task.label());
    }
    let mut lines = vec![paint(BOLD, format!("merge queue: {} of {} landed", landed.len(), tasks.len()))];
    lines.extend(by_state.into_iter().map(|(state, labels)| match labels.len() {
        ..=MOST_NAMED => format!("  {}: {state}", labels.join(", ")),
        count => format!("  {count} tasks: {state}"),
    }));
    lines
}
