//! Puts each approval to the person at the MCP client, by elicitation. With a client that cannot ask, it stays
//! pending for `lemon-omp approve`.

use std::collections::HashMap;
use std::sync::Arc;

use lemon_omp_client::{Client, EventReceiver, stderr};
use lemon_omp_protocol::api::params::{GetApprovals, Resolve};
use lemon_omp_protocol::api::{ApprovalId, ApprovalRequest, Choice, Event, Result, failure};
use rmcp::model::{ClientResult, ElicitRequest, ElicitationAction};
use rmcp::service::{ElicitationMode, PeerRequestOptions};
use rmcp::{Peer, RoleServer};
use serde_json::json;
use tokio::sync::oneshot;

/// Until the connection to the daemon ends.
pub async fn relay(client: Client, mut events: EventReceiver, peer: Peer<RoleServer>) {
    if !peer.supported_elicitation_modes().contains(&ElicitationMode::Form) {
        return;
    }
    let mut elicitations = Elicitations { client: client.clone(), peer, open: HashMap::new() };
    // A caller that may not answer approvals is refused their list, and so asks about none.
    if let Ok(earlier) = client.call(GetApprovals {}).await {
        for row in earlier.pending {
            elicitations.begin(row.request);
        }
    }
    while let Some(event) = events.recv().await {
        match event {
            Event::ApprovalRequested(request) => elicitations.begin(request),
            Event::ApprovalResolved(resolved) => elicitations.withdraw(&resolved.approval_id),
            _ => {}
        }
    }
}

struct Elicitations {
    client: Client,
    peer: Peer<RoleServer>,
    /// Dropping a sender withdraws its question.
    open: HashMap<ApprovalId, oneshot::Sender<()>>,
}

impl Elicitations {
    fn begin(&mut self, request: Arc<ApprovalRequest>) {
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

    fn withdraw(&mut self, id: &ApprovalId) {
        self.open.remove(id);
    }
}

async fn ask(
    client: &Client,
    peer: &Peer<RoleServer>,
    request: &ApprovalRequest,
    withdrawn: oneshot::Receiver<()>,
) -> Result<()> {
    let sending = peer.send_cancellable_request(form(request)?.into(), PeerRequestOptions::no_options());
    let mut question = sending.await.map_err(failure)?;
    let answer = tokio::select! {
        answer = &mut question.rx => answer.map_err(failure)?.map_err(failure)?,
        _ = withdrawn => return question.cancel(Some("it is no longer pending".to_owned())).await.map_err(failure),
    };
    let choice = if is_yes(&answer) { Choice::ApproveOnce } else { Choice::Deny };
    let decision = Resolve::new(request.approval_id.clone(), choice);
    client.call(Resolve { by: "the MCP client".parse().ok(), ..decision }).await?;
    Ok(())
}

fn form(request: &ApprovalRequest) -> Result<ElicitRequest> {
    let approve = json!({"type": "boolean", "title": "Approve", "description": "Run this once", "default": false});
    let schema = json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
    let form = json!({"mode": "form", "message": request.describe(), "requestedSchema": schema});
    Ok(ElicitRequest::new(serde_json::from_value(form).map_err(failure)?))
}

fn is_yes(answer: &ClientResult) -> bool {
    let ClientResult::ElicitResult(result) = answer else { return false };
    let is_ticked = result.content.as_ref().is_some_and(|content| content["approve"] == true);
    matches!(result.action, ElicitationAction::Accept) && is_ticked
}
