//! Our data in ACP's terms, and a prompt in ours.

mod config;
mod prompt;
#[cfg(test)]
mod tests;
mod tools;

use std::time::{Duration, UNIX_EPOCH};

use agent_client_protocol::v1::schema as acp;
pub use config::{MODE, MODEL, THINKING, modes, options};
use lemon_omp_protocol::api::{
    ChatMessage, Class, Error, LimitKind, Model, Offer, Question, Role, Snapshot, StoredSession, Todo, ToolUpdate,
    TurnOutcome,
};
use lemon_omp_protocol::text::Untrusted;
pub use prompt::prompt;
pub use tools::{choice, diff, permission, tool};

/// The `data` of the error is ours, whole.
pub fn error(error: Error) -> agent_client_protocol::Error {
    let code = match error.class {
        Class::InvalidParams | Class::InvalidRequest => acp::ErrorCode::InvalidParams,
        Class::MethodNotFound => acp::ErrorCode::MethodNotFound,
        Class::NotFound => acp::ErrorCode::ResourceNotFound,
        _ => acp::ErrorCode::InternalError,
    };
    let message = error.details.hint.as_ref().map_or(error.to_string(), |hint| format!("{error}; {hint}"));
    agent_client_protocol::Error::new(i32::from(code), message).data(serde_json::json!(error))
}

pub fn chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.to_owned().into())
}

/// `None` for a turn that failed.
pub fn stop_reason(session: &Snapshot) -> Option<acp::StopReason> {
    if session.question.is_some() {
        return Some(acp::StopReason::EndTurn);
    }
    match (session.outcome()?, session.limit) {
        (TurnOutcome::Error, _) => None,
        (TurnOutcome::Completed, _) => Some(acp::StopReason::EndTurn),
        (TurnOutcome::Aborted, Some(LimitKind::Turns)) => Some(acp::StopReason::MaxTurnRequests),
        (TurnOutcome::Aborted, Some(_)) => Some(acp::StopReason::MaxTokens),
        (TurnOutcome::Aborted, None) => Some(acp::StopReason::Cancelled),
    }
}

pub fn question(question: &Question) -> acp::SessionUpdate {
    let ways = question.ways_to_answer();
    let text = format!("\n\n{}: {}\n\nAnswer with {ways}.\n\n", question.heading(), question.describe());
    acp::SessionUpdate::AgentMessageChunk(chunk(&text))
}

pub fn plan(todos: &[Todo]) -> acp::SessionUpdate {
    let entry = |todo: &Todo| {
        let status = match &*todo.status {
            "completed" => acp::PlanEntryStatus::Completed,
            "in_progress" => acp::PlanEntryStatus::InProgress,
            _ => acp::PlanEntryStatus::Pending,
        };
        acp::PlanEntry::new(todo.content.to_string(), acp::PlanEntryPriority::Medium, status)
    };
    let entries = todos.iter().filter(|todo| &*todo.status != "abandoned").map(entry).collect();
    acp::SessionUpdate::Plan(acp::Plan::new(entries))
}

pub fn commands(offer: &Offer) -> acp::SessionUpdate {
    let commands = offer
        .commands
        .iter()
        .map(|command| acp::AvailableCommand::new(command.name.to_string(), command.description.to_string()));
    acp::SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands.collect()))
}

/// What an editor that knows `before` must be told.
pub fn changes(before: &Snapshot, now: &Snapshot, models: &[Model]) -> Vec<acp::SessionUpdate> {
    let mut updates = Vec::new();
    if before.todos != now.todos {
        updates.push(plan(&now.todos));
    }
    if before.title != now.title
        && let Some(title) = &now.title
    {
        updates.push(acp::SessionUpdate::SessionInfoUpdate(acp::SessionInfoUpdate::new().title(title.to_string())));
    }
    let has_new_mode = before.approval_mode != now.approval_mode;
    if has_new_mode && let Some(mode) = now.approval_mode {
        updates.push(acp::SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.as_str())));
    }
    if has_new_mode || before.model != now.model || before.thinking != now.thinking {
        updates.push(acp::SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options(now, models))));
    }
    updates
}

pub fn stored_session(stored: &StoredSession, cwd: &str) -> acp::SessionInfo {
    let updated = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(stored.updated_at));
    acp::SessionInfo::new(stored.omp_session_id.to_string(), cwd)
        .title(stored.title.as_deref().map(str::to_owned))
        .updated_at(updated.to_string())
}

/// A stored message, as the editor would have seen it.
pub fn replay(message: ChatMessage) -> Vec<acp::SessionUpdate> {
    let mut updates = Vec::new();
    match (message.role, Untrusted::from(message.text()).unless_blank()) {
        (Role::User, Some(text)) => updates.push(acp::SessionUpdate::UserMessageChunk(chunk(&text))),
        (Role::Assistant, Some(text)) => updates.push(acp::SessionUpdate::AgentMessageChunk(chunk(&text))),
        (Role::Tool, output) => {
            let id = message.tool_call_id.unwrap_or_default().into();
            let ended = ToolUpdate { id, output, is_error: Some(false), ..ToolUpdate::default() };
            updates.push(tool(ended, Vec::new()));
        }
        (Role::User | Role::Assistant, None) | (Role::Developer, _) => {}
    }
    for call in message.tool_calls {
        let started = ToolUpdate {
            id: call.id.into(),
            name: Some(call.function.name.into()),
            arguments: serde_json::from_str(&call.function.arguments).ok(),
            ..ToolUpdate::default()
        };
        updates.push(tool(started, Vec::new()));
    }
    updates
}
