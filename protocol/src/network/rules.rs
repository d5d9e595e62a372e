//! The two judgements of a connection, and the words of a refusal.

use core::net::{IpAddr, SocketAddr};
use std::fmt;

use super::{Destination, ListedHost, Zone};
use crate::api::Network;

/// Each takes up to two sockets, which are passed in one message.
pub const MAX_LOCAL_SERVICES: usize = 100;
/// Names that no public DNS has.
const PRIVATE_SUFFIXES: [&str; 5] = [".internal", ".local", ".localdomain", ".lan", ".home.arpa"];

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub mode: Network,
    pub listed: Vec<ListedHost>,
    /// The package mirrors of the user's own settings. They count as public hosts, wherever they are.
    pub mirrors: Vec<Destination>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// Allowed if a person says so.
    Ask,
    Refuse(Refusal),
}

/// It is worded for the model and the user alike, and names the setting that would open the way.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub destination: Destination,
    reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
enum Reason {
    NotListed,
    NotApproved,
    NobodyToAsk,
    PrivateName,
    Closed(IpAddr, Zone),
}

impl Rules {
    /// Comes first. A look-up carries the name out of the sandbox, so there is none until it is allowed.
    pub fn judge_name(&self, destination: &Destination, own: &[IpAddr]) -> Verdict {
        // Nobody is asked about what no answer could open.
        let known = destination.known_addresses();
        if let Err(refusal) = self.judge_addresses(destination, &known, own) {
            return Verdict::Refuse(refusal);
        }
        let is_listed = self.listed.iter().any(|entry| entry.matches(destination));
        match self.mode {
            Network::Public => Verdict::Allow,
            Network::Ask | Network::None if is_listed => Verdict::Allow,
            Network::Ask => Verdict::Ask,
            Network::None => Verdict::Refuse(Refusal::new(destination, Reason::NotListed)),
        }
    }

    /// Those of an allowed name's addresses that may be dialled. It is refused if it has some, and all are closed.
    /// `own` has the addresses of this host's interfaces.
    pub fn judge_addresses(
        &self,
        destination: &Destination,
        addresses: &[IpAddr],
        own: &[IpAddr],
    ) -> Result<Vec<IpAddr>, Refusal> {
        let is_open = |address: &IpAddr| self.is_open(destination, *address, Zone::of(*address, own));
        let open: Vec<_> = addresses.iter().copied().filter(is_open).collect();
        match addresses.first() {
            Some(&first) if open.is_empty() => {
                Err(Refusal::new(destination, Reason::Closed(first, Zone::of(first, own))))
            }
            _ => Ok(open),
        }
    }

    /// The same, where the host's own proxy will choose the address. So every one must be open. There may be none,
    /// since behind such a proxy the host often cannot look up a public name.
    pub fn judge_for_proxy(
        &self,
        destination: &Destination,
        addresses: &[IpAddr],
        own: &[IpAddr],
    ) -> Result<(), Refusal> {
        if addresses.is_empty() {
            return self.judge_unresolved(destination);
        }
        addresses.iter().try_for_each(|address| self.judge_addresses(destination, &[*address], own).map(drop))
    }

    fn judge_unresolved(&self, destination: &Destination) -> Result<(), Refusal> {
        let name = destination.name().unwrap_or_default();
        let is_private = !name.contains('.') || PRIVATE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
        let is_listed = self.listed.iter().any(|entry| entry.matches(destination));
        if is_private && !is_listed && !self.mirrors.contains(destination) {
            return Err(Refusal::new(destination, Reason::PrivateName));
        }
        Ok(())
    }

    /// The services on the host's loopback that also appear on the sandbox's own, each at its port.
    pub fn local_services(&self) -> Vec<Destination> {
        let mut services: Vec<_> = self.entries().filter_map(|entry| entry.local_service()).collect();
        services.sort_by_key(Destination::port);
        services.dedup_by_key(|service| service.port());
        services.truncate(MAX_LOCAL_SERVICES);
        services
    }

    fn is_open(&self, destination: &Destination, address: IpAddr, zone: Zone) -> bool {
        zone == Zone::Public || self.entries().any(|entry| entry.opens(destination, address, zone))
    }

    fn entries(&self) -> impl Iterator<Item = ListedHost> {
        let mirrors = self.mirrors.iter().cloned().map(ListedHost::from);
        self.listed.iter().cloned().chain(mirrors)
    }
}

/// How the notice of a refusal begins.
const REFUSED: &str = "The sandbox refused a connection to ";

impl Refusal {
    /// The host and port that a notice in a session's log is about, if it tells of a refusal.
    pub fn destination_in(notice: &str) -> Option<&str> {
        let (destination, _why) = notice.strip_prefix(REFUSED)?.split_once(": ")?;
        Some(destination)
    }

    pub fn not_approved(destination: &Destination) -> Self {
        Self::new(destination, Reason::NotApproved)
    }

    pub fn nobody_to_ask(destination: &Destination) -> Self {
        Self::new(destination, Reason::NobodyToAsk)
    }

    fn new(destination: &Destination, reason: Reason) -> Self {
        Self { destination: destination.clone(), reason }
    }

    /// The entry of `network_allow` that would open it.
    pub fn cure(&self) -> String {
        match self.reason {
            Reason::Closed(address, Zone::Reserved | Zone::Metadata) => {
                SocketAddr::new(address, self.destination.port()).to_string()
            }
            _ => self.destination.to_string(),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let why = match &self.reason {
            Reason::NotListed => "the setting network is none".to_owned(),
            Reason::NotApproved => "the setting network is ask, and it was not approved".to_owned(),
            Reason::NobodyToAsk => "the setting network is ask, and nobody can be asked now".to_owned(),
            Reason::PrivateName => "it is a private network's name".to_owned(),
            Reason::Closed(address, zone) => format!("{address} is {}", zone.in_words()),
        };
        write!(
            formatter,
            "{REFUSED}{}: {why}. \
             To open it, add \"{}\" to network_allow in lemon-omp's config.toml, for the next session.",
            self.destination,
            self.cure()
        )
    }
}
