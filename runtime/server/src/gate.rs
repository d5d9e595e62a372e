//! Who a client is, and what it may do.

use std::sync::Arc;

use lemon_omp_actors::Handle;
use lemon_omp_protocol::api::wire::Connect;
use lemon_omp_protocol::api::{Class, Result};
use sha2::{Digest, Sha256};

use lemon_omp_web::Web;

pub const OPERATOR_TOKEN: &str = "LEMON_CONTROL_PLANE_OPERATOR_TOKEN";

#[derive(Clone)]
pub struct Gate {
    operator: Handle,
    /// As a digest, so that the time of a comparison tells nothing of the token.
    operator_token: Option<[u8; 32]>,
    /// The user whom the socket's own permissions vouch for. On the network there is nobody.
    peer: Option<u32>,
    pub web: Arc<Web>,
}

impl Gate {
    pub fn new(operator: Handle, operator_token: Option<&str>, web: Arc<Web>) -> Self {
        Self { operator, operator_token: operator_token.map(|token| Sha256::digest(token).into()), peer: None, web }
    }

    pub fn for_local_user(&self, uid: u32) -> Self {
        Self { peer: Some(uid), ..self.clone() }
    }

    pub async fn admit(&self, connect: &Connect) -> Result<Handle> {
        let token = connect.auth.as_ref().and_then(|auth| auth.token.as_deref()).filter(|token| !token.is_empty());
        let mut handle = match (token, &self.peer) {
            (Some(token), _) if self.operator_token == Some(Sha256::digest(token).into()) => {
                self.operator.named("the operator's token")
            }
            (Some(token), _) => self.operator.with_token(token).await?,
            (None, Some(uid)) => self.operator.named(&format!("uid {uid}")),
            (None, None) => {
                return Err(Class::Unauthorized
                    .error("a token is needed")
                    .hint("`lemon-omp token create NAME` makes one"));
            }
        };
        handle = handle.as_new_client().with_scopes(&connect.granted_scopes()?);
        if let Some(mut surroundings) = connect.surroundings.clone() {
            // Variables such as PATH choose what runs as the daemon's user.
            let is_own_user = token.is_none() && self.peer == Some(nix::unistd::geteuid().as_raw());
            surroundings.shell.take_if(|_| !is_own_user);
            handle = handle.in_surroundings(surroundings).await;
        }
        if let Some(mode) = connect.min_approval_mode {
            handle = handle.with_min_approval_mode(mode);
        }
        if connect.share_history {
            handle = handle.sharing_history();
        }
        connect.owner.as_ref().map_or(Ok(handle.clone()), |owner| handle.for_owner(owner))
    }
}
