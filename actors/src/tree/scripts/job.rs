//! One run of a hook, as the supervisor follows it.

use tokio::task::AbortHandle;

use crate::api::ApprovalMode;
use crate::api::script::JobStep;
use crate::text::Untrusted;

/// If it is dropped before its last step, its listener hears of a failure.
pub struct Job {
    listener: Option<Box<dyn FnMut(JobStep) + Send>>,
    /// The operation that the job waits for, which ends with it.
    pub(super) operation: Option<AbortHandle>,
    /// Of the caller that began the job. It binds the job's operations.
    pub(super) floor: Option<ApprovalMode>,
}

impl Job {
    pub fn new(floor: Option<ApprovalMode>, listener: impl FnMut(JobStep) + Send + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), operation: None, floor }
    }

    pub(super) fn report(&mut self, step: JobStep) {
        let is_last = matches!(step, JobStep::Done(_));
        if let Some(listener) = &mut self.listener {
            listener(step);
        }
        if is_last {
            self.listener = None;
        }
    }

    pub(super) fn fail(&mut self, cause: &str) {
        self.report(JobStep::Done(Err(Untrusted::new(cause))));
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(operation) = &self.operation {
            operation.abort();
        }
        self.fail("the script process is not running");
    }
}
