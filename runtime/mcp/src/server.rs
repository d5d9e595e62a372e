//! MCP's requests, as calls of the chat tool.

use std::borrow::Cow;
use std::sync::Arc;

use lemon_omp_actors::chat::{self, QuestionsPutBy, Reply};
use lemon_omp_client::{Client, Target, stderr};
use lemon_omp_protocol::api::{Folder, Result, Snapshot, Task};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::{Mutex, mpsc, watch};

use crate::elicitation;

pub struct McpServer {
    target: Target,
    cwd: Folder,
    client: Mutex<Option<Client>>,
}

impl McpServer {
    pub fn new(target: Target, cwd: Folder) -> Self {
        Self { target, cwd, client: Mutex::default() }
    }

    /// An editor keeps its server for days, so a daemon that has gone is reached afresh.
    async fn client(&self, peer: &Peer<RoleServer>) -> Result<Client> {
        let mut known = self.client.lock().await;
        if let Some(client) = known.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let (sender, events) = mpsc::unbounded_channel();
        let client = self.target.connect_or_start(Some(&sender), stderr::log_daemon_start).await?;
        tokio::spawn(elicitation::relay(client.clone(), events, peer.clone()));
        *known = Some(client.clone());
        Ok(client)
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lemon-omp", env!("CARGO_PKG_VERSION")))
    }

    /// In later versions a server can ask only within a call, and a worker may need approval between two.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::V_2025_11_25).into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(vec![Tool::new(chat::NAME, chat::DESCRIPTION, chat::schema())]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != chat::NAME {
            return Err(ErrorData::invalid_params(format!("the only tool is {}", chat::NAME), None));
        }
        let omp =
            self.client(&context.peer).await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let arguments = serde_json::Value::Object(request.arguments.unwrap_or_default()).to_string();
        let (latest, updates) = watch::channel(String::new());
        let on_update = move |update: &Reply| {
            latest.send_replace(update.plain.to_string());
        };
        let tool = chat::Tool { omp, cwd: self.cwd.clone() };
        let put_by =
            if elicitation::is_supported(&context.peer) { QuestionsPutBy::Host } else { QuestionsPutBy::Model };
        let call = tool.call_with(put_by, &arguments, on_update, context.ct.cancelled());
        let (reply, ()) = tokio::join!(call, report_progress(updates, &context));
        Ok(tool_result(&reply).into())
    }
}

/// Until the call ends. A slow client skips to the latest update.
async fn report_progress(mut updates: watch::Receiver<String>, context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let mut count = 0.0;
    while updates.changed().await.is_ok() {
        count += 1.0;
        let message = updates.borrow_and_update().clone();
        let progress = ProgressNotificationParam::new(token.clone(), count).with_message(message);
        if let Err(error) = context.peer.notify_progress(progress).await {
            stderr::log(format!("cannot report progress: {error}"));
            return;
        }
    }
}

fn tool_result(reply: &Reply) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(reply.text.clone())]);
    result.structured_content = Some(for_the_model(reply));
    result.meta = serde_json::from_value(json!({"lemon-omp/details": reply.details})).ok();
    result.is_error = Some(reply.is_error);
    result
}

/// Some clients give the model this in place of the text, so it holds nothing of omp's outside the fence. The whole
/// details go in `_meta`.
fn for_the_model(Reply { text, details, .. }: &Reply) -> serde_json::Value {
    json!({
        "action": details.action,
        "session": details.session.as_ref().map(outline),
        "sessions": details.sessions.as_ref().map(|sessions| sessions.iter().map(outline).collect::<Vec<_>>()),
        "tasks": details.tasks.iter().map(task_outline).collect::<Vec<_>>(),
        "reason": details.reason,
        "error": details.error,
        "text": text,
    })
}

fn outline(session: &Arc<Snapshot>) -> serde_json::Value {
    json!({"id": session.id, "status": session.status, "lastTurn": session.last_turn, "usage": session.usage})
}

fn task_outline(task: &Task) -> serde_json::Value {
    json!({"id": task.id, "name": task.name, "state": task.state, "check": task.check, "usage": task.usage})
}
