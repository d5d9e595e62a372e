//! From omp's `ready` to the first prompt.

use std::time::Duration;

use super::phase::Phase;
use super::requests::{OmpReply, Purpose};
use super::{Deadline, History, Session, Ticket};
use crate::api::{Error, ExitReason};
use crate::omp::bridge::Ability;
use crate::omp::frame::{Ready, ResponseData};
use crate::omp::{Request, TESTED_OMP};

/// A start takes 1 to 2 s, and eight at once on two cores take ten times that.
pub(super) const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

impl Session {
    pub(super) fn shake_hands(&mut self, ready: &Ready) {
        if ready.supported_protocol_versions.contains(&2) {
            self.request(Request::NegotiateProtocol { protocol_version: 2 }, Purpose::Optional);
        }
        self.request(Request::SetSubagentSubscription { level: "progress" }, Purpose::Optional);
        self.request(Request::SetEventFilter { events: (), message_updates: "delta" }, Purpose::Optional);
        self.request(Request::GetState, Purpose::Handshake);
    }

    pub(super) fn on_handshake(&mut self, reply: OmpReply) {
        let Phase::Booting { missed_manifest, .. } = self.phase else { return };
        self.clear_deadline(Deadline::Startup);
        let state = match self.check_start(reply) {
            Ok(state) => state,
            Err(problem) => {
                self.end(ExitReason::Crashed, Some(problem.into()));
                return;
            }
        };
        self.apply_state(&state);
        self.name_session(&state);
        self.phase = Phase::Idle;
        if state.is_streaming {
            // An extension has begun a turn of its own.
            self.on_agent_start();
        }
        self.start_scripts(missed_manifest);
        self.callers.admit(Ticket::START, self.now.instant, Error::outcome_unknown(&self.snapshot.id, "the prompt"));
        self.take_up_work();
    }

    fn check_start(&mut self, reply: OmpReply) -> Result<ResponseData, String> {
        let state = reply.map_err(|reason| format!("omp did not report its state: {reason}"))?;
        self.check_history(&state)?;
        self.adopt_approval_mode()?;
        self.check_scripts()?;
        Ok(state)
    }

    /// omp opens another session than the one asked for without a word.
    fn check_history(&self, state: &ResponseData) -> Result<(), String> {
        match &self.options.history {
            History::Fresh if state.message_count > 0 => {
                Err("omp reopened an old session instead of starting a new one; \
                 turn off its autoResume setting, or unset LEMON_OMP_SESSION_DIR"
                    .to_owned())
            }
            History::Resumed(id) if state.session_id.as_ref() != Some(id) => {
                Err(format!("omp did not open session {id}; its file may be damaged or gone"))
            }
            _ => Ok(()),
        }
    }

    /// The snapshot comes with the mode that was asked for, and leaves with the one in effect.
    fn adopt_approval_mode(&mut self) -> Result<(), String> {
        let bridge = self.omp.bridge();
        if let Some(reason) = bridge.why_not_binding(self.snapshot.approval_mode) {
            return Err(format!("approvals would not be binding: {reason}; use omp {TESTED_OMP}"));
        }
        self.snapshot.approval_mode = bridge.mode;
        Ok(())
    }

    pub(super) fn check_scripts(&self) -> Result<(), String> {
        let needed = Ability::needed_for(&self.options.manifest);
        self.require_abilities(needed).map_err(|refusal| format!("the scripts cannot apply: {refusal}"))
    }

    /// Over RPC, omp leaves a session without a title.
    pub(super) fn name_session(&mut self, state: &ResponseData) {
        if state.session_name.is_none()
            && let Some(title) = &self.snapshot.title
        {
            self.request(Request::SetSessionName { name: title.to_string() }, Purpose::Optional);
        }
    }

    pub(super) fn mark_started(&mut self) {
        self.has_started = true;
        self.changed();
    }
}
