//! The host and port that a connection asks for.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::fmt;

use url::{Host, Url};

const MAX_NAME_BYTES: usize = 253;

/// Each host has one spelling here: `EXAMPLE.com.` is `example.com`, and `0x7f.1` is `127.0.0.1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    host: Host,
    port: u16,
}

impl Destination {
    /// `host` is written as in a URL. `None` unless it is a name or an address, with a port that can be dialled.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        let host = parse_host(host)?;
        (port != 0).then_some(Self { host, port })
    }

    /// That of an `http` or `https` URL.
    pub fn of_url(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))?;
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn name(&self) -> Option<&str> {
        match &self.host {
            Host::Domain(name) => Some(name),
            Host::Ipv4(_) | Host::Ipv6(_) => None,
        }
    }

    /// Its addresses, where they need no look-up. Otherwise none.
    pub fn known_addresses(&self) -> Vec<IpAddr> {
        match &self.host {
            Host::Domain(name) if is_localhost(name) => LOCALHOST.to_vec(),
            Host::Domain(_) => Vec::new(),
            Host::Ipv4(address) => vec![IpAddr::V4(*address)],
            Host::Ipv6(address) => vec![IpAddr::V6(*address)],
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

pub(super) const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// A name is shown to people and to the model, so it has only the characters of DNS.
pub(super) fn parse_host(text: &str) -> Option<Host> {
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_name = name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label);
            is_name.then(|| Host::Domain(name.to_owned()))
        }
        Host::Ipv6(address) => Some(address.to_ipv4_mapped().map_or(Host::Ipv6(address), Host::Ipv4)),
        address => Some(address),
    }
}

fn is_label(label: &str) -> bool {
    !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
