//! A sandbox's network as it is settled at its start, and what tells its programs about it.

use std::net::SocketAddr;

use lemon_omp_protocol::network::{Destination, Rules};

use super::upstream::Upstream;
use crate::host::Config;

/// The sandbox's own loopback, which the proxy would take for the host's.
const BYPASSED: &str = "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1";

pub struct WayOut {
    pub(super) rules: Rules,
    pub(super) upstream: Upstream,
}

impl WayOut {
    pub fn new(config: &Config) -> Self {
        let rules = Rules { mode: config.sandbox.network, listed: config.sandbox.hosts.clone(), mirrors: Vec::new() };
        Self { rules, upstream: Upstream::of(config) }
    }

    pub fn add_mirrors(&mut self, mirrors: Vec<Destination>) {
        self.rules.mirrors.extend(mirrors);
    }

    /// Where the keeper is to listen, for the services of the host's loopback.
    pub fn local_doors(&self) -> Vec<SocketAddr> {
        let mut doors = Vec::new();
        for service in self.rules.local_services() {
            doors.extend(service.known_addresses().into_iter().map(|address| SocketAddr::new(address, service.port())));
        }
        doors
    }

    pub fn variables(&self, proxy: SocketAddr) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        for name in ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"] {
            variables.push((name, format!("http://{proxy}")));
        }
        for name in ["NO_PROXY", "no_proxy"] {
            variables.push((name, BYPASSED.to_owned()));
        }
        // These read the others only when they are told to.
        for name in ["NODE_USE_ENV_PROXY", "ELECTRON_GET_USE_PROXY"] {
            variables.push((name, "1".to_owned()));
        }
        // Java reads none of them, and passes the loopback by on its own.
        let (host, port) = (proxy.ip(), proxy.port());
        let options =
            ["http", "https"].map(|scheme| format!("-D{scheme}.proxyHost={host} -D{scheme}.proxyPort={port}"));
        variables.push(("JAVA_TOOL_OPTIONS", options.join(" ")));
        // For the bridge, which explains why a direct connection has failed.
        variables.push(("SANDBOX_NETWORK", self.rules.mode.to_string()));
        variables
    }
}
