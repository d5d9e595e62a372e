//! What `review` prints.

mod next_steps;
#[cfg(test)]
mod tests;

use lemon_omp_present::task;
use lemon_omp_protocol::api::Task;
pub use next_steps::next_steps;

use crate::format::{self, BAD, BOLD, DIM, PLAIN, paint};
use crate::table::{Cell, cut, lay_out};

/// What the columns after the name take at most, in all but rare cases.
const OTHER_COLUMNS: usize = 62;
const LEAST_NAME_WIDTH: usize = 16;
const ANSWER_CHARACTERS: usize = 160;
const MARGIN: &str = "  ";

/// A row for each task. Its sentences go below that, since no terminal has room for them beside it.
pub fn table(tasks: &[Task], screen_width: Option<usize>) -> String {
    let width = screen_width.unwrap_or(usize::MAX);
    let name_width = width.saturating_sub(OTHER_COLUMNS).max(LEAST_NAME_WIDTH);
    let has_several_places = tasks.iter().any(|task| place(task) != place(&tasks[0]));
    let mut headings = vec!["TASK", "STATE", "CHECK", "DIFF", "MERGES", "COST"];
    if has_several_places {
        headings.push("LANDS ON");
    }
    let mut rows = vec![headings.iter().map(|heading| Cell::new(heading).style(BOLD)).collect()];
    for task in tasks {
        let mut cells = row(task, &cut(label(task, tasks), name_width));
        cells.truncate(headings.len());
        rows.push(cells);
    }

    let mut rows = lay_out(&rows, screen_width).into_iter();
    let mut lines = Vec::from_iter(rows.next());
    for (row, task) in rows.zip(tasks) {
        lines.push(row);
        let sentences = sentences(task, width.saturating_sub(MARGIN.len()));
        lines.extend(sentences.iter().map(|sentence| format!("{MARGIN}{sentence}")));
    }
    lines.join("\n")
}

fn row(task: &Task, label: &str) -> Vec<Cell> {
    vec![
        Cell::new(label).style(BOLD),
        Cell::new(task.state).style(task::state_style(task)),
        Cell::new(task.check).style(task::check_style(task)),
        Cell::new(format::or_dash(task.diff)),
        match task.merges {
            Some(true) => Cell::new("yes"),
            Some(false) => Cell::new("no").style(BAD),
            None => Cell::new("-"),
        },
        Cell::number(task.usage.price()),
        Cell::new(place(task)),
    ]
}

fn sentences(task: &Task, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |style, text: &str| lines.push(paint(style, cut(text, width)));
    // An id alone says nothing of what the task is.
    if let Some(title) = task.title.as_ref().filter(|_| task.name.is_none()) {
        add(DIM, &format!("task: {title}"));
    }
    if let Some(reason) = &task.reason {
        add(PLAIN, reason);
    }
    if let Some(answer) = task.answer.as_ref().and_then(|answer| answer.line(ANSWER_CHARACTERS).unless_blank()) {
        add(DIM, &format!("> {answer}"));
    }
    // Never cut: a worker chooses these names, and could push one out of sight with another.
    lines.extend(task::mark(task));
    lines
}

fn place(task: &Task) -> String {
    let host = task.host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
    let branch = task.into.as_deref().map_or("HEAD".to_owned(), format::path);
    format!("{branch} in {host}{}", format::path(&task.repo))
}

/// Its name, unless that could also mean another of these tasks.
fn label<'a>(task: &'a Task, all: &[Task]) -> &'a str {
    let takes_its_name = |other: &Task| {
        other.name == task.name && other.id != task.id && (task.state.is_over() || !other.state.is_over())
    };
    if task.name.is_some() && all.iter().any(takes_its_name) { &task.id } else { task.label() }
}
