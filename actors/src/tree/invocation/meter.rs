//! Takes what a worker's door asks and reports to the session's state machine.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lemon_omp_protocol::omp::bridge::CallReport;
use lemon_omp_protocol::session::{Command, RequestId};
use ractor::ActorRef;
use ractor::rpc::CallResult;

use super::driver::DriverMsg;
use crate::api::{Code, Result};
use crate::host::omp::gateway::Meter;
use crate::text::Untrusted;
use crate::tree::actor::post;

/// It is bound to one driver, so that no request is counted for a later run of the session.
pub(super) struct DriverMeter(pub ActorRef<DriverMsg>);

impl Meter for DriverMeter {
    fn admit(&self, request: RequestId, agent: Option<Untrusted>) -> BoxFuture<'_, Result<()>> {
        let asking = self.0.call(move |reply| DriverMsg::Command(Command::AdmitRequest(request, agent), reply), None);
        let answer = asking.map(|asked| match asked {
            Ok(CallResult::Success(answer)) => answer.map(drop),
            _ => Err(Code::Unavailable.error("No call was made, because the session is ending")),
        });
        answer.boxed()
    }

    fn count(&self, request: RequestId, report: CallReport) {
        post(&self.0, DriverMsg::RequestEnded(request, Box::new(report)));
    }
}
