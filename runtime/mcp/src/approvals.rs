//! Puts each approval to the person at the MCP client, by elicitation. With a client that cannot ask, it stays
//! pending for `lemon-omp approve`.

use std::collections::HashMap;
use std::sync::Arc;

use lemon_omp_protocol::api::params::{GetApprovals, Resolve};
use lemon_omp_protocol::api::{ApprovalRequest, Choice, Event};
use rmcp::model::{ClientResult, ElicitRequest, ElicitResult, ElicitationAction};
use rmcp::service::{ElicitationMode, PeerRequestOptions};
use rmcp::{Peer, RoleServer};
use tokio::sync::oneshot;

use lemon_omp_client::{Client, Events};

pub async fn relay(client: Client, mut events: Events, peer: Peer<RoleServer>) {
    let can_ask = peer.supported_elicitation_modes().contains(&ElicitationMode::Form);
    let earlier = client.call(GetApprovals {}).await.map(|approvals| approvals.pending).unwrap_or_default();
    let mut earlier = earlier.into_iter().map(|row| Event::ApprovalRequested(row.request));
    // Dropping an entry withdraws its question.
    let mut asked = HashMap::new();
    while let Some(event) = if earlier.len() > 0 { earlier.next() } else { events.recv().await } {
        match event {
            Event::ApprovalRequested(request) if can_ask && !asked.contains_key(&request.approval_id) => {
                let (open, withdrawn) = oneshot::channel::<()>();
                asked.insert(request.approval_id.clone(), open);
                tokio::spawn(ask(client.clone(), peer.clone(), request, withdrawn));
            }
            Event::ApprovalResolved(resolved) => _ = asked.remove(&resolved.approval_id),
            _ => {}
        }
    }
}

async fn ask(
    client: Client,
    peer: Peer<RoleServer>,
    request: Arc<ApprovalRequest>,
    withdrawn: oneshot::Receiver<()>,
) -> Option<()> {
    let approve =
        serde_json::json!({"type": "boolean", "title": "Approve", "description": "Run this once", "default": false});
    let schema = serde_json::json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]});
    let form = serde_json::from_value(
        serde_json::json!({"mode": "form", "message": request.describe(), "requestedSchema": schema}),
    )
    .ok()?;
    let mut question =
        peer.send_cancellable_request(ElicitRequest::new(form).into(), PeerRequestOptions::no_options()).await.ok()?;
    let answer = tokio::select! {
        answer = &mut question.rx => answer.ok()?.ok()?,
        _ = withdrawn => return question.cancel(Some("it is no longer pending".to_owned())).await.ok(),
    };
    let is_yes = matches!(answer, ClientResult::ElicitResult(ElicitResult { action: ElicitationAction::Accept, content: Some(content), .. }) if content["approve"] == true);
    let decision = Resolve::new(request.approval_id.clone(), if is_yes { Choice::ApproveOnce } else { Choice::Deny });
    client.call(Resolve { by: "the MCP client".parse().ok(), ..decision }).await.ok().map(drop)
}
