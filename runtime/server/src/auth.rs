//! Who a client is, and what it may do.

use lemon_omp_actors::Handle;
use lemon_omp_protocol::api::wire::Connect;
use lemon_omp_protocol::api::{Class, Result};
use sha2::{Digest, Sha256};

const OPERATOR_TOKEN: &str = "LEMON_CONTROL_PLANE_OPERATOR_TOKEN";

/// How a client has reached the daemon.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    /// The socket's own permissions vouch for this user.
    Socket {
        uid: u32,
    },
    Network,
}

#[derive(Clone)]
pub struct Authenticator {
    operator: Handle,
    /// As a digest, so that the time of a comparison tells nothing of the token.
    operator_token: Option<[u8; 32]>,
}

impl Authenticator {
    pub fn new(operator: Handle) -> Self {
        let token = std::env::var(OPERATOR_TOKEN).ok();
        Self { operator, operator_token: token.map(|token| digest(token.trim())) }
    }

    /// The handle that this handshake earns.
    pub async fn admit(&self, connect: &Connect, arrival: Arrival) -> Result<Handle> {
        let token = connect.auth.as_ref().and_then(|auth| auth.token.as_deref()).filter(|token| !token.is_empty());
        let identified = self.identify(token, arrival).await?;
        let mut handle = identified.as_new_client().with_scopes(&connect.granted_scopes()?);
        if let Some(mut surroundings) = connect.surroundings.clone() {
            let own_user = Arrival::Socket { uid: nix::unistd::geteuid().as_raw() };
            if token.is_some() || arrival != own_user {
                // Variables such as PATH choose what runs as the daemon's user.
                surroundings.shell = None;
            }
            handle = handle.in_surroundings(surroundings).await;
        }
        if let Some(mode) = connect.min_approval_mode {
            handle = handle.with_min_approval_mode(mode);
        }
        if let Some(folder) = &connect.cwd {
            handle = handle.run_in(folder.clone()).await;
        }
        if let Some(areas) = &connect.folders {
            handle = handle.bound_to(areas.clone()).await?;
        }
        if connect.share_history {
            handle = handle.sharing_history();
        }
        if let Some(owner) = &connect.owner {
            handle = handle.for_owner(owner)?;
        }
        if let Some(resumption) = &connect.resume {
            handle = handle.resuming(resumption);
        }
        Ok(handle)
    }

    async fn identify(&self, token: Option<&str>, arrival: Arrival) -> Result<Handle> {
        match (token, arrival) {
            (Some(token), _) if self.operator_token == Some(digest(token)) => {
                Ok(self.operator.named("the operator's token"))
            }
            (Some(token), _) => self.operator.with_token(token).await,
            (None, Arrival::Socket { uid }) => Ok(self.operator.named(&format!("uid {uid}"))),
            (None, Arrival::Network) => {
                Err(Class::Unauthorized.error("a token is needed").hint("`lemon-omp token create NAME` makes one"))
            }
        }
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}
