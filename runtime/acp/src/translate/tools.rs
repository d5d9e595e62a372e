//! Tool calls, and asking whether one may run.

use agent_client_protocol::v1::schema as acp;
use lemon_omp_protocol::api::{ApprovalRequest, Choice, FileChange, ToolUpdate};
use lemon_omp_protocol::text::Untrusted;
use serde_json::Value;

/// Text that an editor's Markdown must leave as it is.
fn verbatim(text: &str) -> acp::ToolCallContent {
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n')).into()
}

fn kind(tool: &str) -> acp::ToolKind {
    match tool {
        "read" => acp::ToolKind::Read,
        "write" | "edit" | "ast_edit" => acp::ToolKind::Edit,
        "grep" | "glob" | "find" | "ast_grep" => acp::ToolKind::Search,
        "bash" | "eval" => acp::ToolKind::Execute,
        "fetch" | "web_search" => acp::ToolKind::Fetch,
        "todo" => acp::ToolKind::Think,
        _ => acp::ToolKind::Other,
    }
}

pub fn diff(change: FileChange) -> acp::ToolCallContent {
    acp::Diff::new(change.path, change.new_text).old_text(change.old_text).into()
}

/// `diffs` are the changes that the call makes to files. Only the first update of a call has its name.
pub fn tool(call: ToolUpdate, diffs: Vec<acp::ToolCallContent>) -> acp::SessionUpdate {
    let id = call.id.to_string();
    if let Some(name) = call.name {
        let title = call.subject.map_or(name.to_string(), |subject| format!("{name}: {}", subject.line(120)));
        let input = call.arguments.and_then(|arguments| arguments.read::<Value>().ok());
        let started = acp::ToolCall::new(id, title).kind(kind(&name)).status(acp::ToolCallStatus::InProgress);
        return acp::SessionUpdate::ToolCall(started.raw_input(input).content(diffs));
    }
    let mut content = if call.is_error == Some(true) { Vec::new() } else { diffs };
    if let Some(output) = call.output.and_then(Untrusted::unless_blank) {
        content.push(verbatim(&output));
    }
    let status = match call.is_error {
        Some(true) => Some(acp::ToolCallStatus::Failed),
        Some(false) => Some(acp::ToolCallStatus::Completed),
        None => None,
    };
    let fields = acp::ToolCallUpdateFields::new().status(status).content(content);
    acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields))
}

/// There is no lasting denial, so that option is not offered.
pub fn permission(
    session: acp::SessionId,
    request: &ApprovalRequest,
    mut diffs: Vec<acp::ToolCallContent>,
) -> acp::RequestPermissionRequest {
    use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
    let action = &request.action;
    // The editor has not been shown a subagent's calls.
    let id: &str = match &action.tool_call_id {
        Some(id) if request.agent_id.is_none() => id,
        _ => &request.approval_id,
    };
    diffs.push(verbatim(&action.details));
    let fields = acp::ToolCallUpdateFields::new().title(request.question()).kind(kind(&action.tool)).content(diffs);
    let mut options = vec![acp::PermissionOption::new("allow_once", "Allow once", AllowOnce)];
    if action.complete {
        options.push(acp::PermissionOption::new("allow_always", "Allow this very call for the session", AllowAlways));
    }
    options.push(acp::PermissionOption::new("reject_once", "Reject", RejectOnce));
    acp::RequestPermissionRequest::new(session, acp::ToolCallUpdate::new(id.to_owned(), fields), options)
}

/// From the editor's answer to [`permission`]. Anything but a yes is a no.
pub fn choice(answer: &Value) -> Choice {
    let outcome = &answer["outcome"];
    if outcome["outcome"] != "selected" {
        return Choice::Deny;
    }
    match outcome["optionId"].as_str() {
        Some("allow_once") => Choice::ApproveOnce,
        Some("allow_always") => Choice::ApproveSession,
        _ => Choice::Deny,
    }
}
