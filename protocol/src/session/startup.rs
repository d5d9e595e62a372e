//! From omp's `ready` to the first prompt.

use std::time::Duration;

use super::requests::{Purpose, Verdict};
use super::{Deadline, History, Reply, Session, Ticket};
use crate::api::{ApprovalMode, Delivery, Error, ExitReason, Status};
use crate::omp::Request;
use crate::omp::bridge::Ability;
use crate::omp::frame::{Ready, ResponseData};

/// A start takes 1 to 2 s, and eight at once on two cores take ten times that.
pub(super) const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

impl Session {
    pub(super) fn on_ready(&mut self, ready: &Ready) {
        if std::mem::replace(&mut self.omp.is_ready, true) {
            return;
        }
        if ready.supported_protocol_versions.contains(&2) {
            self.request(Request::NegotiateProtocol { protocol_version: 2 }, Purpose::Optional);
        }
        self.request(Request::SetSubagentSubscription { level: "progress" }, Purpose::Optional);
        self.request(Request::SetEventFilter { events: (), message_updates: "delta" }, Purpose::Optional);
        self.request(Request::GetState, Purpose::Handshake);
    }

    pub(super) fn on_handshake(&mut self, verdict: Verdict) {
        self.clear(Deadline::Startup);
        let state = match verdict
            .map_err(|reason| format!("omp did not report its state: {reason}"))
            .and_then(|state| self.check_history(state))
            .and_then(|state| self.check_mode().and(self.check_scripts()).map(|()| state))
        {
            _ if self.closing => return,
            Ok(state) => state,
            Err(problem) => return self.end(ExitReason::Crashed, Some(problem.into())),
        };
        self.apply_state(&state);
        self.name_session(&state);
        self.omp.has_shaken_hands = true;
        self.start_scripts();
        self.callers.admit(Ticket::START, self.now.instant, Error::outcome_unknown(&self.snapshot.id, "the prompt"));
        match self.opening.prompt.take() {
            Some(prompt) => self.deliver(Ticket::START, &prompt, Delivery::Prompt),
            None => {
                self.leave_starting();
                self.callers.answer(Ticket::START, Ok(Reply::Done));
            }
        }
    }

    /// omp opens another session than the one asked for without a word.
    fn check_history(&self, state: ResponseData) -> Result<ResponseData, String> {
        match &self.opening.history {
            History::Fresh if state.message_count > 0 => {
                Err("omp reopened an old session instead of starting a new one; \
                 turn off its autoResume setting, or unset LEMON_OMP_SESSION_DIR"
                    .to_owned())
            }
            History::Resumed(id) if state.session_id.as_ref() != Some(id) => {
                Err(format!("omp did not open session {id}; its file may be damaged or gone"))
            }
            _ => Ok(state),
        }
    }

    /// An approval mode is never weakened without a word.
    fn check_mode(&mut self) -> Result<(), String> {
        self.snapshot.approval_mode = self.omp.bridge.mode.max(self.snapshot.approval_mode);
        if self.omp.bridge.filters_rules || self.snapshot.approval_mode.is_none_or(|mode| mode == ApprovalMode::Yolo) {
            return Ok(());
        }
        let gap = "this omp does not let the bridge take out a workspace's own allow rules";
        if self.opening.has_floor {
            return Err(format!("{gap}, so the minimum approval mode cannot be held; use omp 18.2"));
        }
        self.notice(&format!("The approval mode is not binding: {gap}"));
        Ok(())
    }

    pub(super) fn check_scripts(&self) -> Result<(), String> {
        let refusal = self.lacks(Ability::needed_for(&self.opening.manifest));
        refusal.map_or(Ok(()), |refusal| Err(format!("the scripts cannot apply: {refusal}")))
    }

    /// Over RPC, omp leaves a session without a title.
    pub(super) fn name_session(&mut self, state: &ResponseData) {
        if let (None, Some(title)) = (&state.session_name, &self.snapshot.title) {
            self.request(Request::SetSessionName { name: title.to_string() }, Purpose::Optional);
        }
    }

    pub(super) fn leave_starting(&mut self) {
        if self.snapshot.status == Status::Starting {
            self.snapshot.status = if self.turn.is_some() { Status::Running } else { Status::Idle };
            self.changed();
        }
    }
}
