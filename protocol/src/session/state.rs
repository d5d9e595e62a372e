//! What omp tells us about itself. `get_state` is 70 KB, so it is asked after a change, and else only of an omp
//! that is silent.

use std::path::PathBuf;

use super::Session;
use super::requests::{OmpReply, Purpose};
use crate::api::{ApprovalMode, limits};
use crate::omp::Request;
use crate::omp::bridge::Hello;
use crate::omp::frame::{ResponseData, ThinkingChanged};
use crate::text::Untrusted;

#[derive(Debug, Default)]
pub(super) struct OmpState {
    /// All false until the bridge says hello.
    bridge: Hello,
    session_file: Option<PathBuf>,
    /// This omp says when it has settled, and may be able to take queued messages back.
    reports_settling: bool,
    /// Something went to the background since the last purge. No frame tells us for sure when it is over.
    may_have_jobs: bool,
    context_window: Option<f64>,
}

impl OmpState {
    pub fn set_bridge(&mut self, hello: Hello) {
        self.bridge = hello;
    }

    pub fn bridge(&self) -> &Hello {
        &self.bridge
    }

    /// Why this mode would not be binding if the session changed to it.
    pub fn why_mode_would_not_bind(&self, mode: ApprovalMode) -> Option<&'static str> {
        Hello { mode: Some(mode), ..self.bridge.clone() }.why_not_binding(Some(mode))
    }

    pub fn session_file(&self) -> Option<&PathBuf> {
        self.session_file.as_ref()
    }

    pub fn reports_settling(&self) -> bool {
        self.reports_settling
    }

    pub fn may_have_jobs(&self) -> bool {
        self.may_have_jobs
    }

    pub fn note_background_work(&mut self) {
        self.may_have_jobs = true;
    }

    pub fn note_purge(&mut self) {
        self.may_have_jobs = false;
    }
}

impl Session {
    pub(super) fn refresh(&mut self) {
        if !self.requests.any(|purpose| matches!(purpose, Purpose::Refresh)) {
            self.request(Request::GetState, Purpose::Refresh);
        }
    }

    /// After a refusal the snapshot stays as omp last reported it.
    pub(super) fn on_refresh_reply(&mut self, reply: OmpReply) {
        if let Ok(state) = reply {
            self.apply_state(&state);
        }
    }

    pub(super) fn apply_state(&mut self, state: &ResponseData) {
        let snapshot = &mut self.snapshot;
        let name = |text: &Untrusted| text.line(limits::NAME);
        if let Some(id) = &state.session_id {
            snapshot.omp_session_id = Some(name(id));
        }
        if snapshot.title.is_none() {
            snapshot.title = state.session_name.as_ref().map(|title| title.line(limits::TITLE));
        }
        snapshot.model = state.model.as_ref().map(|model| name(&format!("{}/{}", model.provider, model.id).into()));
        snapshot.thinking = state.thinking_level.as_ref().map(name);
        self.omp.session_file.clone_from(&state.session_file);
        self.omp.reports_settling = state.is_settled.is_some();
        self.omp.may_have_jobs |= state.has_pending_async_work;
        if let Some(context) = &state.context_usage {
            self.omp.context_window = context.context_window;
            self.set_context_percent(context.percent);
        }
        if let Some(phases) = &state.todo_phases {
            self.replace_todos(phases);
        }
        self.changed();
    }

    /// Keeps the figure current inside a turn, from the size of the last request.
    pub(super) fn note_context(&mut self, tokens: u64) {
        if let Some(window) = self.omp.context_window
            && window > 0.0
            && tokens > 0
        {
            self.set_context_percent(100.0 * tokens as f64 / window);
        }
    }

    fn set_context_percent(&mut self, percent: f64) {
        self.snapshot.context_percent = Some((percent.clamp(0.0, 100.0) * 100.0).round() / 100.0);
    }

    /// Under `auto` omp picks a level for each prompt; the snapshot shows the one in effect.
    pub(super) fn on_thinking_changed(&mut self, change: ThinkingChanged) {
        self.snapshot.thinking = change.thinking_level.map(|level| level.line(limits::NAME));
        self.changed_slightly();
    }
}
