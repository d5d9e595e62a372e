//! The orders that a keeper enforces.

use core::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::api::SandboxLevel;

/// On a sandbox's own loopback. Both ports lie above those that the kernel hands out.
pub const MODELS_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61001);
pub const PROXY_ADDRESS: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 61002);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub level: SandboxLevel,
    /// Parents come before their children, and override nothing of theirs. No path leads through a link.
    pub mounts: Vec<Mount>,
    /// Threads count too.
    pub max_processes: u64,
    /// A private folder for the keeper's own use, such as for what is written to the caches.
    pub staging: PathBuf,
    /// On its own loopback, where services of the host's are to appear.
    pub local_doors: Vec<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub path: PathBuf,
    pub access: Access,
}

/// At the level `files` only `Read`, `Write` and `Hidden` can be had, and nothing below a `Write` can be taken back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// It can be written, but the changes stay in the sandbox.
    Cache,
    /// The names in it and below it can be read. At the level `full` it adds nothing, since all that is there can be listed.
    List,
    /// It looks empty, and a write there fails.
    Hidden,
    /// Another file or folder of the host stands in its place.
    ReadFrom(PathBuf),
    WriteFrom(PathBuf),
    /// A symbolic link that the host has there, with its content.
    Link(PathBuf),
}
