//! All that is known of a session, as labelled lines.

use std::fmt::Display;

use lemon_omp_protocol::api::{
    ActiveTool, Budget, CheckVerdict, RecentTool, Resources, Snapshot, Subagent, Task, Todo, Usage, WaitingMessage,
    Worktree, counted,
};
use lemon_omp_protocol::text::Untrusted;

use crate::format::{self, BAD, BOLD, grouped, or_dash, paint};
use crate::task;

pub const LABEL_WIDTH: usize = 12;

struct LabelledLines(Vec<String>);

impl LabelledLines {
    /// Only the first line has the label, and with no text there is no line.
    fn add(&mut self, mut label: &str, texts: impl IntoIterator<Item = impl Display>) {
        for text in texts {
            for line in text.to_string().lines() {
                self.0.push(format::dim(format!("{label:LABEL_WIDTH$}")) + line);
                label = "";
            }
        }
    }
}

pub fn describe(session: &Snapshot) -> String {
    let heading = format!("{} {}", paint(BOLD, &session.id), format::state(session));
    let mut lines = LabelledLines(vec![heading]);
    add_session(&mut lines, session, session.worktree.as_ref().and_then(how_to_merge));
    lines.0.join("\n")
}

/// A task's own state, and then its session's.
pub fn describe_task(session: &Snapshot, task: &Task, check_output: Option<&str>) -> String {
    let mut lines = LabelledLines(vec![format!("{} {}", paint(BOLD, &task.id), task::state(task))]);
    lines.add("name", &task.name);
    lines.add("check", [task::check(task)]);
    if let Some(output) = check_output.filter(|_| task.check == CheckVerdict::Failed) {
        lines.add("its output", end_of_check(output, task));
    }
    lines.add("repairs", (task.repairs > 0).then(|| format!("{} of {}", task.repairs, task.max_repairs)));
    lines.add("changes", task.diff);
    lines.add("marked", task::mark(task));
    lines.add("merges", task.merges.map(|merges| if merges { "yes" } else { "no, it conflicts with its target" }));
    lines.add("after", &task.after);
    lines.add("landed as", &task.commit);
    lines.add("next", task::next_step(task));
    lines.add("session", [format::state(session)]);
    add_session(&mut lines, session, None);
    lines.0.join("\n")
}

fn end_of_check(output: &str, task: &Task) -> Vec<String> {
    const SHOWN_LINES: usize = 20;
    const SHOWN_CHARACTERS: usize = 4000;
    let whole = output.trim_end();
    let end = Untrusted::new(whole).tail(SHOWN_CHARACTERS);
    let mut lines: Vec<_> = end.lines().rev().take(SHOWN_LINES).map(str::to_owned).collect();
    lines.reverse();
    let shown = lines.join("\n");
    let rest = (shown != whole).then(|| format::dim(format!("`lemon-omp show --check {}` has more", task.label())));
    [shown].into_iter().chain(rest).collect()
}

fn add_session(lines: &mut LabelledLines, session: &Snapshot, how_to_merge: Option<String>) {
    lines.add("title", &session.title);
    lines.add("activity", &session.activity);
    lines.add("question", question(session));
    lines.add("silent", silence(session));
    lines.add("error", session.error.iter().map(|error| paint(BAD, error)));
    lines.add("note", format::caveats(session));
    lines.add("host", &session.host);
    lines.add("folder", [format::path(&session.cwd)]);
    lines.add("worktree", session.worktree.iter().flat_map(worktree).chain(how_to_merge));
    lines.add("omp session", &session.omp_session_id);
    lines.add("model", [format::model(session)]);
    lines.add("owner", session.owner.key());
    lines.add("approvals", [approvals(session)]);
    lines.add("sandbox", [session.sandbox]);
    lines.add("pending", pending(session));
    lines.add("time", [time(session)]);
    lines.add("usage", [usage(&session.usage)]);
    lines.add("budget", [budget(&session.budget)]);
    lines.add("resources", session.resources.iter().map(resources));
    lines.add("work", [work(session)]);
    if session.queued_follow_ups > 0 {
        lines.add("queued", [counted(session.queued_follow_ups as u64, "follow-up")]);
    }
    lines.add("unread", session.waiting_messages.iter().map(waiting_message));
    lines.add("running", session.active_tools.iter().map(active_tool));
    lines.add("recent", session.recent_tools.iter().map(recent_tool));
    lines.add("todos", session.todos.iter().map(todo));
    lines.add("subagents", session.subagents.iter().map(Subagent::summary));
    match &session.result {
        Some(result) => lines.add("result", [result]),
        None => lines.add("latest", &session.last_text),
    }
}

