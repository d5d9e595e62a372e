//! The one way to end, from the point where stdin is closed and the keeper is told.
//!
//! Each step is timed and can be repeated, so the same steps recover a crashed invocation and a killed supervisor.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use lemon_omp_protocol::omp::StderrTail;
use lemon_omp_protocol::session::Ending;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::{Context, Progress, history, worktree};
use crate::api::{Error, ExitReason, Snapshot};
use crate::host::{blocking, cgroup, folders, keeper, measures};
use crate::text::Untrusted;

/// The streams end with the last descendant, unless one could not be killed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// What is left of a worker that has run.
#[derive(Default)]
pub struct Remains {
    pub recorder: Option<AbortHandle>,
    pub stderr: Option<oneshot::Receiver<StderrTail>>,
    pub keeper_record: Option<File>,
}

/// `failure` is why the session never started, where that is known.
pub(super) async fn run(context: Context, mut ending: Ending, failure: Option<Error>, remains: Remains) {
    let Context { session, publisher, recorder, .. } = &context;
    let report = sweep(&context, &mut ending, remains).await;
    if !report.swept {
        publisher.add_notices(["The keeper gave no proof that every process is gone; some may still run".to_owned()]);
    }

    let last = if session.has_ended() {
        session.snapshot()
    } else {
        let worktree = worktree::clean_up(&context, report.swept).await;
        publisher.conclude(&ending, worktree)
    };
    let is_saved = recorder.save(last.clone()).await.is_ok();
    tracing::info!(session = %session.id, state = last.state(), swept = report.swept, "ended");
    publisher.publish_end(last.clone(), failure);
    leave_board(&context, last, is_saved).await;
}

/// Waits until nothing is left of omp, and all that it said is dealt with. It adds what it learns to `ending`.
pub(super) async fn sweep(context: &Context, ending: &mut Ending, remains: Remains) -> keeper::Report {
    let report = await_keeper(context, remains.keeper_record).await;
    if cgroup::remove(&context.session.config, &context.session.id).await {
        *ending = ExitReason::OutOfMemory.into();
    }
    await_driver(context).await;
    history::put_away(context).await;
    explain(ending, &report, remains.stderr).await;
    settle_approvals(context).await;
    if let Some(following) = remains.recorder {
        following.abort();
    }
    report
}

/// With the disk full the slot is freed all the same, and the session stays on the board until there is room.
async fn leave_board(context: &Context, last: Arc<Snapshot>, is_saved: bool) {
    if !is_saved {
        context.root.send(Progress::Ended);
        context.recorder.save_until_done(last).await;
    }
    let proof = context.keeper_record();
    blocking(move || folders::discard_file(&proof)).await;
    context.root.send(Progress::Finished);
}

async fn await_keeper(context: &Context, record: Option<File>) -> keeper::Report {
    let report = match record {
        Some(record) => keeper::await_report_in(record).await,
        None => keeper::await_report(&context.keeper_record()).await,
    };
    context.publisher.set_keeper_pid(None);
    for signal in report.signals {
        metrics::counter!(measures::ESCALATIONS, "signal" => *signal).increment(1);
    }
    report
}

/// It stops by itself, once it has read omp's last words.
async fn await_driver(context: &Context) {
    let Some(driver) = context.session.driver.current() else { return };
    if driver.wait(Some(DRAIN_TIMEOUT)).await.is_err() {
        driver.kill();
        context.session.driver.until_gone().await;
    }
}

async fn explain(ending: &mut Ending, report: &keeper::Report, stderr: Option<oneshot::Receiver<StderrTail>>) {
    if let Some(stderr) = stderr
        && let Ok(Ok(tail)) = timeout(DRAIN_TIMEOUT, stderr).await
    {
        ending.stderr = tail.reason();
    }
    ending.code = report.code;
    if report.broken && ending.reason == ExitReason::Exited && ending.stderr.is_none() {
        ending.reason = ExitReason::Crashed;
        ending.error = Some(Untrusted::new("omp's keeper was killed"));
    }
}

async fn settle_approvals(Context { session, publisher, services, .. }: &Context) {
    publisher.expire_approvals();
    if !session.approvals().is_empty()
        && let Err(error) = services.approver.until_recorded(session).await
    {
        tracing::warn!(session = %session.id, %error, "its last decisions may not be on record");
    }
}
