//! The `omp` chat tool as an MCP server on stdio.

mod approvals;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use lemon_omp_actors::chat::{self, Reply};
use lemon_omp_protocol::api::{ApprovalMode, Folder, OwnerKey, Result, Snapshot};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::sync::{Mutex, mpsc, watch};

use lemon_omp_client::{Client, Target};
use lemon_omp_protocol::api::failure;
use lemon_omp_settings::StateDir;

#[derive(clap::Args)]
pub struct Mcp {
    /// The folder to work in, unless the model names another
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Whose sessions these are [default: mcp: and the folder]
    #[arg(long, value_name = "KEY")]
    owner: Option<OwnerKey>,
    /// The loosest approval mode that the model may choose: yolo, write or always-ask
    #[arg(long, value_name = "MODE")]
    min_approval_mode: Option<ApprovalMode>,
}

impl Mcp {
    pub async fn run(self, state_dir: &StateDir) -> Result<()> {
        let cwd = lemon_omp_settings::options::absolute_folder(&self.cwd)?;
        let mut target = Target::find(state_dir)?;
        let connect = &mut target.connect;
        let by_folder = || {
            format!("mcp:{cwd}")
                .parse()
                .map_err(|rule| failure(format!("the folder cannot name the owner: it {rule}")).hint("give --owner"))
        };
        connect.owner = Some(self.owner.or(connect.owner.take()).map_or_else(by_folder, Ok)?);
        connect.share_history = true;
        connect.min_approval_mode = self.min_approval_mode;
        let server = Server { target, cwd, client: Mutex::default() };
        server.serve(rmcp::transport::stdio()).await.map_err(failure)?.waiting().await.map(drop).map_err(failure)
    }
}

struct Server {
    target: Target,
    cwd: Folder,
    client: Mutex<Option<Client>>,
}

impl Server {
    /// An editor keeps its server for days, so a daemon that has gone is reached afresh.
    async fn client(&self, peer: &Peer<RoleServer>) -> Result<Client> {
        let mut known = self.client.lock().await;
        if let Some(client) = known.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let (sender, events) = mpsc::unbounded_channel();
        let client =
            self.target.reach(Some(&sender), |pid| eprintln!("started the lemon-omp daemon (pid {pid})")).await?;
        tokio::spawn(approvals::relay(client.clone(), events, peer.clone()));
        Ok(known.insert(client).clone())
    }
}

impl ServerHandler for Server {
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
        let (latest, mut updates) = watch::channel(String::new());
        let tool = chat::Tool { omp, cwd: self.cwd.clone() };
        let call = tool.call(
            &arguments,
            move |update: &Reply| _ = latest.send(update.plain.to_string()),
            context.ct.cancelled(),
        );
        let report = async {
            let mut count = 0.0;
            while let (Ok(()), Some(token)) = (updates.changed().await, context.meta.get_progress_token()) {
                count += 1.0;
                let progress =
                    ProgressNotificationParam::new(token, count).with_message(updates.borrow_and_update().clone());
                let _ = context.peer.notify_progress(progress).await;
            }
        };
        let (reply, ()) = tokio::join!(call, report);
        let mut result = CallToolResult::success(vec![ContentBlock::text(reply.text.clone())]);
        result.structured_content = Some(for_the_model(&reply));
        result.meta = serde_json::from_value(json!({"lemon-omp/details": reply.details})).ok();
        result.is_error = Some(reply.is_error);
        Ok(result.into())
    }
}

/// Some clients give the model this in place of the text, so it holds nothing of omp's outside the fence. The whole
/// details go in `_meta`.
fn for_the_model(Reply { text, details, .. }: &Reply) -> serde_json::Value {
    let outline = |session: &Arc<Snapshot>| json!({"id": session.id, "status": session.status, "lastTurn": session.last_turn, "usage": session.usage});
    json!({
        "action": details.action,
        "session": details.session.as_ref().map(outline),
        "sessions": details.sessions.as_ref().map(|sessions| sessions.iter().map(outline).collect::<Vec<_>>()),
        "reason": details.reason,
        "error": details.error,
        "text": text,
    })
}
