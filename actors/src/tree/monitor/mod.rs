//! The monitor does the rounds: it samples each worker's processes, ends one that takes too much memory, and lets old
//! details expire. With no worker it wakes once a day. Its crash costs one round.

use std::sync::Arc;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::api::{ExitReason, Resources};
use crate::invocation::{InvocationMsg, Live};
use crate::keeper::Census;
use crate::tasks::{Tasks, blocking};
use crate::tree::Tree;
use crate::{clock, retention, source};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(24 * 3600);

pub enum MonitorMsg {
    #[cfg(feature = "faults")]
    Panic,
}

pub struct Monitor;

impl Actor for Monitor {
    type Msg = MonitorMsg;
    type State = Tasks;
    type Arguments = Arc<Tree>;

    async fn pre_start(&self, myself: ActorRef<MonitorMsg>, tree: Arc<Tree>) -> Result<Tasks, ActorProcessingErr> {
        let mut tasks = Tasks::new(myself.get_cell());
        tasks.spawn(sample(tree.clone()));
        tasks.spawn(expire(tree));
        Ok(tasks)
    }

    async fn handle(
        &self,
        _: ActorRef<MonitorMsg>,
        message: MonitorMsg,
        _: &mut Tasks,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            #[cfg(feature = "faults")]
            MonitorMsg::Panic => panic!("injected fault"),
        }
    }
}

async fn expire(tree: Arc<Tree>) {
    let mut settings = tree.host_config.subscribe();
    loop {
        // Read afresh, so that nothing is deleted that an edit has asked to keep.
        let fresh = source::read(&tree, None).await;
        let retention = fresh.tree.config.retention;
        if let (Some(retention), None) = (retention, fresh.refusal) {
            remove_older_than(&fresh.tree, retention).await;
        }
        let edited = async { settings.wait_for(|config| config.retention != retention).await.is_ok() };
        tokio::select! {
            _ = edited => {}
            () = tokio::time::sleep(EXPIRY_INTERVAL) => {}
        }
    }
}

async fn remove_older_than(tree: &Arc<Tree>, retention: Duration) {
    let cutoff = clock::unix_ms().saturating_sub(retention.as_millis() as u64);
    if let Err(error) = retention::expire(tree, cutoff).await {
        tracing::warn!(%error, "cannot remove what has expired");
    }
}

async fn sample(tree: Arc<Tree>) {
    let mut board = tree.board.subscribe();
    while board.wait_for(|board| !board.is_empty()).await.is_ok() {
        tokio::time::sleep(SAMPLE_INTERVAL).await;
        let workers: Vec<_> = tree.lives().filter_map(|live| Some((live.keeper_pid()?, live))).collect();
        if !workers.is_empty() {
            blocking(move || {
                let census = Census::take();
                workers.iter().for_each(|(keeper, live)| measure(&census, *keeper, live));
            })
            .await;
        }
    }
}

fn measure(census: &Census, keeper: u32, live: &Live) {
    let (worker, before) = (census.below(keeper), live.resources().unwrap_or_default());
    let (memory_bytes, cpu_ms) = (worker.resident_bytes(), worker.cpu_ms().max(before.cpu_ms));
    metrics::counter!(crate::observe::WORKER_CPU).increment(cpu_ms / 1000 - before.cpu_ms / 1000);
    live.set_resources(Resources {
        memory_bytes,
        peak_memory_bytes: memory_bytes.max(before.peak_memory_bytes),
        cpu_ms,
        processes: worker.count(),
    });
    // Resident memory counts a shared page once for each process, so the dearer, exact figure has the last word.
    if live
        .snapshot()
        .budget
        .max_memory_bytes
        .is_some_and(|most| memory_bytes > most.get() && worker.proportional_bytes() > most.get())
    {
        live.invocation.tell(InvocationMsg::End(ExitReason::OutOfMemory.into()));
    }
}
