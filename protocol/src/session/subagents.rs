//! The children of omp's `task` tool: their rows in the snapshot, and their cost where the bridge does not report it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Effect, Reply, Session, Ticket};
use crate::api::{Code, Dollars, Entry, Millis, Snapshot, Subagent, SubagentTool, SubagentUsage, Usage, limits};
use crate::omp::frame::{Lifecycle, Progress, ProgressReport};
use crate::text::Untrusted;

const MAX_CHILDREN: usize = 10_000;

/// Every child by id, also those that have no row, so that none is counted twice or missed.
pub(super) type Children = BTreeMap<Untrusted, Child>;

#[derive(Debug, Default)]
pub(super) struct Child {
    file: Option<PathBuf>,
    counted_tokens: u64,
    counted_cost: Dollars,
    has_ended: bool,
}

impl Session {
    pub(super) fn on_lifecycle(&mut self, event: Lifecycle) {
        let now = self.now.unix_ms;
        let id = event.id.line(limits::NAME);
        let has_ended = &*event.status != "started";
        let Some(child) = self.child(&id, event.session_file) else { return };
        child.has_ended = has_ended;
        if has_ended {
            self.on_agent_gone(Some(id.clone()));
        }
        let status = event.status.line(limits::TOOL_NAME);
        self.effects.push(Effect::Log(Entry::Notice { text: format!("Subagent {id} {status}").into() }));
        if let Some(row) = row(&mut self.snapshot, &id, now) {
            place(row, event.index, event.agent, event.parent_tool_call_id);
            replace(&mut row.description, event.description, limits::ACTIVITY);
            if has_ended {
                finish(row, status, now);
            } else {
                (row.status, row.ended_at) = (Untrusted::new("running"), None);
            }
        }
        self.changed();
    }

    pub(super) fn on_progress(&mut self, report: ProgressReport) {
        let progress = report.progress;
        let id = progress.id.line(limits::NAME);
        let Some(child) = self.child(&id, report.session_file) else { return };
        let has_ended = child.has_ended;
        // The figures are running totals; one that falls belongs to a new run under the same id.
        let (tokens, cost) =
            (progress.tokens.unwrap_or(child.counted_tokens), progress.cost.unwrap_or(child.counted_cost));
        let more = Usage {
            total_tokens: tokens.checked_sub(child.counted_tokens).unwrap_or(tokens),
            cost: cost.checked_sub(child.counted_cost).unwrap_or(cost),
            ..Usage::default()
        };
        (child.counted_tokens, child.counted_cost) = (tokens, cost);
        if !self.omp.bridge().counts_calls && more != Usage::default() {
            let selector = progress.resolved_model_identity.clone().or(self.snapshot.model.clone()).unwrap_or_default();
            let (provider, model) = selector.split_once('/').unwrap_or_default();
            self.count_call(Some(id.clone()), &Untrusted::new(provider), &Untrusted::new(model), more);
        }
        if (!has_ended || self.snapshot.subagents.iter().any(|row| row.id == id))
            && let Some(row) = row(&mut self.snapshot, &id, self.now.unix_ms)
        {
            place(row, report.index, report.agent, report.parent_tool_call_id);
            update(row, progress);
        }
        if more == Usage::default() { self.changed_slightly() } else { self.changed() }
    }

    fn child(&mut self, id: &Untrusted, file: Option<PathBuf>) -> Option<&mut Child> {
        if self.children.len() >= MAX_CHILDREN && !self.children.contains_key(id) {
            self.children.extract_if(.., |_, child| child.has_ended).next()?;
        }
        let child = self.children.entry(id.clone()).or_default();
        self.omp.note_background_work();
        child.file = file.or(child.file.take());
        Some(child)
    }

    pub(super) fn locate_subagent(&mut self, ticket: Ticket, id: &str) {
        let file = self.children.get(&Untrusted::new(id)).and_then(|child| child.file.clone());
        let unknown = || {
            let parent = &self.snapshot.id;
            Code::Rejected
                .error(format!("session {parent} has no subagent {id:?}"))
                .hint(format!("`lemon-omp show {parent}` lists them"))
        };
        let answer = file.map(Reply::Located).ok_or_else(unknown);
        self.callers.answer(ticket, answer);
    }
}

/// A full table gives up its oldest finished row, and never a running one.
fn row<'a>(snapshot: &'a mut Snapshot, id: &Untrusted, now: Millis) -> Option<&'a mut Subagent> {
    let rows = &mut snapshot.subagents;
    if !rows.iter().any(|row| row.id == *id) {
        if rows.len() >= limits::SUBAGENTS {
            rows.remove(rows.iter().position(|row| row.ended_at.is_some())?);
        }
        rows.push(Subagent {
            id: id.clone(),
            status: Untrusted::new("running"),
            started_at: now,
            ..Subagent::default()
        });
    }
    rows.iter_mut().find(|row| row.id == *id)
}

fn replace(field: &mut Option<Untrusted>, news: Option<Untrusted>, limit: usize) {
    if let Some(text) = news.and_then(Untrusted::unless_blank) {
        *field = Some(text.line(limit));
    }
}

fn place(row: &mut Subagent, index: Option<u64>, agent: Option<Untrusted>, parent_call: Option<Untrusted>) {
    row.index = index.or(row.index);
    replace(&mut row.agent, agent, limits::TOOL_NAME);
    replace(&mut row.parent_tool_call_id, parent_call, limits::NAME);
}

fn update(row: &mut Subagent, mut progress: Progress) {
    let fallback = progress.assignment.filter(|_| row.description.is_none());
    replace(&mut row.description, progress.description.or(fallback), limits::ACTIVITY);
    replace(&mut row.model, progress.resolved_model_identity.or(progress.resolved_model), limits::NAME);
    let activity = match (progress.current_tool, progress.last_intent) {
        (Some(tool), Some(intent)) => Some(format!("{tool}: {intent}").into()),
        (tool, intent) => tool.or(intent),
    };
    row.activity = activity.filter(|_| row.ended_at.is_none()).map(|text| text.line(limits::ACTIVITY));
    row.tool_calls = progress.tool_count;
    let tools = progress.recent_tools.iter().take(limits::RECENT_TOOLS);
    row.recent_tools =
        tools.map(|call| SubagentTool { name: call.tool.line(limits::TOOL_NAME), ended_at: call.end_ms }).collect();
    row.usage = SubagentUsage {
        tokens: progress.tokens,
        cost: progress.cost,
        context_tokens: progress.context_tokens,
        context_window: progress.context_window,
    };
    row.duration_ms = progress.duration_ms.map(|milliseconds| milliseconds as u64);
    progress.recent_output.reverse();
    if let Some(text) = progress.summary.unwrap_or_else(|| progress.recent_output.join("\n").into()).unless_blank() {
        row.last_text = Some(text.head(limits::CHILD_TEXT));
    }
    let retry = progress.retry_failure.or(progress.retry_state).map(|retry| retry.error_message.head(limits::ERROR));
    row.error = retry.or(row.error.take().filter(|_| row.ended_at.is_some()));
}

fn finish(row: &mut Subagent, status: Untrusted, now: Millis) {
    if &*status == "failed" {
        row.error.get_or_insert_with(|| Untrusted::new("omp gave no reason; the subagent's transcript may have one"));
    }
    (row.status, row.ended_at, row.activity) = (status, Some(now), None);
}

pub(super) fn abort_running(snapshot: &mut Snapshot, now: Millis) {
    for row in snapshot.subagents.iter_mut().filter(|row| row.ended_at.is_none()) {
        finish(row, Untrusted::new("aborted"), now);
    }
}
