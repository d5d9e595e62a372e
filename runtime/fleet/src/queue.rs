//! The fleet's queue. A message only points at a record, and may come twice; whoever [claims](crate::claims) the
//! record runs the task.
//!
//! Tasks with the same needs and the same namespace share a *lane*: a subject with one consumer, which every host
//! that fits [pulls](crate::pull) from. A lane is first in, first out, and lanes take turns by [`FairShare`].

use std::collections::HashMap;
use std::sync::Arc;

use lemon_omp_actors::fleet::LocalCaller;
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::params::Start;
use lemon_omp_protocol::api::{Code, Error, Owner, Remedy, Requirements, Result, SessionId, Snapshot};
use lemon_omp_protocol::queue::{FairShare, provider_of};

use crate::errors::nats_failed;
use crate::records::{QueuedTask, Record};
use crate::state::Fleet;
use crate::sync::{until_value, wait_at_most};

const LANE_NAME_LENGTH: usize = 24;

impl Fleet {
    pub async fn enqueue(
        &self,
        caller: &LocalCaller,
        session: Snapshot,
        needs: Requirements,
        params: Start,
    ) -> Result<Arc<Snapshot>> {
        let store = self.store()?;
        let session = Arc::new(session);
        let lane = lane_name(&needs, &session.owner)?;
        let provider = params.model.as_deref().and_then(provider_of).map(str::to_owned);
        let pieces = store.put_task(&session.id, &(caller.identity(), params)).await?;
        let task = QueuedTask { needs, provider, lane: lane.clone(), pieces, claim: None };
        let record = Record { session: session.clone(), task: Some(task) };
        let revision = store.put_record(&record).await.map_err(|error| perhaps_queued(&session.id, &error))?;

        // From here on it is in the queue, so nothing may fail the start.
        if let Err(error) = self.publish_queued(session.clone()).await {
            tracing::debug!(session = %session.id, %error, "subscribers will hear of a queued task when it starts");
        }
        if let Err(error) = store.offer(&lane, &session.id).await {
            tracing::debug!(session = %session.id, %error, "a queued task will be offered again");
        }
        let mirrored = until_value(&self.records, |records| records.revision >= revision);
        wait_at_most(self.beat, "a queued task to be mirrored", mirrored).await;
        Ok(session)
    }
}

fn lane_name(needs: &Requirements, owner: &Owner) -> Result<String> {
    let kind = serde_json::to_string(&(needs, owner.namespace())).map_err(nats_failed)?;
    let mut name = ids::digest(&kind);
    name.truncate(LANE_NAME_LENGTH);
    Ok(name)
}

fn perhaps_queued(id: &SessionId, cause: &Error) -> Error {
    Code::OutcomeUnknown
        .error(format!("{cause}; the task may be in the queue (outcome unknown)"))
        .remedy(Remedy::CheckSession)
        .session(id)
}

/// The tasks that no host has claimed. Nobody knows which host will have room next, so this is the order that a
/// single slot would take them in.
pub fn in_serving_order(records: &[Arc<Record>]) -> Vec<SessionId> {
    let mut waiting: Vec<_> = records.iter().filter(|record| !record.is_claimed()).collect();
    waiting.sort_by_key(|record| record.session.started_at);
    // Owners take no turns within a lane, so all its tasks count as those of its first owner.
    let mut first_owners = HashMap::new();
    let mut owners = Vec::new();
    for record in &waiting {
        let first_owner = first_owners.entry(record.lane()).or_insert(&record.session.owner);
        owners.push(*first_owner);
    }
    let places = FairShare::default().forecast(&owners, Vec::new(), 1);
    places.into_iter().map(|place| waiting[place].session.id.clone()).collect()
}
