//! Measures each worker's processes once a second, and ends one that takes too much memory.

use std::time::Duration;

use crate::api::{ExitReason, Resources};
use crate::host::keeper::Census;
use crate::host::{blocking, measures};
use crate::tree::board::Board;
use crate::tree::invocation::LiveSession;

const INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(board: &Board) {
    loop {
        board.until_occupied().await;
        tokio::time::sleep(INTERVAL).await;
        let workers: Vec<_> = board.sessions().filter_map(|session| Some((session.keeper_pid()?, session))).collect();
        if workers.is_empty() {
            continue;
        }
        blocking(move || {
            let census = Census::take();
            for (keeper, session) in &workers {
                measure(&census, *keeper, session);
            }
        })
        .await;
    }
}

fn measure(census: &Census, keeper: u32, session: &LiveSession) {
    let worker = census.below(keeper);
    let before = session.resources().unwrap_or_default();
    let memory_bytes = worker.resident_bytes();
    let cpu_ms = worker.cpu_ms().max(before.cpu_ms);
    metrics::counter!(measures::WORKER_CPU).increment(cpu_ms / 1000 - before.cpu_ms / 1000);
    session.report_sample(Resources {
        memory_bytes,
        peak_memory_bytes: memory_bytes.max(before.peak_memory_bytes),
        cpu_ms,
        processes: worker.count(),
    });
    let Some(limit) = session.snapshot().budget.max_memory_bytes else { return };
    // Resident memory counts a shared page once for each process, so the dearer, exact figure has the last word.
    if memory_bytes > limit.get() && worker.proportional_bytes() > limit.get() {
        session.end(ExitReason::OutOfMemory);
    }
}
