//! A look at a server that a worker runs.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;

use super::Caller;
use crate::api::params::ForwardPort;
use crate::api::results::ForwardedPort;
use crate::api::{Code, Result, SandboxLevel};

/// `omp.sessions.port`
pub async fn forward_port(caller: &Caller, params: ForwardPort) -> Result<ForwardedPort> {
    let live = caller.find_open_in_any_mode(&params.id).await?;
    // A request can make a server do anything.
    caller.require_folder_of(&live.snapshot()).await?;
    let _held = caller.hold(live.clone())?;
    let id = live.id.clone();
    let port = params.port.get();
    if live.snapshot().sandbox != SandboxLevel::Full {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        return Ok(ForwardedPort { id, address: address.to_string(), forwarded: false });
    }
    let listening = live.forward(&caller.client, port, params.local_port.map(NonZeroU16::get)).await;
    let address = listening.map_err(|error| {
        Code::Rejected.error(format!("cannot listen on the host: {error}")).hint("choose another local port, or none")
    })?;
    Ok(ForwardedPort { id, address: address.to_string(), forwarded: true })
}
