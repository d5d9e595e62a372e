//! The children of omp's `task` tool: their rows in the snapshot, and their cost where the bridge does not report it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Reply, Session, Ticket};
use crate::api::{
    Code, Dollars, Entry, Millis, Remedy, Snapshot, Subagent, SubagentTool, SubagentUsage, Usage, limits,
};
use crate::omp::bridge::CallReport;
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

impl Child {
    /// omp's figures are running totals; one that falls belongs to a new run under the same id.
    fn take_new_usage(&mut self, progress: &Progress) -> Usage {
        let tokens = progress.tokens.unwrap_or(self.counted_tokens);
        let cost = progress.cost.unwrap_or(self.counted_cost);
        let new_usage = Usage {
            total_tokens: tokens.checked_sub(self.counted_tokens).unwrap_or(tokens),
            cost: cost.checked_sub(self.counted_cost).unwrap_or(cost),
            ..Usage::default()
        };
        self.counted_tokens = tokens;
        self.counted_cost = cost;
        new_usage
    }
}

impl Session {
    pub(super) fn on_lifecycle(&mut self, event: Lifecycle) {
        let now = self.now.unix_ms;
        let id = event.id.line(limits::NAME);
        let has_ended = &*event.status != "started";
        let Some(child) = self.find_or_add_child(&id, event.session_file) else { return };
        child.has_ended = has_ended;
        if has_ended {
            self.on_agent_gone(Some(id.clone()));
        }
        let status = event.status.line(limits::TOOL_NAME);
        self.log(Entry::Notice { text: format!("Subagent {id} {status}").into() });
        if let Some(row) = find_or_add_row(&mut self.snapshot, &id, now) {
            set_origin(row, event.index, event.agent, event.parent_tool_call_id);
            set_unless_blank(&mut row.description, event.description, limits::ACTIVITY);
            if has_ended {
                finish(row, status, now);
            } else {
                row.status = Untrusted::new("running");
                row.ended_at = None;
            }
        }
        self.changed();
    }

    pub(super) fn on_progress(&mut self, report: ProgressReport) {
        let progress = report.progress;
        let id = progress.id.line(limits::NAME);
        let Some(child) = self.find_or_add_child(&id, report.session_file) else { return };
        let has_ended = child.has_ended;
        let usage = child.take_new_usage(&progress);
        let has_new_usage = usage != Usage::default();
        if has_new_usage && !self.omp.bridge().counts_calls {
            self.count_usage_of_child(&id, &progress, usage);
        }
        // A late report must not bring back the row of a child that has ended.
        let may_have_row = !has_ended || self.snapshot.subagents.iter().any(|row| row.id == id);
        if may_have_row && let Some(row) = find_or_add_row(&mut self.snapshot, &id, self.now.unix_ms) {
            set_origin(row, report.index, report.agent, report.parent_tool_call_id);
            set_progress(row, progress);
        }
        if has_new_usage {
            self.changed();
        } else {
            self.changed_slightly();
        }
    }

    fn count_usage_of_child(&mut self, id: &Untrusted, progress: &Progress, usage: Usage) {
        let selector = progress.resolved_model_identity.as_deref().or(self.snapshot.model.as_deref());
        let (provider, model) = selector.and_then(|selector| selector.split_once('/')).unwrap_or_default();
        self.count_call(CallReport {
            subagent: Some(id.clone()),
            provider: Untrusted::new(provider),
            model: Untrusted::new(model),
            usage,
            ..CallReport::default()
        });
    }

    /// A full table forgets a child that has ended, and never a running one.
    fn find_or_add_child(&mut self, id: &Untrusted, file: Option<PathBuf>) -> Option<&mut Child> {
        if self.children.len() >= MAX_CHILDREN && !self.children.contains_key(id) {
            let (ended, _) = self.children.iter().find(|(_, child)| child.has_ended)?;
            self.children.remove(&ended.clone());
        }
        self.omp.note_background_work();
        let child = self.children.entry(id.clone()).or_default();
        if file.is_some() {
            child.file = file;
        }
        Some(child)
    }

    pub(super) fn locate_subagent(&mut self, ticket: Ticket, id: &str) {
        let file = self.children.get(&Untrusted::new(id)).and_then(|child| child.file.clone());
        let parent = &self.snapshot.id;
        let answer = match file {
            Some(file) => Ok(Reply::Located(file)),
            None => Err(Code::Rejected
                .error(format!("session {parent} has no subagent {id:?}"))
                .remedy(Remedy::ListSubagents)
                .session(parent)),
        };
        self.callers.answer(ticket, answer);
    }
}

/// A full table gives up its oldest finished row, and never a running one.
fn find_or_add_row<'a>(snapshot: &'a mut Snapshot, id: &Untrusted, now: Millis) -> Option<&'a mut Subagent> {
    let rows = &mut snapshot.subagents;
    if !rows.iter().any(|row| row.id == *id) {
        if rows.len() >= limits::SUBAGENTS {
            let oldest_finished = rows.iter().position(|row| row.ended_at.is_some())?;
            rows.remove(oldest_finished);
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

fn set_unless_blank(field: &mut Option<Untrusted>, text: Option<Untrusted>, limit: usize) {
    if let Some(text) = text.and_then(Untrusted::unless_blank) {
        *field = Some(text.line(limit));
    }
}

fn set_origin(row: &mut Subagent, index: Option<u64>, agent: Option<Untrusted>, parent_call: Option<Untrusted>) {
    row.index = index.or(row.index);
    set_unless_blank(&mut row.agent, agent, limits::TOOL_NAME);
    set_unless_blank(&mut row.parent_tool_call_id, parent_call, limits::NAME);
}

fn set_progress(row: &mut Subagent, mut progress: Progress) {
    let is_running = row.ended_at.is_none();
    let description = match progress.description {
        None if row.description.is_none() => progress.assignment,
        description => description,
    };
    set_unless_blank(&mut row.description, description, limits::ACTIVITY);
    set_unless_blank(&mut row.model, progress.resolved_model_identity.or(progress.resolved_model), limits::NAME);
    let activity = match (progress.current_tool, progress.last_intent) {
        (Some(tool), Some(intent)) => Some(format!("{tool}: {intent}").into()),
        (tool, intent) => tool.or(intent),
    };
    row.activity = if is_running { activity.map(|text| text.line(limits::ACTIVITY)) } else { None };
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
    let text = progress.summary.unwrap_or_else(|| progress.recent_output.join("\n").into());
    if let Some(text) = text.unless_blank() {
        row.last_text = Some(text.head(limits::CHILD_TEXT));
    }
    if let Some(retry) = progress.retry_failure.or(progress.retry_state) {
        row.error = Some(retry.error_message.head(limits::ERROR));
    } else if is_running {
        row.error = None;
    }
}

fn finish(row: &mut Subagent, status: Untrusted, now: Millis) {
    if &*status == "failed" && row.error.is_none() {
        row.error = Some(Untrusted::new("omp gave no reason; the subagent's transcript may have one"));
    }
    row.status = status;
    row.ended_at = Some(now);
    row.activity = None;
}

pub(super) fn abort_running(snapshot: &mut Snapshot, now: Millis) {
    for row in snapshot.subagents.iter_mut().filter(|row| row.ended_at.is_none()) {
        finish(row, Untrusted::new("aborted"), now);
    }
}
