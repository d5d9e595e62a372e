//! One entry of the setting `network_allow`.

use core::net::IpAddr;
use std::fmt;
use std::str::FromStr;

use ipnet::IpNet;
use url::Host;

use super::destination::{LOCALHOST, parse_host};
use super::zone::unwrapped;
use super::{Destination, Zone};
use crate::api::BadValue;

/// A name, `*.suffix`, an address or a range, with or without `:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedHost {
    pattern: Pattern,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Name(String),
    /// With its leading dot.
    Suffix(String),
    Address(IpAddr),
    Range(IpNet),
}

impl ListedHost {
    /// Whether it lists what was asked for. A name never matches an address here, since that would take a look-up.
    pub(super) fn matches(&self, destination: &Destination) -> bool {
        let is_named = match (&self.pattern, destination.name()) {
            (Pattern::Name(listed), Some(name)) => listed == name,
            (Pattern::Suffix(suffix), Some(name)) => name.ends_with(suffix),
            _ => false,
        };
        let is_addressed = destination.known_addresses().into_iter().any(|address| self.contains(address));
        self.has_port(destination.port()) && (is_named || is_addressed)
    }

    /// Whether it opens an address that is not public. Whoever runs a name's DNS chooses its address, so the more
    /// there is to lose, the more exact the entry must be.
    pub(super) fn opens(&self, destination: &Destination, address: IpAddr, zone: Zone) -> bool {
        let is_opened = match &self.pattern {
            Pattern::Address(_) => self.contains(address),
            Pattern::Range(_) => self.contains(address) && zone != Zone::Metadata,
            Pattern::Name(name) if destination.name() == Some(name) => {
                zone == Zone::Private || (zone == Zone::ThisHost && self.port.is_some()) || self.contains(address)
            }
            Pattern::Name(_) => self.contains(address),
            Pattern::Suffix(_) => false,
        };
        self.has_port(destination.port()) && is_opened
    }

    /// The one service on the host's loopback that it names, if it does.
    pub(super) fn local_service(&self) -> Option<Destination> {
        let host = match &self.pattern {
            Pattern::Name(name) => name.clone(),
            Pattern::Address(address) => bracketed(address, address.is_ipv6()),
            Pattern::Suffix(_) | Pattern::Range(_) => return None,
        };
        let destination = Destination::new(&host, self.port?)?;
        destination.known_addresses().iter().any(IpAddr::is_loopback).then_some(destination)
    }

    fn contains(&self, address: IpAddr) -> bool {
        let forms = [address, unwrapped(address)];
        match &self.pattern {
            Pattern::Address(listed) => forms.contains(listed),
            Pattern::Range(range) => forms.iter().any(|form| range.contains(form)),
            Pattern::Name(name) => name == "localhost" && LOCALHOST.contains(&address),
            Pattern::Suffix(_) => false,
        }
    }

    fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|listed| listed == port)
    }
}

impl From<Destination> for ListedHost {
    fn from(destination: Destination) -> Self {
        let pattern = match destination.host() {
            Host::Domain(name) => Pattern::Name(name.clone()),
            Host::Ipv4(address) => Pattern::Address((*address).into()),
            Host::Ipv6(address) => Pattern::Address((*address).into()),
        };
        Self { pattern, port: Some(destination.port()) }
    }
}

impl FromStr for ListedHost {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        if text.contains("://") {
            return Err(BadValue::new("is a URL; give only its host, such as example.com or example.com:8080"));
        }
        let (host, port) = split_port(text);
        let pattern = host.parse()?;
        let port = port.map(parse_port).transpose()?;
        // A worker has a localhost of its own, on which only a single port can stand for the host's.
        if port.is_none() && host.eq_ignore_ascii_case("localhost") {
            return Err(BadValue::new("needs a port, such as localhost:5432"));
        }
        Ok(Self { pattern, port })
    }
}

/// IPv6 takes a port only after brackets.
fn split_port(text: &str) -> (&str, Option<&str>) {
    if let Some(bracketed) = text.strip_prefix('[') {
        return match bracketed.split_once("]:") {
            Some((host, port)) => (host, Some(port)),
            None => (bracketed.strip_suffix(']').unwrap_or(text), None),
        };
    }
    match text.split_once(':') {
        Some((host, port)) if !port.contains(':') => (host, Some(port)),
        _ => (text, None),
    }
}

fn parse_port(text: &str) -> Result<u16, BadValue> {
    let port = text.parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| BadValue::new("must have a port from 1 to 65535 after its colon"))
}

impl FromStr for Pattern {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        if let Ok(range) = text.parse::<IpNet>() {
            if range != range.trunc() {
                return Err(BadValue::new(&format!("is not the start of its range; write {}", range.trunc())));
            }
            return Ok(Self::Range(range));
        }
        if text == "*" {
            return Err(BadValue::new("would list every host; for all public ones, set network to public"));
        }
        let suffix = text.strip_prefix("*.");
        match parse_host(suffix.unwrap_or(text)) {
            Some(Host::Domain(name)) if suffix.is_some() => Ok(Self::Suffix(format!(".{name}"))),
            Some(Host::Domain(name)) => Ok(Self::Name(name)),
            // A URL may say `10.1` for 10.0.0.1, but here that is a slip.
            _ => Err(BadValue::new(
                "must be a name, *.suffix, an address or a range such as 10.1.0.0/16, with or without :PORT",
            )),
        }
    }
}

impl fmt::Display for ListedHost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let host = match &self.pattern {
            Pattern::Name(name) => name.clone(),
            Pattern::Suffix(suffix) => format!("*{suffix}"),
            Pattern::Address(address) => address.to_string(),
            Pattern::Range(range) => range.to_string(),
        };
        match self.port {
            Some(port) => write!(formatter, "{}:{port}", bracketed(&host, host.contains(':'))),
            None => formatter.write_str(&host),
        }
    }
}

fn bracketed(host: &impl fmt::Display, is_ipv6: bool) -> String {
    if is_ipv6 { format!("[{host}]") } else { host.to_string() }
}