fn silence(session: &Snapshot) -> Option<String> {
    let awaited = session.waiting_for?;
    let duration = format::duration(session.silent_ms?);
    Some(format!("{duration}, waiting for: {awaited}"))
}

fn question(session: &Snapshot) -> Vec<String> {
    let Some(asked) = &session.question else { return Vec::new() };
    vec![asked.describe(), format::dim(crate::question::command(&session.id, asked))]
}

fn pending(session: &Snapshot) -> Vec<String> {
    let mut lines = Vec::new();
    for pending in &session.pending_approvals {
        lines.push(format!("{} {}: {}", pending.id, pending.tool, pending.details.line(60)));
    }
    if !lines.is_empty() {
        lines.push("`lemon-omp approvals` shows each whole".to_owned());
    }
    lines
}

fn usage(usage: &Usage) -> String {
    format!(
        "{} (input {}, output {}, cache read {}, cache write {})",
        format::usage(usage),
        grouped(usage.input),
        grouped(usage.output),
        grouped(usage.cache_read),
        grouped(usage.cache_write)
    )
}

fn work(session: &Snapshot) -> String {
    let mut text = format!("{}, {}", counted(session.turns, "model call"), counted(session.tool_calls, "tool call"));
    if let Some(percent) = session.context_percent {
        text += &format!(", {percent}% of the context");
    }
    text
}

fn waiting_message(message: &WaitingMessage) -> String {
    format!("{}: {}", message.delivery, message.text.line(100))
}

fn active_tool(tool: &ActiveTool) -> String {
    let intent = tool.intent.as_deref().unwrap_or_default();
    let place = if tool.job_id.is_some() { ", in the background" } else { "" };
    format!("{} {intent} ({}{place})", tool.name, format::age(tool.started_at))
}

fn recent_tool(tool: &RecentTool) -> String {
    let mark = if tool.is_error { paint(BAD, "✗") } else { "✓".to_owned() };
    let intent = tool.intent.as_deref().unwrap_or_default();
    format!("{mark} {} {intent} ({})", tool.name, format::duration(tool.duration_ms))
}

fn todo(todo: &Todo) -> String {
    format!("{:11} {}: {}", todo.status, todo.phase, todo.content)
}

pub fn time(session: &Snapshot) -> String {
    let started = format!("started {} ago", format::age(session.started_at));
    match (&session.exit, session.ended_at) {
        (Some(exit), Some(at)) => {
            format!("{started}, ended {} ago ({}, exit status {})", format::age(at), exit.reason, or_dash(exit.code))
        }
        _ => started,
    }
}

fn worktree(worktree: &Worktree) -> Vec<String> {
    let base = worktree.base.as_deref().unwrap_or("an unknown base");
    let mut origin = format!("from {base} in {}", format::path(&worktree.repo));
    if let Some(into) = &worktree.into {
        origin += &format!(", for {}", format::path(into));
    }
    vec![worktree.summary(), origin]
}

fn how_to_merge(worktree: &Worktree) -> Option<String> {
    let name = worktree.name();
    let is_there = worktree.kept != Some(false);
    is_there.then(|| format!("`lemon-omp diff {name}` shows the work, `lemon-omp merge {name}` merges it"))
}

pub fn budget(budget: &Budget) -> String {
    let limits = [
        budget.max_cost.map(|most| most.to_string()),
        budget.max_tokens.map(|most| format!("{} tokens", grouped(most.get()))),
        budget.max_turns.map(|most| format!("{} a prompt", counted(most.get(), "model call"))),
        budget.max_time_ms.map(|most| format::duration(most.get())),
        budget.max_memory_bytes.map(|most| format!("{} of memory", format::size(most.get()))),
    ];
    limits.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn resources(&Resources { memory_bytes, peak_memory_bytes, cpu_ms, processes }: &Resources) -> String {
    let memory = format::size(memory_bytes);
    let peak = format::size(peak_memory_bytes);
    format!("processes {processes}, memory {memory} (at most {peak}), CPU {}", format::duration(cpu_ms))
}

pub fn approvals(session: &Snapshot) -> String {
    let mode = session.approval_mode.map_or("omp's own mode", |mode| mode.as_str());
    let counts = &session.approvals;
    format!("{mode}: {} approved, {} denied, {} timed out", counts.approved, counts.denied, counts.expired)
}
