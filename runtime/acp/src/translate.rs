//! Our data in ACP's terms, and a prompt in ours.

use agent_client_protocol::v1::schema as acp;
use lemon_omp_protocol::api::{
    ApprovalMode, ApprovalRequest, ChatMessage, FileChange, LimitKind, Model, Offer, Prompt, Role, Snapshot, Thinking,
    Todo, ToolUpdate, TurnOutcome,
};
use lemon_omp_protocol::text::Untrusted;

use lemon_omp_present::phrases;

pub const MODEL: &str = "model";
pub const THINKING: &str = "thinking";
pub const MODE: &str = "mode";

const MODES: [(ApprovalMode, &str, &str); 3] = [
    (ApprovalMode::AlwaysAsk, "Always ask", "Asks before commands and before writes"),
    (ApprovalMode::Write, "Allow writes", "Asks before commands"),
    (ApprovalMode::Yolo, "Allow everything", "Never asks"),
];

pub fn chunk(text: &str) -> acp::ContentChunk {
    acp::ContentChunk::new(text.to_owned().into())
}

/// Text that an editor's Markdown must leave as it is.
fn verbatim(text: &str) -> acp::ToolCallContent {
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n')).into()
}

/// An embedded file that would make it too long is named instead, and omp reads it from the disk.
pub fn prompt(blocks: &[acp::ContentBlock]) -> Result<Prompt, String> {
    let mention = |uri: &str| match url::Url::parse(uri).ok().and_then(|url| url.to_file_path().ok()) {
        Some(path) => format!(" @\"{}\" ", path.display()),
        None => format!(" {uri} "),
    };
    let text = |embeds: bool| -> Result<String, String> {
        let part = |block: &acp::ContentBlock| match block {
            acp::ContentBlock::Text(content) => Ok(content.text.clone()),
            acp::ContentBlock::ResourceLink(link) => Ok(mention(&link.uri)),
            acp::ContentBlock::Resource(acp::EmbeddedResource {
                resource: acp::EmbeddedResourceResource::TextResourceContents(file),
                ..
            }) => Ok(match embeds || !file.uri.starts_with("file:") {
                true => format!("\n<context uri={:?}>\n{}\n</context>\n", file.uri, file.text),
                false => mention(&file.uri),
            }),
            _ => Err("can hold only text, links and embedded text".to_owned()),
        };
        blocks.iter().map(part).collect()
    };
    let whole = text(true)?;
    Prompt::try_from(if whole.len() <= Prompt::MAX_BYTES { whole } else { text(false)? })
        .map_err(|rule| rule.to_string())
}

/// `None` for a turn that failed.
pub fn stop_reason(session: &Snapshot) -> Option<acp::StopReason> {
    match (session.outcome()?, session.limit) {
        (TurnOutcome::Error, _) => None,
        (TurnOutcome::Completed, _) => Some(acp::StopReason::EndTurn),
        (TurnOutcome::Aborted, Some(LimitKind::Turns)) => Some(acp::StopReason::MaxTurnRequests),
        (TurnOutcome::Aborted, Some(_)) => Some(acp::StopReason::MaxTokens),
        (TurnOutcome::Aborted, None) => Some(acp::StopReason::Cancelled),
    }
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

/// `diffs` are the changes that the call makes to files.
pub fn tool(call: ToolUpdate, mut diffs: Vec<acp::ToolCallContent>) -> acp::SessionUpdate {
    let id = call.id.to_string();
    if let Some(name) = call.name {
        let title = call.subject.map_or(name.to_string(), |subject| format!("{name}: {}", subject.line(120)));
        let input = call.arguments.and_then(|arguments| arguments.read::<serde_json::Value>().ok());
        let started = acp::ToolCall::new(id, title).kind(kind(&name)).status(acp::ToolCallStatus::InProgress);
        return acp::SessionUpdate::ToolCall(started.raw_input(input).content(diffs));
    }
    diffs.retain(|_| call.is_error != Some(true));
    diffs.extend(call.output.and_then(Untrusted::unless_blank).map(|output| verbatim(&output)));
    let status = call
        .is_error
        .map(|is_error| if is_error { acp::ToolCallStatus::Failed } else { acp::ToolCallStatus::Completed });
    acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(
        id,
        acp::ToolCallUpdateFields::new().status(status).content(diffs),
    ))
}

