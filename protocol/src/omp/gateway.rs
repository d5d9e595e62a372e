//! What we say to the gateway, an omp that holds the keys and makes the model calls of confined workers.
//!
//! Each line is a JSON array of an exchange's number and one message. The TypeScript types are generated as the
//! [bridge](super::bridge)'s are.

use serde::{Deserialize, Serialize};

use super::bridge::CallReport;
use crate::api::script::Options;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum ToGateway {
    /// First, and once.
    Setup(GatewaySetup),
    /// This and the next each begin an exchange.
    List {},
    /// `body` is as the worker has sent it. Calls share a provider's state only if they have the same `worker`.
    Call {
        worker: String,
        body: String,
    },
    /// The yes to `mayRequest`.
    Admit {},
    Abort {},
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct GatewaySetup {
    /// Whether to load the user's extensions, for the providers that they add.
    pub extensions: bool,
    /// The scripts' `base-url` and `api-key`, with the `model` whose provider they are for.
    pub provider: Options,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum FromGateway {
    /// Before each request to a provider, with an estimate. One call makes several where omp tries again.
    MayRequest(Box<CallReport>),
    /// What that request has cost so far.
    Tally(Box<CallReport>),
    /// What it has cost in the end. That is nothing if the provider turned it down.
    Served(Box<CallReport>),
    /// For the worker.
    Output(String),
    End {},
}
