//! One connection: the handshake, and matching answers to calls.

use std::collections::HashMap;
use std::time::Duration;

use lemon_omp_protocol::api::params::Health;
use lemon_omp_protocol::api::wire::{CONNECT, Connect, RequestFrame, ServerFrame, ServerTag};
use lemon_omp_protocol::api::{Class, Error, Event, Operation, Result};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, oneshot};

use super::{Client, unavailable};
use lemon_omp_transport::Transport;

/// A call may rightly take hours. So after this much silence the daemon is asked for a sign of life, and after as
/// much again it is given up on.
pub const SILENCE: Duration = Duration::from_secs(10);

pub struct Call {
    pub method: String,
    pub params: Box<RawValue>,
    pub reply: oneshot::Sender<Result<Box<RawValue>>>,
}

struct Link<T> {
    transport: T,
    events: Option<mpsc::UnboundedSender<Event>>,
    waiting: HashMap<String, oneshot::Sender<Result<Box<RawValue>>>>,
    last_id: u64,
}

pub fn silent() -> Error {
    Class::ControlPlaneTimeout
        .error("the daemon does not answer")
        .hint("see whether its process is stopped or overloaded")
}

/// `None` where there is no transport, or the daemon left before it greeted us.
pub async fn open(
    transport: Option<impl Transport + 'static>,
    connect: &Connect,
    events: Option<mpsc::UnboundedSender<Event>>,
) -> Result<Option<Client>> {
    let Some(transport) = transport else { return Ok(None) };
    let mut link = Link { transport, events, waiting: HashMap::new(), last_id: 0 };
    if link.send(CONNECT, connect).await.is_err() {
        return Ok(None);
    }
    match link.transport.receive().await.map(decode).transpose()? {
        None => Ok(None),
        Some(ServerFrame { r#type: ServerTag::Hello, .. }) => {
            let (calls, queue) = mpsc::unbounded_channel();
            tokio::spawn(link.carry(queue));
            Ok(Some(Client(calls)))
        }
        Some(frame) => Err(frame.error.unwrap_or_else(|| unavailable("the daemon did not greet us"))),
    }
}

impl<T: Transport> Link<T> {
    async fn send(&mut self, method: &str, params: &(impl serde::Serialize + Sync)) -> Result<()> {
        self.last_id += 1;
        let frame = to_raw_value(params)
            .and_then(|params| serde_json::to_string(&RequestFrame::new(self.last_id.to_string(), method, params)));
        self.transport
            .send(frame.map_err(unavailable)?)
            .await
            .map_err(|error| unavailable(format!("cannot write to the daemon: {error}")))
    }

    /// Runs until the connection ends or every client is dropped.
    async fn carry(mut self, mut calls: mpsc::UnboundedReceiver<Call>) {
        if let Err(error) = self.exchange(&mut calls).await {
            self.waiting.drain().for_each(|(_, reply)| _ = reply.send(Err(error.clone())));
        }
    }

    async fn exchange(&mut self, calls: &mut mpsc::UnboundedReceiver<Call>) -> Result<()> {
        let mut was_silent = false;
        loop {
            tokio::select! {
                biased;
                call = calls.recv() => {
                    let Some(call) = call else { return Ok(()) };
                    self.waiting.insert((self.last_id + 1).to_string(), call.reply);
                    self.send(&call.method, &call.params).await?;
                }
                frame = self.transport.receive() => {
                    was_silent = false;
                    self.route(decode(frame.ok_or_else(|| unavailable("the daemon closed the connection"))?)?)?;
                }
                () = tokio::time::sleep(SILENCE), if !self.waiting.is_empty() => match std::mem::replace(&mut was_silent, true) {
                    true => return Err(silent()),
                    false => self.send(Health::SPEC.method, &Health {}).await?,
                },
            }
        }
    }

    fn route(&mut self, frame: ServerFrame) -> Result<()> {
        match frame {
            ServerFrame { event: Some(name), payload: Some(payload), .. } => {
                if let (Some(events), Some(event)) = (&self.events, Event::parse(&name, payload.get())) {
                    let _ = events.send(event);
                }
            }
            ServerFrame { id: Some(id), payload, error, .. } => match (self.waiting.remove(&id), error) {
                (Some(reply), error) => {
                    _ = reply.send(payload.ok_or_else(|| error.unwrap_or_else(|| unavailable("an empty answer"))))
                }
                // The daemon could not tell which request it refused.
                (None, Some(error)) if id == "unknown" => return Err(error),
                (None, _) => {}
            },
            _ => {}
        }
        Ok(())
    }
}

fn decode(frame: Result<Vec<u8>>) -> Result<ServerFrame> {
    serde_json::from_slice(&frame?)
        .map_err(|error| unavailable(format!("what answers is no lemon-omp daemon of this version: {error}")))
}
