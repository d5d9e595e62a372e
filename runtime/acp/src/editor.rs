//! The way to the editor.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use agent_client_protocol::v1::schema as acp;
use agent_client_protocol::{Client, ConnectionTo, Error, UntypedMessage};
use lemon_omp_client::stderr;
use serde::Serialize;
use serde_json::Value;

use crate::stdio::LinesWritten;

/// How many notifications may wait to be written.
const MAX_BEHIND: u64 = 2048;

#[derive(Clone)]
pub struct Editor {
    connection: ConnectionTo<Client>,
    notified: Arc<AtomicU64>,
    written: LinesWritten,
}

impl Editor {
    pub fn new(connection: ConnectionTo<Client>, written: LinesWritten) -> Self {
        Self { connection, notified: Arc::default(), written }
    }

    /// It waits while the editor is far behind, so that what is unread stays with the daemon, where it is smaller.
    pub async fn update(&self, session: &acp::SessionId, update: impl Serialize) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct UpdateNotification<'a, T> {
            session_id: &'a acp::SessionId,
            update: T,
        }
        let message = match UntypedMessage::new("session/update", UpdateNotification { session_id: session, update }) {
            Ok(message) => message,
            Err(error) => return stderr::log(format!("cannot write an update: {error}")),
        };
        if self.connection.send_notification(message).is_err() {
            // The editor has left, and the agent is about to end.
            return;
        }
        let notified = self.notified.fetch_add(1, Ordering::Relaxed);
        self.written.until(|written| notified < written + MAX_BEHIND).await;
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
