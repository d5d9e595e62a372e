//! The commands that a review ends with.

use lemon_omp_protocol::api::{Task, TaskState, counted};

use super::label;
use crate::format::{BOLD, dim, paint};
use crate::table::{Cell, lay_out};

/// A command names no more tasks than this.
const MOST_NAMED: usize = 5;

/// `cwd` is the review's own, which `--ready` must be given to land no more than was shown. The reasons are shell
/// comments, so that a whole line can be pasted.
pub fn next_steps(tasks: &[Task], cwd: Option<&str>, screen_width: Option<usize>) -> String {
    let steps = steps(tasks, cwd);
    if steps.is_empty() {
        return "Nothing is left to do.".to_owned();
    }
    let row = |(command, why): &Step| vec![Cell::new(format!("  lemon-omp {command}")), Cell::new(format!("# {why}"))];
    let aligned = lay_out(&steps.iter().map(row).collect::<Vec<_>>(), None);
    let mut lines = vec![paint(BOLD, "Next:")];
    if aligned.iter().all(|line| line.len() <= screen_width.unwrap_or(usize::MAX)) {
        lines.extend(aligned);
    } else {
        // A command is never cut.
        lines
            .extend(steps.iter().map(|(command, why)| format!("  {}\n  lemon-omp {command}", dim(format!("# {why}")))));
    }
    lines.join("\n")
}

/// A command, and why to run it.
type Step = (String, String);

fn steps(tasks: &[Task], cwd: Option<&str>) -> Vec<Step> {
    let names = |is_wanted: fn(&Task) -> bool| -> Vec<&str> {
        tasks.iter().filter(|task| is_wanted(task)).take(MOST_NAMED).map(|task| label(task, tasks)).collect()
    };
    let mut steps = Vec::new();
    let mut add = |command: String, why: &str| steps.push((command, why.to_owned()));
    for name in names(|task| task.state == TaskState::Asking) {
        add(format!("show {name}"), "what it asks, and how to answer");
    }
    let stuck = names(|task| matches!(task.state, TaskState::Conflict | TaskState::Failed));
    if let Some(first) = stuck.first() {
        add(format!("show {first}"), "what went wrong");
        add(format!("send {first} MESSAGE"), "tell its worker what to do");
        add(format!("retry {}", stuck.join(" ")), "or try again");
    }
    let blocked = names(|task| task.state == TaskState::Waiting && task.needs_person);
    if !blocked.is_empty() {
        add(format!("close {}", blocked.join(" ")), "give up on what cannot begin");
    }
    for name in names(|task| task.state == TaskState::Ready && !task.marked.is_empty()) {
        add(format!("diff {name}"), "it changed what checks it");
    }
    match &names(|task| task.state == TaskState::Ready && task.marked.is_empty())[..] {
        [] => {}
        [only] => add(format!("diff {only}"), "read its work"),
        several => add(format!("diff --stat {}", several.join(" ")), "see what they changed"),
    }
    let ready = tasks.iter().filter(|task| task.state == TaskState::Ready).count();
    if ready > 0 {
        let scope = cwd.map(|cwd| format!(" --cwd {}", shell_word(cwd))).unwrap_or_default();
        add(format!("land --ready{scope}"), &format!("{} ready", counted(ready as u64, "task")));
    }
    let busy = names(|task| !task.needs_person && !task.state.is_over());
    if !busy.is_empty() {
        add(format!("wait {}", busy.join(" ")), "still under way");
    }
    if tasks.iter().any(|task| task.worktree_kept) {
        add("prune".to_owned(), "remove the worktrees of landed tasks");
    }
    steps
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
