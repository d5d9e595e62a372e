//! The way to the editor.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::{Client, ConnectionTo, Error, UntypedMessage};
use lemon_omp_protocol::api::{self, Class};
use serde::Serialize;
use serde_json::Value;

use super::output::Progress;

const MAX_BEHIND: u64 = 2048;

#[derive(Clone)]
pub struct Editor {
    connection: ConnectionTo<Client>,
    notified: Arc<AtomicU64>,
    written: Progress,
}

/// The `data` of the error is ours, whole.
pub fn refusal(error: api::Error) -> Error {
    let code = match error.class {
        Class::InvalidParams | Class::InvalidRequest => acp::ErrorCode::InvalidParams,
        Class::MethodNotFound => acp::ErrorCode::MethodNotFound,
        Class::NotFound => acp::ErrorCode::ResourceNotFound,
        _ => acp::ErrorCode::InternalError,
    };
    let message = error.details.hint.as_ref().map_or(error.to_string(), |hint| format!("{error}; {hint}"));
    Error::new(i32::from(code), message).data(serde_json::json!(error))
}

impl Editor {
    pub fn new(connection: ConnectionTo<Client>, written: Progress) -> Self {
        Self { connection, notified: Arc::default(), written }
    }

    /// It waits while the editor is far behind, so that what is unread stays with the daemon, where it is smaller.
    pub async fn update(&self, session: &acp::SessionId, update: impl Serialize) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Notification<'a, T> {
            session_id: &'a acp::SessionId,
            update: T,
        }
        let sent = UntypedMessage::new("session/update", Notification { session_id: session, update });
        if sent.and_then(|message| self.connection.send_notification(message)).is_ok() {
            let notified = self.notified.fetch_add(1, Ordering::Relaxed);
            let _ = self.written.subscribe().wait_for(|written| notified < written + MAX_BEHIND).await;
        }
    }

    /// It is sent at once. Dropping the future withdraws it.
    pub fn ask(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> impl Future<Output = Result<Value, Error>> + Send + 'static {
        let sent = UntypedMessage::new(method, params).map(|message| self.connection.send_request(message));
        async move { sent?.block_task().await }
    }
}
