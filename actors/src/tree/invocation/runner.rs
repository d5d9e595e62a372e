//! A session as the queue's holds see it.

use lemon_omp_protocol::queue::{Fault, Runner, provider_of};

use super::session::QueuePlace;
use super::{InvocationMsg, LiveSession};
use crate::api::{Hold, ModelSelector};
use crate::host::lock;
use crate::host::omp::Plan;
use crate::text::Untrusted;

/// What its first plan says.
pub(super) struct Asked {
    is_unattended: bool,
    model: Option<ModelSelector>,
}

/// For admission.
impl LiveSession {
    /// The first call counts.
    pub(in crate::tree) fn note_plan(&self, plan: &Plan) {
        self.asked.get_or_init(|| Asked { is_unattended: plan.is_queued, model: plan.model.clone() });
    }

    pub fn is_unattended(&self) -> bool {
        self.asked.get().is_some_and(|asked| asked.is_unattended)
    }

    /// `None` for a session that somebody attends, which no hold concerns.
    pub(in crate::tree) fn as_runner(&self) -> Option<Runner> {
        let asked = self.asked.get().filter(|asked| asked.is_unattended)?;
        let session = self.snapshot();
        let model = session.model.as_deref().or(asked.model.as_deref());
        let fallback = session.fallback_model.as_deref();
        let has_fallen_back = fallback.is_some() && model == fallback;
        let selector = if has_fallen_back { fallback } else { asked.model.as_deref() };
        Some(Runner {
            id: self.id.clone(),
            namespace: session.owner.namespace().to_owned(),
            provider: model.and_then(provider_of).map(str::to_owned),
            selector: selector.map(str::to_owned),
            fallback_provider: fallback.filter(|_| !has_fallen_back).and_then(provider_of).map(str::to_owned),
        })
    }

    pub(in crate::tree) fn stored_fault(&self) -> Option<Fault> {
        lock(&self.details).plan.as_ref()?.fault.clone()
    }

    /// With none, it only waits for a slot again.
    pub(in crate::tree) fn show_hold(&self, hold: Option<Hold>) {
        self.move_in_queue(hold.map_or(QueuePlace::Waiting, |hold| QueuePlace::UnderHold(Box::new(hold))));
    }

    pub(in crate::tree) fn keep_running(&self) {
        self.invocation.tell(InvocationMsg::KeepRunning);
    }

    pub(in crate::tree) fn give_up(&self, error: Untrusted) {
        self.invocation.tell(InvocationMsg::GiveUp(error));
    }
}
