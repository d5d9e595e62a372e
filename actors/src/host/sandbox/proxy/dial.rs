//! From a destination to an open connection: judge the name, look it up once, judge its addresses, and dial those.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use hyper_util::client::proxy::matcher::Intercept;
use lemon_omp_protocol::network::{Destination, Refusal, Verdict};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::doors::without_delay;
use super::{Watcher, WayOut, upstream};
use crate::host::blocking;

/// Each holds a thread.
const MAX_LOOK_UPS: usize = 8;
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// Behind a proxy, the host's own DNS may never answer.
const LOOK_UP_TIMEOUT_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// How long one address is tried alone, so that a broken IPv6 route costs little.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;

pub(super) struct Dialler {
    way_out: Arc<WayOut>,
    watcher: Arc<dyn Watcher>,
    look_ups: Arc<Semaphore>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Tunnel,
    /// One plain HTTP request.
    Request,
}

pub(super) struct Line {
    pub stream: TcpStream,
    /// The host's own proxy, if the stream ends there and not at the destination.
    pub proxy: Option<Intercept>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Refused(Refusal),
    #[error("The sandbox's proxy cannot reach {0}: {1}.")]
    Unreachable(Destination, String),
}

enum Route {
    Direct(Vec<IpAddr>),
    Through(Intercept),
}

impl Dialler {
    pub fn new(way_out: Arc<WayOut>, watcher: Arc<dyn Watcher>) -> Self {
        Self { way_out, watcher, look_ups: Arc::new(Semaphore::new(MAX_LOOK_UPS)) }
    }

    pub async fn dial(&self, destination: &Destination, purpose: Purpose) -> Result<Line, Failure> {
        let route = self.route(destination, purpose).await;
        match &route {
            Err(Failure::Refused(refusal)) => self.watcher.refused(refusal).await,
            // Even a look-up that fails has carried the name out.
            Ok(_) | Err(Failure::Unreachable(..)) => self.watcher.allowed(destination).await,
        }
        let line = timeout(DIAL_TIMEOUT, follow(route?, destination, purpose)).await;
        let line = line.unwrap_or_else(|_| Err("it did not answer in time".to_owned()));
        line.map_err(|cause| Failure::Unreachable(destination.clone(), cause))
    }

    async fn route(&self, destination: &Destination, purpose: Purpose) -> Result<Route, Failure> {
        let unreachable = |cause| Failure::Unreachable(destination.clone(), cause);
        let WayOut { rules, upstream } = &*self.way_out;
        let own = blocking(own_addresses).await;
        let own = own.map_err(|error| unreachable(format!("cannot list the host's own addresses: {error}")))?;
        match rules.judge_name(destination, &own) {
            Verdict::Allow => {}
            Verdict::Ask => self.watcher.approve(destination).await.map_err(Failure::Refused)?,
            Verdict::Refuse(refusal) => return Err(Failure::Refused(refusal)),
        }

        let is_loopback = destination.known_addresses().iter().any(IpAddr::is_loopback);
        let proxy = if is_loopback { None } else { upstream.proxy_for(destination, purpose).map_err(unreachable)? };
        let Some(proxy) = proxy else {
            let found = self.look_up(destination).await.map_err(|error| unreachable(error.to_string()))?;
            return rules.judge_addresses(destination, &found, &own).map(Route::Direct).map_err(Failure::Refused);
        };

        let found = timeout(LOOK_UP_TIMEOUT_BEHIND_PROXY, self.look_up(destination)).await;
        let found = found.ok().and_then(Result::ok).unwrap_or_default();
        rules.judge_for_proxy(destination, &found, &own).map_err(Failure::Refused)?;
        Ok(Route::Through(proxy))
    }

    async fn look_up(&self, destination: &Destination) -> io::Result<Vec<IpAddr>> {
        let known = destination.known_addresses();
        let Some(name) = destination.name().filter(|_| known.is_empty()) else { return Ok(known) };
        let name = name.to_owned();
        // The thread keeps its turn, even if the connection is given up.
        let turn = self.look_ups.clone().acquire_owned().await;
        blocking(move || {
            let found = (name.as_str(), 0).to_socket_addrs();
            drop(turn);
            Ok(found?.map(|address| address.ip()).collect())
        })
        .await
    }
}

async fn follow(route: Route, destination: &Destination, purpose: Purpose) -> Result<Line, String> {
    match route {
        Route::Direct(addresses) => {
            let stream = first_to_answer(&addresses, destination.port()).await.map_err(|error| error.to_string())?;
            Ok(Line { stream: without_delay(stream), proxy: None })
        }
        Route::Through(proxy) if purpose == Purpose::Request && upstream::speaks_http(&proxy) => {
            Ok(Line { stream: upstream::connect(&proxy).await?, proxy: Some(proxy) })
        }
        Route::Through(proxy) => Ok(Line { stream: upstream::tunnel(&proxy, destination).await?, proxy: None }),
    }
}

async fn first_to_answer(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let Some(first) = addresses.first() else { return Err(io::Error::other("its name has no address")) };
    let (same_family, other_family): (Vec<IpAddr>, Vec<IpAddr>) =
        addresses.iter().partition(|address| address.is_ipv6() == first.is_ipv6());
    let in_order = same_family.into_iter().take(MAX_ADDRESSES / 2).chain(other_family).take(MAX_ADDRESSES);
    let attempts = in_order.zip(0..).map(|(address, place)| {
        let attempt = async move {
            if place > 0 {
                sleep(HEAD_START * place).await;
            }
            TcpStream::connect(SocketAddr::new(address, port)).await
        };
        attempt.boxed()
    });
    let (stream, _slower) = select_ok(attempts).await?;
    Ok(stream)
}

/// Read for each connection, since they change as a laptop moves.
fn own_addresses() -> nix::Result<Vec<IpAddr>> {
    let addresses = nix::ifaddrs::getifaddrs()?.filter_map(|interface| interface.address);
    let as_ip = |address: nix::sys::socket::SockaddrStorage| match address.as_sockaddr_in() {
        Some(address) => Some(IpAddr::V4(address.ip())),
        None => address.as_sockaddr_in6().map(|address| IpAddr::V6(address.ip())),
    };
    Ok(addresses.filter_map(as_ip).collect())
}

/// hyper's errors say little without their causes.
pub(super) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
