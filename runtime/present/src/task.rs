//! Words and colours for tasks.

use anstyle::Style;
use lemon_omp_protocol::api::{CheckVerdict, Task, TaskState};

use crate::format::{self, WARN, paint};
use crate::tone::Tone;

pub fn state_style(task: &Task) -> Style {
    Tone::of_task(task).style()
}

pub fn check_style(task: &Task) -> Style {
    Tone::of_check(task).style()
}

/// With its reason.
pub fn state(task: &Task) -> String {
    let state = paint(state_style(task), task.state);
    match &task.reason {
        Some(reason) => format!("{state} ({reason})"),
        None => state,
    }
}

/// The verdict, and the command that gave it or will.
pub fn check(task: &Task) -> String {
    let verdict = paint(check_style(task), task.check);
    match (&task.check_command, task.check) {
        (None, _) => format!("{verdict}: it has no check"),
        (Some(command), CheckVerdict::Unchecked) => format!("{verdict}: {command} has not run on its present work"),
        (Some(command), _) => format!("{verdict}: {command}"),
    }
}

/// `None` unless it changed what its work is judged by.
pub fn mark(task: &Task) -> Option<String> {
    let files: Vec<_> = task.marked.iter().map(|file| format::path(file)).collect();
    (!files.is_empty()).then(|| paint(WARN, format!("! it changed what checks it: {}", files.join(", "))))
}

/// Its name, its state, and what it has used.
pub fn headline(task: &Task) -> String {
    format!("{} {}: {}", task.label(), state(task), format::usage(&task.usage))
}

/// The commands that take it further, if a person has to.
pub fn next_step(task: &Task) -> Option<String> {
    let name = task.label();
    match task.state {
        TaskState::Ready => Some(format!("`lemon-omp diff {name}` shows the work, `lemon-omp land {name}` lands it")),
        TaskState::Conflict | TaskState::Failed => Some(format!(
            "`lemon-omp send {name} MESSAGE` goes on with it, `lemon-omp retry {name}` tries again, and with `--only-check` checks your own mending"
        )),
        TaskState::Dropped => {
            Some(format!("`lemon-omp retry {name}` tries again, `lemon-omp discard {name}` removes any worktree"))
        }
        TaskState::Landed if task.worktree_kept => Some("`lemon-omp prune` removes its worktree".to_owned()),
        _ => None,
    }
}
