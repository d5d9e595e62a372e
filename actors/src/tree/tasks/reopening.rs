//! Queueing a session that has ended, under the same id, to go on with its conversation.

use std::path::Path;
use std::sync::Arc;

use lemon_omp_protocol::session::History;

use crate::api::{Error, Result, SessionId, Snapshot};
use crate::host::omp::Plan;
use crate::host::{Config, blocking, clock, history};
use crate::tree::admission::Admission;
use crate::tree::board::Board;
use crate::tree::invocation::LiveSession;
use crate::tree::ledger::Ledger;

pub struct Reopener<'a> {
    pub admission: &'a Admission,
    pub board: &'a Board,
    pub ledger: &'a Ledger,
}

impl Reopener<'_> {
    /// The session as it is to be queued again, once its last run has ended. `None` if it has never been queued.
    pub async fn ended(&self, id: &SessionId) -> Result<Option<Snapshot>> {
        if let Some(ending) = self.board.get(id) {
            ending.until_ended().await;
        }
        self.board.until_end_is_stored(id).await;
        let wanted = id.clone();
        match self.ledger.run(move |store| store.session(&wanted)).await? {
            Some(session) if !session.status.has_ended() => Err(Error::not_ready(id, "is in the queue")),
            stored => Ok(stored.map(|session| session.queued_again(clock::unix_ms()))),
        }
    }

    /// It returns once the ledger has the session in the queue.
    pub async fn queue(&self, config: Arc<Config>, session: Snapshot, plan: Plan) -> Result<()> {
        let session = Arc::new(LiveSession::new(config, session, None, None));
        self.admission.admit_to_kept_place(&session, Arc::new(plan)).await?;
        session.until_started().await
    }
}

/// Has the plan go on with the session's conversation. Returns false if omp has stored none.
pub async fn continue_conversation(config: &Arc<Config>, session: &mut Snapshot, plan: &mut Plan) -> bool {
    let Some(id) = session.omp_session_id.take() else { return false };
    let config = config.clone();
    let wanted = id.clone();
    let Some(file) = blocking(move || history::find(&config, &wanted)).await else { return false };
    // omp resumes a session in the folder that its header names, so one that has moved goes on as a copy.
    if file.cwd == Path::new(&session.cwd) {
        plan.history = History::Resumed(id.clone());
        session.omp_session_id = Some(id);
    } else {
        plan.history = History::Forked;
    }
    plan.stored = Some(file.path);
    // The conversation has its own, which a person may have changed.
    plan.model = None;
    plan.thinking = None;
    plan.is_mode_chosen = session.approval_mode.is_some();
    true
}
