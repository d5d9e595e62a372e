//! Approvals as elicitations.

use std::collections::HashMap;
use std::sync::Arc;

use lemon_omp_client::{Client, stderr};
use lemon_omp_protocol::api::params::{GetApprovals, Resolve};
use lemon_omp_protocol::api::{ApprovalId, ApprovalRequest, Choice, Result};
use rmcp::model::{ClientResult, ElicitationAction};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::elicitation::elicit;

pub struct Approvals {
    client: Client,
    peer: Peer<RoleServer>,
    /// Dropping a sender withdraws its elicitation.
    open: HashMap<ApprovalId, oneshot::Sender<()>>,
}

impl Approvals {
    pub async fn with_pending(client: Client, peer: Peer<RoleServer>) -> Self {
        let mut approvals = Self { client, peer, open: HashMap::new() };
        // A caller that may not answer approvals is refused their list, and so asks about none.
        if let Ok(earlier) = approvals.client.call(GetApprovals {}).await {
            for row in earlier.pending {
                approvals.begin(row.request);
            }
        }
        approvals
    }

    pub fn begin(&mut self, request: Arc<ApprovalRequest>) {
        if self.open.contains_key(&request.approval_id) {
            return;
        }
        let (sender, withdrawn) = oneshot::channel();
        self.open.insert(request.approval_id.clone(), sender);
        let client = self.client.clone();
        let peer = self.peer.clone();
        tokio::spawn(async move {
            if let Err(error) = ask(&client, &peer, &request, withdrawn).await {
                stderr::log(format!("the MCP client did not decide {}: {error}", request.approval_id));
            }
        });
    }

    pub fn withdraw(&mut self, id: &ApprovalId) {
        self.open.remove(id);
    }
}

async fn ask(
    client: &Client,
    peer: &Peer<RoleServer>,
    request: &ApprovalRequest,
    withdrawn: oneshot::Receiver<()>,
) -> Result<()> {
    let Some(answer) = elicit(peer, form(request), withdrawn).await? else { return Ok(()) };
    let choice = if is_yes(&answer) { Choice::ApproveOnce } else { Choice::Deny };
    let decision = Resolve::new(request.approval_id.clone(), choice);
    client.call(Resolve { by: "the MCP client".parse().ok(), ..decision }).await?;
    Ok(())
}

fn form(request: &ApprovalRequest) -> Value {
    let approve = json!({"type": "boolean", "title": "Approve", "description": "Run this once", "default": false});
    let schema = json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
    json!({"mode": "form", "message": request.describe(), "requestedSchema": schema})
}

fn is_yes(answer: &ClientResult) -> bool {
    let ClientResult::ElicitResult(result) = answer else { return false };
    let is_ticked = result.content.as_ref().is_some_and(|content| content["approve"] == true);
    matches!(result.action, ElicitationAction::Accept) && is_ticked
}
