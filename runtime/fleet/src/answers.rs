//! The duty that answers the [requests](crate::requests) of other hosts.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_nats::{RequestErrorKind, Subject};
use futures_util::{FutureExt, StreamExt};
use lemon_omp_actors::fleet::LocalCaller;
use lemon_omp_protocol::api::{Code, Data, Error, Result};

use crate::chunks::{self, Assembler};
use crate::errors::{nats_failed, subscription_ended};
use crate::requests::{self, Request};
use crate::state::Fleet;

pub async fn serve(fleet: Arc<Fleet>) -> Result<()> {
    fleet.until_joined().await;
    // As a group, so that even two daemons of one name never both do the work.
    let subscribed = fleet.nats.queue_subscribe(requests::subject(&fleet.name), "host".to_owned()).await;
    let mut messages = subscribed.map_err(nats_failed)?;
    let mut assembler = Assembler::default();
    while let Some(message) = messages.next().await {
        let Some(request) = assembler.add(&message) else { continue };
        let Some(asker) = message.reply else { continue };
        // A request is its asker's, as a client's is its connection's: it outlives a restart of this duty.
        tokio::spawn(reply(fleet.clone(), request, asker));
    }
    Err(subscription_ended())
}

async fn reply(fleet: Arc<Fleet>, request: Vec<u8>, asker: Subject) {
    let answer = tokio::select! {
        answer = read_and_answer(&fleet, &request) => answer,
        () = pulse_until_gone(&fleet, &asker) => return,
    };
    if let Err(error) = chunks::send(&fleet.nats, &asker, None, &answer).await {
        tracing::warn!(%error, "cannot answer another host");
    }
}

async fn pulse_until_gone(fleet: &Fleet, asker: &Subject) {
    loop {
        tokio::time::sleep(fleet.beat).await;
        let pulse = fleet.nats.request(asker.clone(), "".into()).await;
        if pulse.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders) {
            return;
        }
    }
}

async fn read_and_answer(fleet: &Arc<Fleet>, request: &[u8]) -> Result<Data> {
    let (identity, request) = serde_json::from_slice(request).map_err(|error| {
        Code::Unsupported
            .error(format!("{} cannot read the request: {error}", fleet.name))
            .hint("run the same version on every host")
    })?;
    let answering = answer(fleet, fleet.host.caller(identity), request);
    AssertUnwindSafe(answering).catch_unwind().await.unwrap_or_else(|_| Err(Error::request_crashed()))
}

async fn answer(fleet: &Arc<Fleet>, caller: LocalCaller, request: Request) -> Result<Data> {
    Ok(match request {
        Request::Call { method, params, session } => {
            if let Some(id) = &session {
                fleet.claims.until_settled(id).await;
            }
            caller.call_json(&method, params.json()).await?.into()
        }
        Request::Place(task) => Data::of(&fleet.place_once(&caller, *task).await?),
        Request::Recap(gap) => Data::of(&caller.recap(&gap).await),
        Request::Approval(id) => Data::of(&caller.approval(&id).await?),
        Request::ResumeFolder(reference) => Data::of(&caller.resume_folder(&reference).await?),
    })
}
