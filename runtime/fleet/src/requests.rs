//! One host asks another, for a caller. Nothing is ever asked twice.
//!
//! A call may rightly take hours. So its host sends a *pulse*, an empty request, to the asker each beat: that tells the
//! asker that the host lives, and NATS tells the host if the asker has left.

use std::time::Duration;

use async_nats::{Client, StatusCode, Subscriber};
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};
use lemon_omp_actors::fleet::{Gap, Identity, LocalCaller};
use lemon_omp_protocol::api::params::Start;
use lemon_omp_protocol::api::{ApprovalId, Data, OmpSessionRef, Operation, Result, SessionId, Slug, failure, mutates};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::chunks::{self, Assembler};
use crate::errors::{self, nats_failed, subscription_ended};
use crate::state::Fleet;

/// It travels as the JSON array `[identity, request]`, and is answered with a `Result`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// An operation. One about a session waits while the host is claiming that session.
    Call {
        method: String,
        params: Data,
        session: Option<SessionId>,
    },
    /// A start whose idempotency key the host keeps.
    Place(Box<Start>),
    Recap(Gap),
    Approval(ApprovalId),
    #[serde(rename = "whereabouts")]
    ResumeFolder(OmpSessionRef),
}

impl Request {
    pub fn call<O: Operation>(params: &O, session: Option<&SessionId>) -> Self {
        Self::Call { method: O::SPEC.method.to_owned(), params: Data::of(params), session: session.cloned() }
    }

    fn mutates(&self) -> bool {
        match self {
            Self::Call { method, .. } => mutates(method),
            Self::Place(_) => true,
            Self::Recap(_) | Self::Approval(_) | Self::ResumeFolder(_) => false,
        }
    }
}

pub fn subject(host: &str) -> String {
    format!("lemon.calls.{host}")
}

/// A daemon answers even what it cannot read.
pub async fn check_name_is_free(nats: &Client, name: &str, beat: Duration) -> Result<()> {
    let answer = timeout(beat, nats.request(subject(name), "null".into())).await;
    if matches!(answer, Ok(Ok(_))) {
        return Err(failure(format!("the fleet already has a host named {name}")).hint("choose another --host-name"));
    }
    Ok(())
}

impl Fleet {
    /// Runs an operation on this host or on another. `session` is the one that it is about, if that may be queued.
    pub async fn call_on<O: Operation>(
        &self,
        host: &Slug,
        caller: &LocalCaller,
        params: O,
        session: Option<&SessionId>,
    ) -> Result<O::Output> {
        if *host != self.name {
            return self.ask(host, caller, Request::call(&params, session)).await;
        }
        if let Some(id) = session {
            self.claims.until_settled(id).await;
        }
        caller.call(params).await
    }

    /// Asks another host.
    pub async fn ask<T: DeserializeOwned>(&self, host: &Slug, caller: &LocalCaller, request: Request) -> Result<T> {
        self.ask_for_data(host, caller.identity(), request).await?.read()
    }

    /// Asks all other hosts at once, and gives their answers as they come.
    pub fn ask_others<'a, T: DeserializeOwned + 'a>(
        &'a self,
        caller: &'a LocalCaller,
        request_for: impl Fn(&Slug) -> Request,
    ) -> impl Stream<Item = (Slug, Result<T>)> + Unpin + 'a {
        let answers = FuturesUnordered::new();
        for host in self.other_hosts() {
            let request = request_for(&host);
            answers.push(async move {
                let answer = self.ask(&host, caller, request).await;
                (host, answer)
            });
        }
        answers
    }

    async fn ask_for_data(&self, host: &Slug, identity: Identity, request: Request) -> Result<Data> {
        if !self.is_connected() || self.roster.is_lost(host) || self.roster.has_left(host) {
            return Err(errors::not_sent(host));
        }
        tokio::select! {
            exchanged = self.exchange(host, &identity, &request) => match exchanged {
                Ok(answer) => return answer,
                Err(error) => tracing::debug!(%host, %error, "a request got no answer"),
            },
            () = self.roster.until_lost(host) => {}
        }
        if request.mutates() { Err(errors::outcome_unknown(host)) } else { Err(errors::no_answer(host)) }
    }

    /// The outer error leaves open whether the host has heard.
    async fn exchange(&self, host: &Slug, identity: &Identity, request: &Request) -> Result<Result<Data>> {
        let sent = timeout(self.patience(), self.send(host, identity, request)).await;
        let mut inbox = sent.map_err(nats_failed)??;
        let mut assembler = Assembler::default();
        loop {
            let received = timeout(self.patience(), inbox.next()).await.map_err(nats_failed)?;
            let message = received.ok_or_else(subscription_ended)?;
            if message.status == Some(StatusCode::NO_RESPONDERS) {
                return Ok(Err(errors::not_sent(host)));
            }
            if let Some(pulse_reply) = message.reply {
                self.nats.publish(pulse_reply, "".into()).await.map_err(nats_failed)?;
            } else if let Some(answer) = assembler.add(&message) {
                return serde_json::from_slice(&answer).map_err(nats_failed);
            }
        }
    }

    /// Returns where the pulses and the answer will come.
    async fn send(&self, host: &Slug, identity: &Identity, request: &Request) -> Result<Subscriber> {
        let reply = self.nats.new_inbox();
        let inbox = self.nats.subscribe(reply.clone()).await.map_err(nats_failed)?;
        chunks::send(&self.nats, &subject(host), Some(&reply), &(identity, request)).await?;
        Ok(inbox)
    }
}