/// There is no lasting denial, so that option is not offered.
pub fn permission(
    session: acp::SessionId,
    request: &ApprovalRequest,
    mut diffs: Vec<acp::ToolCallContent>,
) -> acp::RequestPermissionRequest {
    use acp::PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
    let action = &request.action;
    let id = action.tool_call_id.as_deref().filter(|_| request.agent_id.is_none()).unwrap_or(&request.approval_id);
    diffs.push(verbatim(&action.details));
    let fields = acp::ToolCallUpdateFields::new().title(request.question()).kind(kind(&action.tool)).content(diffs);
    let mut options = vec![
        acp::PermissionOption::new("allow_once", "Allow once", AllowOnce),
        acp::PermissionOption::new("allow_always", "Allow this very call for the session", AllowAlways),
        acp::PermissionOption::new("reject_once", "Reject", RejectOnce),
    ];
    options.retain(|option| option.kind != AllowAlways || action.complete);
    acp::RequestPermissionRequest::new(session, acp::ToolCallUpdate::new(id.to_owned(), fields), options)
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
    acp::SessionUpdate::Plan(acp::Plan::new(
        todos.iter().filter(|todo| &*todo.status != "abandoned").map(entry).collect(),
    ))
}

pub fn commands(offer: &Offer) -> acp::SessionUpdate {
    let commands =
        offer.commands.iter().map(|it| acp::AvailableCommand::new(it.name.to_string(), it.description.to_string()));
    acp::SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands.collect()))
}

pub fn modes(session: &Snapshot) -> Option<acp::SessionModeState> {
    let modes =
        MODES.map(|(mode, name, about)| acp::SessionMode::new(mode.as_str(), name).description(about.to_owned()));
    Some(acp::SessionModeState::new(session.approval_mode?.as_str(), modes.into()))
}

pub fn options(session: &Snapshot, models: &[Model]) -> Vec<acp::SessionConfigOption> {
    use acp::SessionConfigOptionCategory as Category;
    let select = |id: &'static str, name, category, current: &str, mut choices: Vec<acp::SessionConfigSelectOption>| {
        if !choices.iter().any(|choice| &*choice.value.0 == current) {
            choices.insert(0, acp::SessionConfigSelectOption::new(current.to_owned(), current));
        }
        acp::SessionConfigOption::select(id, name, current.to_owned(), choices).category(Some(category))
    };
    let model = |it: &Model| {
        acp::SessionConfigSelectOption::new(it.selector.to_string(), it.selector.to_string())
            .description(phrases::price(it))
    };
    let levels = Thinking::WORDS.iter().map(|level| acp::SessionConfigSelectOption::new(*level, *level)).collect();
    let modes = MODES.map(|(mode, name, about)| {
        acp::SessionConfigSelectOption::new(mode.as_str(), name).description(about.to_owned())
    });
    let options = [
        session.approval_mode.map(|mode| select(MODE, "Approvals", Category::Mode, mode.as_str(), modes.into())),
        session
            .model
            .as_ref()
            .map(|current| select(MODEL, "Model", Category::Model, current, models.iter().map(model).collect())),
        Some(select(
            THINKING,
            "Thinking",
            Category::ThoughtLevel,
            session.thinking.as_deref().unwrap_or("off"),
            levels,
        )),
    ];
    options.into_iter().flatten().collect()
}

/// A stored message, as the editor would have seen it.
pub fn replay(message: ChatMessage) -> Vec<acp::SessionUpdate> {
    let text = Untrusted::from(message.text()).unless_blank();
    let said = match message.role {
        Role::User => text.map(|text| acp::SessionUpdate::UserMessageChunk(chunk(&text))),
        Role::Assistant => text.map(|text| acp::SessionUpdate::AgentMessageChunk(chunk(&text))),
        Role::Tool => {
            let id = message.tool_call_id.unwrap_or_default().into();
            Some(tool(ToolUpdate { id, output: text, is_error: Some(false), ..ToolUpdate::default() }, Vec::new()))
        }
        Role::Developer => None,
    };
    let calls = message.tool_calls.into_iter().map(|call| {
        let (name, arguments) = (Some(call.function.name.into()), serde_json::from_str(&call.function.arguments).ok());
        tool(ToolUpdate { id: call.id.into(), name, arguments, ..ToolUpdate::default() }, Vec::new())
    });
    said.into_iter().chain(calls).collect()
}
