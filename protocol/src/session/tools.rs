//! Tool calls, and the todo list that one of them keeps.

use super::Session;
use crate::api::{ActiveTool, Entry, RecentTool, Todo, ToolUpdate, Update, limits};
use crate::omp::frame::{TodoPhase, ToolArguments, ToolEnd, ToolStart};
use crate::omp::message::Message;
use crate::text::Untrusted;

impl Session {
    /// The latest call that has not gone to the background.
    pub(super) fn foreground_tool(&self) -> Option<&ActiveTool> {
        self.snapshot.active_tools.iter().rev().find(|tool| tool.job_id.is_none())
    }

    pub(super) fn on_tool_start(&mut self, call: ToolStart) {
        let name = call.tool_name.line(limits::TOOL_NAME);
        let ToolArguments { command, pattern, query, path } = call.args.read().unwrap_or_default();
        let intent = call.intent.and_then(Untrusted::unless_blank);
        let subject = command.or(pattern).or(query).or(path);
        self.snapshot.tool_calls += 1;
        if self.snapshot.active_tools.len() < limits::ACTIVE_TOOLS {
            self.snapshot.active_tools.push(ActiveTool {
                id: call.tool_call_id.line(limits::NAME),
                name: name.clone(),
                intent: intent.as_ref().or(subject.as_ref()).map(|text| text.line(limits::INTENT)),
                started_at: self.now.unix_ms,
                job_id: None,
            });
        }
        let subject = subject.or(intent).map(|text| text.ends(limits::TOOL_OUTPUT));
        self.tell_client(|| {
            Update::Tool(ToolUpdate {
                id: call.tool_call_id,
                name: Some(name.clone()),
                subject: subject.as_ref().map(|text| text.head(limits::TRANSCRIPT_MESSAGE)),
                arguments: Some(call.args),
                ..ToolUpdate::default()
            })
        });
        self.log(Entry::ToolStart { name, subject });
        self.changed();
    }

    pub(super) fn on_tool_end(&mut self, call: ToolEnd) {
        let details = call.result.details;
        if &*call.tool_name == "todo"
            && let Some(phases) = details.phases
        {
            self.replace_todos(&phases);
        }
        let job = details.job.filter(|job| job.state == "running");
        if job.is_some() {
            self.omp.note_background_work();
        }
        self.log(Entry::ToolEnd {
            name: call.tool_name.line(limits::TOOL_NAME),
            is_error: call.is_error,
            in_background: job.is_some(),
            output: call.result.content.ends(limits::TOOL_OUTPUT),
        });
        let id = call.tool_call_id.line(limits::NAME);
        self.tell_client(|| {
            Update::Tool(ToolUpdate {
                id: call.tool_call_id,
                output: Some(call.result.content),
                is_error: Some(call.is_error),
                ..ToolUpdate::default()
            })
        });
        if let Some(at) = self.snapshot.active_tools.iter().position(|tool| tool.id == id) {
            match job {
                Some(job) => self.snapshot.active_tools[at].job_id = Some(job.job_id.line(limits::NAME)),
                None => self.retire_tool(at, call.is_error),
            }
        }
        self.changed();
    }

    /// The output of a command that went to the background comes as a message of its own.
    pub(super) fn on_jobs_delivered(&mut self, message: &Message) {
        let mut name = Untrusted::new("background job");
        for job in &message.details.jobs {
            let started_the_job = |tool: &ActiveTool| tool.job_id.as_ref() == Some(&job.job_id);
            if let Some(at) = self.snapshot.active_tools.iter().position(started_the_job) {
                name = self.snapshot.active_tools[at].name.clone();
                self.retire_tool(at, false);
            }
        }
        if message.custom_type.as_deref() == Some("async-result") {
            let output = message.text.ends(limits::TOOL_OUTPUT);
            self.log(Entry::ToolEnd { name, is_error: false, in_background: false, output });
            self.changed();
        }
    }

    fn retire_tool(&mut self, at: usize, is_error: bool) {
        let ActiveTool { name, intent, started_at, .. } = self.snapshot.active_tools.remove(at);
        let duration_ms = self.now.unix_ms.saturating_sub(started_at);
        self.snapshot.recent_tools.insert(0, RecentTool { name, intent, is_error, duration_ms });
        self.snapshot.recent_tools.truncate(limits::RECENT_TOOLS);
        self.changed();
    }

    pub(super) fn replace_todos(&mut self, phases: &[TodoPhase]) {
        let todos = phases.iter().flat_map(|phase| {
            phase.tasks.iter().map(|task| Todo {
                phase: phase.name.line(limits::PHASE),
                content: task.content.line(limits::TODO),
                status: task.status.line(limits::TOOL_NAME),
            })
        });
        self.snapshot.todos = todos.take(limits::TODOS).collect();
    }
}
