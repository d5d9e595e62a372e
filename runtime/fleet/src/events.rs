//! Events between hosts. A host listens only while it has a subscriber of its own.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::join_all;
use lemon_omp_actors::fleet::{Gap, LocalCaller, Relayed};
use lemon_omp_protocol::api::{Event, Published, Reason, Result, SessionEvent, Slug, Snapshot};

use crate::chunks::{self, Assembler};
use crate::errors::{nats_failed, subscription_ended};
use crate::records::Record;
use crate::requests::Request;
use crate::state::Fleet;

/// In place of a host's name, so that the sender hears the event too.
const NO_HOST: &str = "_";
const ALL_HOSTS: &str = ">";

fn subject(host: &str) -> String {
    format!("lemon.events.{host}")
}

/// The duty that sends this host's events. Those of a time without a connection are made up for by a recap.
pub async fn publish(fleet: Arc<Fleet>) -> Result<()> {
    fleet.until_joined().await;
    let mut events = fleet.host.operator().events();
    let subject = subject(&fleet.name);
    loop {
        let published = events.next_published().await;
        if matches!(published.event, Event::Session(SessionEvent { reason: Reason::Exited, .. })) {
            fleet.freed_slot.notify_one();
        }
        if fleet.is_connected() {
            chunks::send(&fleet.nats, &subject, None, published.json()).await?;
        }
    }
}

/// The duty that receives the other hosts' events. It returns when the last subscriber has left.
pub async fn listen(fleet: Arc<Fleet>) -> Result<()> {
    fleet.until_joined().await;
    while fleet.relayed.receiver_count() == 0 {
        fleet.new_subscriber.notified().await;
    }
    let mut messages = fleet.nats.subscribe(subject(ALL_HOSTS)).await.map_err(nats_failed)?;
    let own_subject = subject(&fleet.name);
    let mut assembler = Assembler::default();
    loop {
        let message = tokio::select! {
            message = messages.next() => message.ok_or_else(subscription_ended)?,
            () = fleet.relayed.closed() => return Ok(()),
        };
        if *message.subject == own_subject {
            continue;
        }
        let Some(json) = assembler.add(&message) else { continue };
        match serde_json::from_slice(&json) {
            Ok(event) => fleet.tell_subscribers(Relayed::Event(Published::new(event))),
            Err(error) => tracing::debug!(subject = %message.subject, %error, "an event cannot be read"),
        }
    }
}

impl Fleet {
    pub fn tell_subscribers(&self, relayed: Relayed) {
        if self.relayed.send(relayed).is_err() {
            tracing::trace!("news of the fleet had no subscriber");
        }
    }

    pub async fn publish_queued(&self, session: Arc<Snapshot>) -> Result<()> {
        chunks::send(&self.nats, &subject(NO_HOST), None, &SessionEvent { reason: Reason::Started, session }).await
    }

    /// Of the queue and of every other host.
    pub async fn recap_of_all(&self, caller: &LocalCaller, gap: &Gap) -> Vec<Event> {
        let mut events: Vec<_> = self.records.borrow().unclaimed().map(|record| self.event_of(record)).collect();
        let hosts = self.other_hosts();
        let recaps = join_all(hosts.iter().map(|host| self.recap_of(host, caller, gap))).await;
        events.extend(recaps.into_iter().flatten());
        events
    }

    /// For a host that does not answer, its records speak.
    pub async fn recap_of(&self, host: &Slug, caller: &LocalCaller, gap: &Gap) -> Vec<Event> {
        match self.ask(host, caller, Request::Recap(gap.clone())).await {
            Ok(events) => events,
            Err(_) => self.records.borrow().of(host).map(|record| self.event_of(record)).collect(),
        }
    }

    fn event_of(&self, record: &Record) -> Event {
        let session = self.last_known(&record.session);
        let reason = if session.status.has_ended() { Reason::Exited } else { Reason::Updated };
        Event::Session(SessionEvent { reason, session })
    }
}
