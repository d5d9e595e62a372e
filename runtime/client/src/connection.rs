//! One connection: the handshake, and matching answers to calls.

use std::collections::HashMap;
use std::time::Duration;

use lemon_omp_protocol::api::params::Health;
use lemon_omp_protocol::api::wire::{CONNECT, Connect, RESTARTING, RequestFrame, Resumption, ServerFrame, ServerTag};
use lemon_omp_protocol::api::{Class, Error, Event, Operation, Result};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, oneshot};

use crate::transport::ClientTransport;
use crate::unavailable;

/// A call may rightly take hours. So after this much silence the daemon is asked for a sign of life, and after as
/// much again it is given up on.
pub const SILENCE: Duration = Duration::from_secs(10);

type ReplySender = oneshot::Sender<Result<Box<RawValue>>>;

pub struct OutgoingCall {
    pub method: String,
    pub params: Box<RawValue>,
    pub reply: ReplySender,
}

impl OutgoingCall {
    pub fn refuse(self, error: Error) {
        answer(self.reply, Err(error));
    }
}

pub struct DaemonConnection {
    transport: ClientTransport,
    events: Option<mpsc::UnboundedSender<Event>>,
    /// By the request's id.
    waiting: HashMap<String, ReplySender>,
    last_id: u64,
    /// Set once the daemon has said that it restarts. No more calls are sent to it then.
    resumption: Option<Resumption>,
}

pub fn no_answer() -> Error {
    Class::ControlPlaneTimeout
        .error("the daemon does not answer")
        .hint("see whether its process is stopped or overloaded")
}

/// `None` if the daemon left before it greeted us.
pub async fn open(
    transport: ClientTransport,
    connect: &Connect,
    events: Option<mpsc::UnboundedSender<Event>>,
) -> Result<Option<DaemonConnection>> {
    let mut connection = DaemonConnection { transport, events, waiting: HashMap::new(), last_id: 0, resumption: None };
    let id = connection.next_id();
    if connection.send(id, CONNECT, connect).await.is_err() {
        return Ok(None);
    }
    let Some(frame) = connection.transport.receive().await else { return Ok(None) };
    let greeting = decode(&frame?)?;
    if !matches!(greeting.r#type, ServerTag::Hello) {
        return Err(greeting.error.unwrap_or_else(|| unavailable("the daemon did not greet us")));
    }
    Ok(Some(connection))
}

impl DaemonConnection {
    pub fn events(&self) -> Option<mpsc::UnboundedSender<Event>> {
        self.events.clone()
    }

    fn next_id(&mut self) -> String {
        self.last_id += 1;
        self.last_id.to_string()
    }

    async fn send(&mut self, id: String, method: &str, params: &(impl serde::Serialize + Sync)) -> Result<()> {
        let params = to_raw_value(params).map_err(unavailable)?;
        let frame = serde_json::to_string(&RequestFrame::new(id, method, params)).map_err(unavailable)?;
        self.transport.send(frame).await.map_err(|error| unavailable(format!("cannot write to the daemon: {error}")))
    }

    /// Until the connection ends or every client is dropped. If a restart ended it, returns how to go on.
    pub async fn run(mut self, calls: &mut mpsc::UnboundedReceiver<OutgoingCall>) -> Option<Resumption> {
        if let Err(error) = self.exchange(calls).await {
            for (_, reply) in self.waiting.drain() {
                answer(reply, Err(error.clone()));
            }
        }
        self.resumption
    }

    async fn exchange(&mut self, calls: &mut mpsc::UnboundedReceiver<OutgoingCall>) -> Result<()> {
        let mut has_asked_for_life = false;
        while self.resumption.is_none() || !self.waiting.is_empty() {
            tokio::select! {
                biased;
                call = calls.recv(), if self.resumption.is_none() => {
                    let Some(call) = call else { return Ok(()) };
                    let id = self.next_id();
                    self.waiting.insert(id.clone(), call.reply);
                    self.send(id, &call.method, &call.params).await?;
                }
                frame = self.transport.receive() => {
                    has_asked_for_life = false;
                    let frame = frame.ok_or_else(|| unavailable("the daemon closed the connection"))??;
                    self.route(decode(&frame)?)?;
                }
                () = tokio::time::sleep(SILENCE), if !self.waiting.is_empty() => {
                    if has_asked_for_life {
                        return Err(no_answer());
                    }
                    has_asked_for_life = true;
                    let id = self.next_id();
                    self.send(id, Health::SPEC.method, &Health {}).await?;
                }
            }
        }
        Ok(())
    }

    fn route(&mut self, frame: ServerFrame) -> Result<()> {
        match frame {
            ServerFrame { event: Some(name), payload: Some(payload), .. } if name == RESTARTING => {
                self.resumption = serde_json::from_str(payload.get()).ok();
            }
            ServerFrame { event: Some(name), payload: Some(payload), .. } => self.pass_on_event(&name, &payload),
            // The daemon could not tell which request it refused.
            ServerFrame { id: Some(id), error: Some(error), .. } if id == "unknown" => return Err(error),
            ServerFrame { id: Some(id), payload, error, .. } => {
                if let Some(reply) = self.waiting.remove(&id) {
                    let failure = || error.unwrap_or_else(|| unavailable("an empty answer"));
                    answer(reply, payload.ok_or_else(failure));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// One that this version does not know is skipped.
    fn pass_on_event(&mut self, name: &str, payload: &RawValue) {
        let Some(events) = &self.events else { return };
        let Some(event) = Event::parse(name, payload.get()) else { return };
        if events.send(event).is_err() {
            self.events = None;
        }
    }
}

/// A caller may have stopped waiting, and then wants no answer.
fn answer(reply: ReplySender, result: Result<Box<RawValue>>) {
    let _ = reply.send(result);
}

fn decode(frame: &[u8]) -> Result<ServerFrame> {
    serde_json::from_slice(frame)
        .map_err(|error| unavailable(format!("what answers is no lemon-omp daemon of this version: {error}")))
}
