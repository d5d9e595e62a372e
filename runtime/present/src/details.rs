//! All that is known of a session, as labelled lines.

use lemon_omp_protocol::api::{Budget, Resources, Snapshot, Subagent, Worktree, counted};
use lemon_omp_protocol::text::Untrusted;

use super::format::{self, BAD, BOLD, grouped, or_dash, paint};

pub const LABEL_WIDTH: usize = 12;

pub fn describe(session: &Snapshot) -> String {
    let mut lines = vec![format!("{} {}", paint(BOLD, &session.id), format::state(session))];
    let mut add = |label: &str, texts: Vec<String>| {
        for (at, line) in texts.iter().flat_map(|text| text.lines()).enumerate() {
            let label = format::dim(format!("{:LABEL_WIDTH$}", if at == 0 { label } else { "" }));
            lines.push(format!("{label}{line}"));
        }
    };
    let some = |text: &Option<Untrusted>| text.iter().map(ToString::to_string).collect();
    let usage = &session.usage;
    add("title", some(&session.title));
    add("activity", some(&session.activity));
    let silence = session
        .waiting_for
        .zip(session.silent_ms)
        .map(|(awaited, silent)| format!("{}, waiting for: {awaited}", format::duration(silent)));
    add("silent", silence.into_iter().collect());
    add("error", session.error.iter().map(|error| paint(BAD, error)).collect());
    add("note", format::caveats(session));
    add("host", session.host.iter().map(ToString::to_string).collect());
    add("folder", vec![format::path(&session.cwd)]);
    add("worktree", session.worktree.iter().flat_map(worktree).collect());
    add("omp session", some(&session.omp_session_id));
    add("model", vec![format::model(session)]);
    add("owner", session.owner.key().iter().map(ToString::to_string).collect());
    add("approvals", vec![approvals(session)]);
    let pending = session
        .pending_approvals
        .iter()
        .map(|pending| format!("{} {}: {}", pending.id, pending.tool, pending.details.line(60)));
    let whole = (!session.pending_approvals.is_empty()).then(|| "`lemon-omp approvals` shows each whole".to_owned());
    add("pending", pending.chain(whole).collect());
    add("time", vec![time(session)]);
    add(
        "usage",
        vec![format!(
            "{} (input {}, output {}, cache read {}, cache write {})",
            format::usage(usage),
            grouped(usage.input),
            grouped(usage.output),
            grouped(usage.cache_read),
            grouped(usage.cache_write)
        )],
    );
    add("budget", vec![budget(&session.budget)]);
    add("resources", session.resources.iter().map(resources).collect());
    let context = session.context_percent.map(|percent| format!(", {percent}% of the context")).unwrap_or_default();
    add(
        "work",
        vec![format!(
            "{}, {}{context}",
            counted(session.turns, "model call"),
            counted(session.tool_calls, "tool call")
        )],
    );
    add(
        "queued",
        (session.queued_follow_ups > 0)
            .then(|| counted(session.queued_follow_ups as u64, "follow-up"))
            .into_iter()
            .collect(),
    );
    let waiting =
        session.waiting_messages.iter().map(|message| format!("{}: {}", message.delivery, message.text.line(100)));
    add("unread", waiting.collect());
    let active = session.active_tools.iter().map(|tool| {
        let place = if tool.job_id.is_some() { ", in the background" } else { "" };
        format!(
            "{} {} ({}{place})",
            tool.name,
            tool.intent.as_deref().unwrap_or_default(),
            format::age(tool.started_at)
        )
    });
    add("running", active.collect());
    let recent = session.recent_tools.iter().map(|tool| {
        let mark = if tool.is_error { paint(BAD, "✗") } else { "✓".to_owned() };
        format!(
            "{mark} {} {} ({})",
            tool.name,
            tool.intent.as_deref().unwrap_or_default(),
            format::duration(tool.duration_ms)
        )
    });
    add("recent", recent.collect());
    add(
        "todos",
        session.todos.iter().map(|todo| format!("{:11} {}: {}", todo.status, todo.phase, todo.content)).collect(),
    );
    add("subagents", session.subagents.iter().map(Subagent::summary).collect());
    match &session.result {
        Some(result) => add("result", vec![result.to_string()]),
        None => add("latest", some(&session.last_text)),
    }
    lines.join("\n")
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
    let origin =
        format!("from {} in {}", worktree.base.as_deref().unwrap_or("an unknown base"), format::path(&worktree.repo));
    let origin =
        origin + &worktree.into.as_ref().map(|into| format!(", for {}", format::path(into))).unwrap_or_default();
    let hint = format!("`lemon-omp diff {0}` shows the work, `lemon-omp merge {0}` merges it", worktree.name());
    [worktree.summary(), origin].into_iter().chain((worktree.kept != Some(false)).then_some(hint)).collect()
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
    let (memory, peak) = (format::size(memory_bytes), format::size(peak_memory_bytes));
    format!("processes {processes}, memory {memory} (at most {peak}), CPU {}", format::duration(cpu_ms))
}

pub fn approvals(session: &Snapshot) -> String {
    let (mode, counts) = (session.approval_mode.map_or("omp's own mode", |mode| mode.as_str()), &session.approvals);
    format!("{mode}: {} approved, {} denied, {} timed out", counts.approved, counts.denied, counts.expired)
}
