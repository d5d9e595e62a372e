//! One model call on its way through the meter.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lemon_omp_protocol::omp::bridge::CallReport;
use lemon_omp_protocol::omp::gateway::{FromGateway, ToGateway};
use lemon_omp_protocol::session::RequestId;
use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;

use super::link::Exchange;
use crate::api::{Data, Result};
use crate::text::Untrusted;

/// omp tries such a call again.
const UNAVAILABLE: u16 = 503;

/// A session's budget, as its door sees it.
pub trait Meter: Send + Sync {
    fn admit(&self, request: RequestId, agent: Option<Untrusted>) -> BoxFuture<'_, Result<()>>;
    /// It follows each `admit`, whatever came of that.
    fn count(&self, request: RequestId, report: CallReport);
}

/// Dropping it aborts the call, and counts what that has cost so far.
pub(super) struct Call {
    exchange: Exchange,
    meter: Arc<dyn Meter>,
    id: RequestId,
    agent: Option<Untrusted>,
    /// Of the request that is under way.
    tally: Option<CallReport>,
    is_over: bool,
    _room: Arc<OwnedSemaphorePermit>,
}

/// The last line of a call that the gateway did not finish.
#[derive(Serialize)]
struct Failure {
    failure: String,
    status: Option<u16>,
}

pub(super) fn failure(error: String, status: Option<u16>) -> String {
    format!("{}\n", Data::of(&Failure { failure: error, status }).json())
}

impl Call {
    /// Its requests come one after another, so they share `id`.
    pub fn new(
        exchange: Exchange,
        meter: Arc<dyn Meter>,
        id: RequestId,
        agent: Option<Untrusted>,
        room: Arc<OwnedSemaphorePermit>,
    ) -> Self {
        Self { exchange, meter, id, agent, tally: None, is_over: false, _room: room }
    }

    /// The next lines for the worker.
    pub async fn next(&mut self) -> Option<String> {
        while !self.is_over {
            match self.exchange.replies.recv().await {
                Some(FromGateway::Output(lines)) => return Some(lines),
                Some(FromGateway::MayRequest(estimate)) => {
                    if let Err(refusal) = self.ask_meter(*estimate).await {
                        return Some(self.fail(refusal.message.to_string(), None));
                    }
                }
                Some(FromGateway::End {}) => self.is_over = true,
                Some(figures) => self.take_figures(figures),
                None => return Some(self.fail(self.exchange.cause_of_loss(), Some(UNAVAILABLE))),
            }
        }
        None
    }

    async fn ask_meter(&mut self, estimate: CallReport) -> Result<()> {
        self.tally = Some(CallReport::default());
        self.meter.admit(self.id, self.agent.clone()).await?;
        // From here on the request may be served, even if the worker hangs up before we hear of it again.
        self.tally = Some(estimate);
        self.exchange.send(ToGateway::Admit {});
        Ok(())
    }

    fn take_figures(&mut self, reply: FromGateway) {
        match reply {
            FromGateway::Tally(report) => self.tally = Some(*report),
            FromGateway::Served(report) => {
                self.tally = Some(*report);
                self.count();
            }
            FromGateway::MayRequest(_) | FromGateway::Output(_) | FromGateway::End {} => {}
        }
    }

    fn fail(&mut self, error: String, status: Option<u16>) -> String {
        self.is_over = true;
        self.count();
        failure(error, status)
    }

    fn count(&mut self) {
        if let Some(report) = self.tally.take() {
            self.meter.count(self.id, CallReport { subagent: self.agent.clone(), ..report });
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        // The worker may have stopped reading long ago.
        while let Ok(reply) = self.exchange.replies.try_recv() {
            self.take_figures(reply);
        }
        self.count();
    }
}
