//! Puts approvals and the model's questions to the person at the MCP client. With a client that cannot ask, they stay
//! open for the other front ends.

use lemon_omp_client::{Client, EventReceiver};
use lemon_omp_protocol::api::{Event, Result, failure};
use rmcp::model::{ClientResult, ElicitRequest};
use rmcp::service::{ElicitationMode, PeerRequestOptions};
use rmcp::{Peer, RoleServer};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::approvals::Approvals;
use crate::questions::Questions;

pub fn is_supported(peer: &Peer<RoleServer>) -> bool {
    peer.supported_elicitation_modes().contains(&ElicitationMode::Form)
}

/// Until the connection to the daemon ends.
pub async fn relay(client: Client, mut events: EventReceiver, peer: Peer<RoleServer>) {
    if !is_supported(&peer) {
        return;
    }
    let mut approvals = Approvals::with_pending(client.clone(), peer.clone()).await;
    let mut questions = Questions::with_open(client, peer).await;
    while let Some(event) = events.recv().await {
        match event {
            Event::ApprovalRequested(request) => approvals.begin(request),
            Event::ApprovalResolved(resolved) => approvals.withdraw(&resolved.approval_id),
            Event::Session(event) => questions.follow(&event.session),
        }
    }
}

/// `None` if it was withdrawn first.
pub async fn elicit(
    peer: &Peer<RoleServer>,
    form: Value,
    withdrawn: oneshot::Receiver<()>,
) -> Result<Option<ClientResult>> {
    let request = ElicitRequest::new(serde_json::from_value(form).map_err(failure)?);
    let sending = peer.send_cancellable_request(request.into(), PeerRequestOptions::no_options());
    let mut sent = sending.await.map_err(failure)?;
    tokio::select! {
        result = &mut sent.rx => result.map_err(failure)?.map(Some).map_err(failure),
        _ = withdrawn => {
            sent.cancel(Some("it is no longer pending".to_owned())).await.map_err(failure)?;
            Ok(None)
        }
    }
}
