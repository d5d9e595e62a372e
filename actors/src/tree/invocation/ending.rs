//! The one way to end, from the point where stdin is closed and the keeper is told.
//!
//! Each step is timed and can be repeated, so the same steps recover a crashed invocation and a killed supervisor.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::omp::StderrTail;
use lemon_omp_protocol::session::Ending;
use ractor::ActorId;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::{Live, cgroup, recorder};
use crate::api::{Error, ExitReason};
use crate::approvals::ApprovalsMsg;
use crate::root::RootMsg;
use crate::text::Untrusted;
use crate::tree::Tree;
use crate::{folders, janitor, keeper, observe};

/// The streams end with the last descendant, unless one could not be killed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Steps {
    pub ending: Ending,
    /// Why the session never started.
    pub failure: Option<Error>,
    pub recorder: Option<AbortHandle>,
    pub stderr: Option<oneshot::Receiver<StderrTail>>,
    pub record: Option<File>,
    pub actor: ActorId,
}

impl Steps {
    pub async fn run(mut self, tree: Arc<Tree>, live: Arc<Live>) {
        let proof = folders::keeper_record(&tree.config.state_dir, &live.id);
        let report = match self.record.take() {
            Some(record) => keeper::await_report_in(record).await,
            None => keeper::await_report(&proof).await,
        };
        live.set_keeper_pid(None);
        report
            .signals
            .iter()
            .for_each(|signal| metrics::counter!(observe::ESCALATIONS, "signal" => *signal).increment(1));
        if cgroup::remove(&tree.config, &live.id) {
            self.ending = ExitReason::OutOfMemory.into();
        }
        self.read_to_the_end(&live, &report).await;

        live.expire_approvals();
        if !live.approvals().is_empty() {
            let _ = tree.approvals.ask(|reply| ApprovalsMsg::Changed(live.clone(), Some(reply))).await;
        }

        let session = live.snapshot();
        let last = match &session.worktree {
            _ if session.status.has_ended() => session,
            Some(worktree) => {
                live.conclude(&self.ending, Some(janitor::clean_up(&tree, &live.id, worktree, report.swept).await))
            }
            None => live.conclude(&self.ending, None),
        };
        self.recorder.inspect(|recorder| recorder.abort());
        let mut saved = recorder::save(&tree, &live, last.clone()).await;
        tracing::info!(session = %live.id, state = last.state(), swept = report.swept, "ended");
        tree.root.tell(RootMsg::Ended(live.clone(), last.clone(), self.failure));
        // With the disk full the slot is freed all the same, and the session stays on the board until there is room.
        while saved.is_err() {
            tokio::time::sleep(recorder::RETRY_PAUSE).await;
            saved = recorder::save(&tree, &live, last.clone()).await;
        }
        let _ = std::fs::remove_file(proof);
        tree.root.tell(RootMsg::Recorded(self.actor));
    }

    async fn read_to_the_end(&mut self, live: &Live, report: &keeper::Report) {
        if let Some(driver) = live.driver.current()
            && driver.wait(Some(DRAIN_TIMEOUT)).await.is_err()
        {
            let _ = driver.kill_and_wait(None).await;
        }
        if let Some(stderr) = self.stderr.take() {
            self.ending.stderr = timeout(DRAIN_TIMEOUT, stderr).await.ok().and_then(|tail| tail.ok()?.reason());
        }
        self.ending.code = report.code;
        if report.broken && self.ending.reason == ExitReason::Exited && self.ending.stderr.is_none() {
            (self.ending.reason, self.ending.error) =
                (ExitReason::Crashed, Some(Untrusted::new("omp's keeper was killed")));
        }
        if !report.swept {
            let doubt = Untrusted::new("The keeper gave no proof that every process is gone; some may still run");
            live.update(|session| session.add_notice(&doubt));
        }
    }
}
