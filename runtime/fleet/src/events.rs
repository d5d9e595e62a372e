//! Events between hosts. A host listens only while it has a subscriber of its own.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::join_all;
use lemon_omp_actors::relay::Relayed;
use lemon_omp_actors::{Gap, Handle};
use lemon_omp_protocol::api::{Event, Published, Reason, Result, SessionEvent, Slug, Snapshot};

use super::parcel::{self, Assembler};
use super::records::Record;
use super::{Ask, Fleet, unavailable};

fn subject(host: &str) -> String {
    format!("lemon.events.{host}")
}

pub async fn publish(fleet: Arc<Fleet>) -> Result<()> {
    let (mut events, subject) = (fleet.operator.events(), subject(&fleet.name));
    loop {
        let published = events.next_published().await;
        if matches!(published.event, Event::Session(SessionEvent { reason: Reason::Exited, .. })) {
            fleet.freed_slot.notify_one();
        }
        if fleet.is_connected() {
            parcel::send(&fleet.nats, &subject, None, published.json()).await?;
        }
    }
}

pub async fn listen(fleet: Arc<Fleet>) -> Result<()> {
    while fleet.relayed.receiver_count() == 0 {
        fleet.new_listener.notified().await;
    }
    let mut messages = fleet.nats.subscribe(subject(">")).await.map_err(unavailable)?;
    let (own, mut assembler) = (subject(&fleet.name), Assembler::default());
    loop {
        let message = tokio::select! {
            message = messages.next() => message.ok_or_else(|| unavailable("the subscription has ended"))?,
            () = fleet.relayed.closed() => return Ok(()),
        };
        if *message.subject != own
            && let Some(event) = assembler.take(&message).and_then(|bytes| serde_json::from_slice(&bytes).ok())
        {
            let _ = fleet.relayed.send(Relayed::Event(Published::new(event)));
        }
    }
}

impl Fleet {
    /// In no host's name, so that this one hears it too.
    pub(super) async fn tell_of_queued(&self, session: Arc<Snapshot>) -> Result<()> {
        parcel::send(&self.nats, &subject("_"), None, &SessionEvent { reason: Reason::Started, session }).await
    }

    pub(super) async fn recap_of_others(self: &Arc<Self>, here: &Handle, only: Option<Slug>, gap: Gap) -> Vec<Event> {
        let stand_in = |record: &Arc<Record>| {
            let session = self.stand_in(record);
            let reason = if session.status.has_ended() { Reason::Exited } else { Reason::Updated };
            Event::Session(SessionEvent { reason, session })
        };
        let queued: Vec<_> = self.records.borrow().unclaimed().filter(|_| only.is_none()).map(stand_in).collect();
        let recap = async |host: Slug| {
            let answer = self.ask(&host, here, Ask::Recap(gap.clone())).await;
            answer.unwrap_or_else(|_| self.records.borrow().of(&host).map(stand_in).collect::<Vec<_>>())
        };
        let hosts = only.map_or_else(|| self.others(), |host| vec![host]);
        queued.into_iter().chain(join_all(hosts.into_iter().map(recap)).await.into_iter().flatten()).collect()
    }
}
