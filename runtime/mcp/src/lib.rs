//! The `omp` chat tool as an MCP server on stdio.

mod approvals;
mod elicitation;
mod questions;
mod server;

use std::path::PathBuf;

use lemon_omp_client::Target;
use lemon_omp_protocol::api::{ApprovalMode, Folder, OwnerKey, Result, failure};
use lemon_omp_settings::StateDir;
use lemon_omp_settings::options::{AreaOptions, absolute_folder};
use rmcp::ServiceExt;
use server::McpServer;

#[derive(clap::Args)]
pub struct McpArgs {
    /// The folder to work in, unless the model names another
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Whose sessions these are [default: mcp: and the folder]
    #[arg(long, value_name = "KEY")]
    owner: Option<OwnerKey>,
    /// The loosest approval mode that the model may choose: yolo, write or always-ask
    #[arg(long, value_name = "MODE")]
    min_approval_mode: Option<ApprovalMode>,
    #[command(flatten)]
    areas: AreaOptions,
}

impl McpArgs {
    pub async fn run(self, state_dir: &StateDir) -> Result<()> {
        let cwd = absolute_folder(&self.cwd)?;
        let mut target = Target::find(state_dir)?;
        let owner = match self.owner.or(target.connect.owner) {
            Some(owner) => owner,
            None => owner_of_folder(&cwd)?,
        };
        target.connect.owner = Some(owner);
        target.connect.share_history = true;
        target.connect.min_approval_mode = self.min_approval_mode;
        target.connect.cwd = Some(cwd.clone());
        target.connect.folders = self.areas.areas()?;
        let service = McpServer::new(target, cwd).serve(rmcp::transport::stdio()).await.map_err(failure)?;
        service.waiting().await.map_err(failure)?;
        Ok(())
    }
}

fn owner_of_folder(cwd: &Folder) -> Result<OwnerKey> {
    let key = format!("mcp:{cwd}");
    key.parse().map_err(|rule| failure(format!("the folder cannot name the owner: it {rule}")).hint("give --owner"))
}
