//! One host asks another, for a caller. Nothing is ever asked twice.
//!
//! A call may rightly take hours. So its host sends an empty request to the asker each beat: that tells the asker
//! that the host lives, and NATS tells the host if the asker has left.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_nats::{Client, RequestErrorKind, StatusCode};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use lemon_omp_actors::relay::Standing;
use lemon_omp_actors::{Gap, Handle};
use lemon_omp_protocol::api::params::Start;
use lemon_omp_protocol::api::{
    ApprovalId, Code, Data, Error, OmpSessionRef, Operation, Result, SessionId, Slug, mutates,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::parcel::{self, Assembler};
use super::{Fleet, unavailable};
use lemon_omp_protocol::api::failure;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    Call {
        method: String,
        params: Data,
        session: Option<SessionId>,
    },
    /// A start whose idempotency key this host keeps.
    Place(Box<Start>),
    Recap(Gap),
    Approval(ApprovalId),
    Whereabouts(OmpSessionRef),
}

impl Ask {
    pub fn call<O: Operation>(params: &O, session: Option<&SessionId>) -> Self {
        Self::Call { method: O::SPEC.method.to_owned(), params: Data::of(params), session: session.cloned() }
    }

    fn mutates(&self) -> bool {
        match self {
            Self::Call { method, .. } => mutates(method),
            Self::Place(_) => true,
            Self::Recap(_) | Self::Approval(_) | Self::Whereabouts(_) => false,
        }
    }
}

fn subject(host: &str) -> String {
    format!("lemon.calls.{host}")
}

pub fn unreachable(host: &str) -> Error {
    Code::HostUnreachable
        .error(format!("the host {host} is unreachable; nothing was sent"))
        .hint("`lemon-omp hosts` shows the fleet")
}

/// A daemon answers even what it cannot read.
pub async fn check_name_is_free(nats: &Client, name: &str, beat: Duration) -> Result<()> {
    match tokio::time::timeout(beat, nats.request(subject(name), "null".into())).await {
        Ok(Ok(_)) => {
            Err(failure(format!("the fleet already has a host named {name}")).hint("choose another --host-name"))
        }
        _ => Ok(()),
    }
}

impl Fleet {
    pub(super) async fn ask<T: DeserializeOwned>(self: &Arc<Self>, host: &Slug, here: &Handle, ask: Ask) -> Result<T> {
        self.ask_for_data(host, here, ask).await?.read()
    }

    async fn ask_for_data(self: &Arc<Self>, host: &Slug, here: &Handle, ask: Ask) -> Result<Data> {
        if *host == self.name {
            return self.clone().answer(here.clone(), ask).await;
        }
        let mut roster = self.roster.subscribe();
        if !self.is_connected() || roster.borrow().is_out(host) {
            return Err(unreachable(host));
        }
        let answer = tokio::select! {
            answer = self.exchange(host, here.standing(), &ask) => answer,
            _ = roster.wait_for(|roster| roster.is_lost(host)) => None,
        };
        answer.unwrap_or_else(|| {
            Err(match ask.mutates() {
                true => Code::OutcomeUnknown
                    .error(format!("the host {host} did not answer, and may have done it (outcome unknown)"))
                    .hint("check `lemon-omp list --all` once it is back, before you ask again"),
                false => Error { message: format!("the host {host} did not answer").into(), ..unreachable(host) },
            })
        })
    }

    /// `None` leaves open whether the host has heard.
    async fn exchange(&self, host: &Slug, standing: Standing, ask: &Ask) -> Option<Result<Data>> {
        let (inbox, mut assembler) = (self.nats.new_inbox(), Assembler::default());
        let send = async {
            let answers = self.nats.subscribe(inbox.clone()).await.ok()?;
            parcel::send(&self.nats, &subject(host), Some(&inbox), &(standing, ask)).await.ok().map(|()| answers)
        };
        let mut answers = tokio::time::timeout(self.patience(), send).await.ok()??;
        loop {
            let message = tokio::time::timeout(self.patience(), answers.next()).await.ok()??;
            if message.status == Some(StatusCode::NO_RESPONDERS) {
                return Some(Err(unreachable(host)));
            } else if let Some(asker) = message.reply {
                self.nats.publish(asker, "".into()).await.ok()?;
            } else if let Some(bytes) = assembler.take(&message) {
                return serde_json::from_slice(&bytes).ok();
            }
        }
    }

    /// Asks this host and every other, in the order of their answers.
    pub(super) fn ask_all<'a, T: DeserializeOwned>(
        self: &'a Arc<Self>,
        here: &'a Handle,
        ask: impl Fn(&Slug) -> Ask,
    ) -> impl Stream<Item = (Slug, Result<T>)> + Unpin + 'a {
        let ask = |host: Slug| {
            let ask = ask(&host);
            async move { (host.clone(), self.ask(&host, here, ask).await) }
        };
        [self.name.clone()].into_iter().chain(self.others()).map(ask).collect::<FuturesUnordered<_>>()
    }

    fn answer(self: Arc<Self>, here: Handle, ask: Ask) -> futures_util::future::BoxFuture<'static, Result<Data>> {
        Box::pin(async move {
            Ok(match ask {
                Ask::Call { method, params, session } => {
                    if let Some(id) = session {
                        let _ = self.claiming.subscribe().wait_for(|claiming| !claiming.contains(&id)).await;
                    }
                    here.call_json(&method, params.json()).await?.into()
                }
                Ask::Place(task) => Data::of(&self.place_once(here, *task).await?),
                Ask::Recap(gap) => Data::of(&here.recap(&gap).await),
                Ask::Approval(id) => Data::of(&here.approval(&id).await?),
                Ask::Whereabouts(reference) => Data::of(&here.whereabouts(&reference).await?),
            })
        })
    }

    async fn answer_other(self: Arc<Self>, request: Vec<u8>, asker: async_nats::Subject) {
        let work = async {
            let (standing, ask) = serde_json::from_slice(&request).map_err(|error| {
                Code::Unsupported
                    .error(format!("{} cannot read the request: {error}", self.name))
                    .hint("run the same version on every host")
            })?;
            let answered =
                AssertUnwindSafe(self.clone().answer(self.operator.standing_in(standing), ask)).catch_unwind();
            answered.await.unwrap_or_else(|_| Err(Error::request_crashed()))
        };
        let until_asker_has_left = async {
            loop {
                tokio::time::sleep(self.beat).await;
                let pulse = self.nats.request(asker.clone(), "".into()).await;
                if pulse.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders) {
                    break;
                }
            }
        };
        tokio::select! {
            answer = work => drop(parcel::send(&self.nats, &asker, None, &answer).await),
            () = until_asker_has_left => {}
        }
    }
}

pub async fn serve(fleet: Arc<Fleet>) -> Result<()> {
    // As a group, so that even two daemons of one name never both do the work.
    let mut requests =
        fleet.nats.queue_subscribe(subject(&fleet.name), "host".to_owned()).await.map_err(unavailable)?;
    let mut assembler = Assembler::default();
    while let Some(message) = requests.next().await {
        if let (Some(request), Some(asker)) = (assembler.take(&message), message.reply) {
            tokio::spawn(fleet.clone().answer_other(request, asker));
        }
    }
    Err(unavailable("the subscription has ended"))
}
