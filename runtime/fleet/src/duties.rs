//! The loops that the supervisor's root keeps running for the fleet, and how they end.
//!
//! A panic is a crash, which the root answers as it does an actor's. An error is no crash: NATS is away, and the duty
//! tries again. What a duty keeps to itself it can learn afresh, so a restart loses nothing.

use std::sync::Arc;

use lemon_omp_actors::fleet::Duty;
use lemon_omp_protocol::api::Result;

use crate::state::Fleet;
use crate::sync::{until_value, wait_at_most};
use crate::{answers, beats, events, mirror, pull, recorder};

pub fn start(fleet: &Arc<Fleet>) {
    let leaving = fleet.clone();
    let duties = [
        duty(fleet, "fleet_mirror", mirror::follow),
        duty(fleet, "fleet_cleanup", mirror::purge_tombstones),
        duty(fleet, "fleet_answers", answers::serve),
        duty(fleet, "fleet_beats", beats::exchange).finished_by(move || leave(leaving.clone())),
        duty(fleet, "fleet_recorder", recorder::record),
        duty(fleet, "fleet_publisher", events::publish),
        duty(fleet, "fleet_listener", events::listen),
        duty(fleet, "fleet_queue", pull::pull),
    ];
    for duty in duties {
        fleet.host.add_duty(duty);
    }
}

fn duty<F>(fleet: &Arc<Fleet>, name: &'static str, attempt: fn(Arc<Fleet>) -> F) -> Duty
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let fleet = fleet.clone();
    Duty::new(name, move || {
        let fleet = fleet.clone();
        async move {
            tokio::select! {
                biased;
                () = until_value(&fleet.is_leaving, |is_leaving| *is_leaving) => {}
                () = keep_trying(&fleet, name, attempt) => {}
            }
        }
    })
}

/// An attempt that ends well wants to begin again at once.
async fn keep_trying<F>(fleet: &Arc<Fleet>, name: &str, attempt: fn(Arc<Fleet>) -> F)
where
    F: Future<Output = Result<()>>,
{
    let mut last_logged = None;
    loop {
        let Err(error) = attempt(fleet.clone()).await else { continue };
        if last_logged.as_ref() != Some(&error) {
            tracing::warn!(duty = name, %error, "the fleet is not served for now");
            last_logged = Some(error);
        }
        tokio::time::sleep(fleet.beat / 2).await;
    }
}

/// Runs once the sessions have ended, for three beats at most. What is not said in time, the other hosts learn from
/// the silence.
async fn leave(fleet: Arc<Fleet>) {
    let can_be_heard = fleet.store().is_ok();
    if can_be_heard {
        let all_recorded = until_value(&fleet.records, |records| records.of(&fleet.name).next().is_none());
        wait_at_most(fleet.beat, "the ends of this host's sessions to be recorded", all_recorded).await;
    }
    // Or a later beat would take the last one back.
    fleet.is_leaving.send_replace(true);
    wait_at_most(fleet.beat, "the fleet's duties to end", fleet.is_leaving.closed()).await;
    if can_be_heard {
        let announce = async {
            if let Err(error) = beats::announce_leaving(&fleet).await {
                tracing::warn!(%error, "cannot tell the fleet that this host has left");
            }
        };
        wait_at_most(fleet.beat, "the last beat to be stored", announce).await;
    }
}
