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

/// A session that has ended, in the state in which it is queued again.
pub struct Reopening {
    pub session: Snapshot,
    last_seq: u64,
}

impl Reopener<'_> {
    /// Waits until the ledger has the end of its last run. `None` if it has never been queued.
    pub async fn ended(&self, id: &SessionId) -> Result<Option<Reopening>> {
        self.board.until_left(id).await;
        let wanted = id.clone();
        match self.ledger.run(move |store| store.session(&wanted)).await? {
            None => Ok(None),
            // Only a shutdown takes one off the board before its end.
            Some((session, _)) if !session.status.has_ended() => Err(Error::shutting_down()),
            Some((session, last_seq)) => Ok(Some(Reopening { session: session.queued_again(clock::unix_ms()), last_seq })),
        }
    }

    /// It returns once the ledger has the session in the queue.
    pub async fn queue(&self, config: Arc<Config>, reopening: Reopening, plan: Plan) -> Result<Arc<LiveSession>> {
        let session = Arc::new(LiveSession::reopened(config, reopening.session, reopening.last_seq));
        self.admission.admit_again(&session, Arc::new(plan)).await?;
        session.until_started().await?;
        Ok(session)
    }
}

impl Reopening {
    pub fn first(session: Snapshot) -> Self {
        Self { session, last_seq: 0 }
    }

    /// Has the plan go on with the session's conversation. Returns false if omp has stored none.
    pub async fn continue_conversation(&mut self, config: &Arc<Config>, plan: &mut Plan) -> bool {
        let Some(id) = self.session.omp_session_id.take() else { return false };
        let config = config.clone();
        let wanted = id.clone();
        let mut scan = blocking(move || history::scan(&config, |header, _| header.id == wanted)).await;
        let Some(file) = scan.files.pop() else { return false };
        // omp resumes a session in the folder that its header names, so one that has moved goes on as a copy.
        if file.cwd == Path::new(&self.session.cwd) {
            plan.history = History::Resumed(id.clone());
            self.session.omp_session_id = Some(id);
        } else {
            plan.history = History::Forked;
        }
        plan.stored = Some(file.path);
        // The conversation has its own, which a person may have changed.
        plan.model = None;
        plan.thinking = None;
        plan.is_mode_chosen = self.session.approval_mode.is_some();
        true
    }
}
