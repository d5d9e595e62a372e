//! What the socket, the WebSocket and HTTP all offer: a handshake, and then methods by name.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lemon_omp_actors::Handle;
use lemon_omp_protocol::api::wire::{Connect, WEB_LINK};
use lemon_omp_protocol::api::{Error, Result, failure};
use lemon_omp_web::Web;
use serde_json::value::{RawValue, to_raw_value};

use crate::auth::{Arrival, Authenticator};

#[derive(Clone)]
pub struct ControlPlane {
    authenticator: Arc<Authenticator>,
    web: Arc<Web>,
}

impl ControlPlane {
    pub fn new(authenticator: Authenticator, web: Arc<Web>) -> Self {
        Self { authenticator: Arc::new(authenticator), web }
    }

    pub async fn admit(&self, connect: &Connect, arrival: Arrival) -> Result<Handle> {
        self.authenticator.admit(connect, arrival).await
    }

    /// A panic costs only this request.
    pub async fn call(&self, handle: &Handle, method: &str, params: &RawValue) -> Result<Box<RawValue>> {
        if method == WEB_LINK {
            let link = self.web.link(handle).await?;
            return to_raw_value(&link).map_err(failure);
        }
        let called = AssertUnwindSafe(handle.call_json_unless_restarting(method, params)).catch_unwind().await;
        called.unwrap_or_else(|_| Err(Error::request_crashed()))
    }
}
