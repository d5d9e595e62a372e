//! What a worker, a check or a hook may touch. This builds the policy, and a keeper enforces it.
//!
//! A [`Sandbox`] begins with what any program needs: the system, the user's toolchains and caches, a private home and
//! /tmp, and harmless variables. Its maker adds the folder to work in, and then confines a [`Program`] with it.

mod confined;
mod doubted;
mod level;
mod listed;
mod mounts;
pub mod proxy;
mod system;
mod toolchains;
mod variables;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use confined::Confined;
pub use doubted::Doubted;
use lemon_omp_protocol::sandbox::{Access, MODELS_ADDRESS, PROXY_ADDRESS, Policy};
pub use level::{host_level, in_force as level_in_force, level_for};
use listed::Listed;
use mounts::Mounts;
use proxy::WayOut;

use super::keeper::Program;
use super::{Config, Scratch};
use crate::api::{Code, Error, Result, SandboxLevel};

/// Not the real home's path. A write there must fail, and not vanish with the private home.
const HOME_INSIDE: &str = "/sandbox/home";

pub struct Sandbox {
    level: SandboxLevel,
    scratch: Scratch,
    /// The scratch folder, by its real path.
    private: PathBuf,
    mounts: Mounts,
    variables: BTreeMap<OsString, OsString>,
    max_processes: u64,
    listed: Listed,
    /// The door for models, where the sandbox has no loopback of its own.
    listener: Option<TcpListener>,
    models_address: SocketAddr,
    way_out: WayOut,
}

impl Sandbox {
    /// `None` where the sandbox is off. It blocks.
    pub fn new(config: &Config) -> Result<Option<Self>> {
        let level = level::in_force(config)?;
        if level == SandboxLevel::Off {
            return Ok(None);
        }
        let mut sandbox = Self::bare(config, level).map_err(cannot_prepare)?;
        sandbox.furnish(config).map_err(cannot_prepare)?;
        Ok(Some(sandbox))
    }

    /// With the system alone.
    fn bare(config: &Config, level: SandboxLevel) -> io::Result<Self> {
        let scratch = Scratch::new_blocking(&config.state_dir)?;
        let private = scratch.path().canonicalize()?;
        let listener = match level {
            SandboxLevel::Full => None,
            SandboxLevel::Files | SandboxLevel::Off => Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?),
        };
        let models_address = listener.as_ref().map_or(Ok(MODELS_ADDRESS.into()), TcpListener::local_addr)?;
        let mut mounts = Mounts::default();
        system::offer(&mut mounts);
        let max_processes = config.sandbox.max_processes;
        let variables = BTreeMap::new();
        let way_out = WayOut::new(config);
        Ok(Self {
            level,
            scratch,
            private,
            mounts,
            variables,
            max_processes,
            listed: Listed::default(),
            listener,
            models_address,
            way_out,
        })
    }

    fn furnish(&mut self, config: &Config) -> io::Result<()> {
        self.variables = variables::harmless(config);
        self.add_private_folders()?;
        system::hide_secrets(&mut self.mounts, config);
        toolchains::add(self, config)?;
        self.open_way_out(config);
        self.listed = Listed::of(config);
        self.listed.grant(&mut self.mounts);
        self.variables.extend(variables::named(config));
        Ok(())
    }

    fn open_way_out(&mut self, config: &Config) {
        let Some(proxy) = self.proxy_address() else { return };
        self.way_out.add_mirrors(toolchains::mirrors(config));
        for (name, value) in self.way_out.variables(proxy) {
            self.set_variable(name, value);
        }
    }

    fn add_private_folders(&mut self) -> io::Result<()> {
        let temporary = self.private.join("tmp");
        fs::create_dir(&temporary)?;
        fs::create_dir(self.home())?;
        self.set_variable("HOME", self.home_inside());
        if self.level == SandboxLevel::Full {
            self.grant(HOME_INSIDE, Access::WriteFrom(self.home()));
            self.grant("/tmp", Access::WriteFrom(temporary.clone()));
            self.grant("/var/tmp", Access::WriteFrom(temporary));
        } else {
            self.grant(self.home(), Access::Write);
            self.grant(&temporary, Access::Write);
            self.set_variable("TMPDIR", temporary);
        }
        Ok(())
    }

    pub fn level(&self) -> SandboxLevel {
        self.level
    }

    /// A deeper path overrides a shallower one, and for the same path the later call wins. One that does not exist is
    /// passed over. Links on its way are followed, unless the program could have made them.
    pub fn grant(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.mounts.grant(path.into(), access);
    }

    /// Grants it to be read, unless a link in a doubted folder is on its way.
    pub fn lend(&mut self, path: impl Into<PathBuf>, doubted: &Doubted) {
        self.mounts.lend(path.into(), doubted);
    }

    /// Lets it be read, unless it can be written anyway.
    pub fn offer(&mut self, path: impl Into<PathBuf>) {
        self.mounts.offer(path.into(), Access::Read);
    }

    /// Lets a folder be listed, unless more can be done with it anyway.
    pub fn offer_listing(&mut self, folder: impl Into<PathBuf>) {
        self.mounts.offer_first(folder.into(), Access::List);
    }

    pub fn hide(&mut self, path: impl Into<PathBuf>) {
        self.grant(path, Access::Hidden);
    }

    pub fn set_variable(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.insert(name.into(), value.as_ref().to_owned());
    }

    /// The private home, as the host sees it.
    pub fn home(&self) -> PathBuf {
        self.private.join("home")
    }

    pub fn home_inside(&self) -> PathBuf {
        if self.level == SandboxLevel::Full { HOME_INSIDE.into() } else { self.home() }
    }

    pub fn models_address(&self) -> SocketAddr {
        self.models_address
    }

    /// `None` where the program shares the host's network.
    pub fn proxy_address(&self) -> Option<SocketAddr> {
        (self.level == SandboxLevel::Full).then_some(PROXY_ADDRESS.into())
    }

    /// Of the supervisor's variables the program then gets only the sandbox's. It blocks.
    pub fn confine(self, program: Program) -> Result<(Program, Confined)> {
        let staging = self.private.join("staging");
        fs::create_dir(&staging).map_err(cannot_prepare)?;
        self.listed.link_into(&self.home()).map_err(cannot_prepare)?;
        let mounts = self.mounts.resolve().map_err(cannot_prepare)?;
        let local_doors = self.way_out.local_doors();
        self.listed.require_home_closed(&mounts)?;
        let policy = Policy { level: self.level, mounts, max_processes: self.max_processes, staging, local_doors };
        let (confined, keepers_end) =
            Confined::new(self.scratch, self.listener, self.way_out).map_err(cannot_prepare)?;
        Ok((program.confined(policy, self.variables, keepers_end), confined))
    }
}

fn cannot_prepare(cause: io::Error) -> Error {
    Code::StartupFailed.error(format!("cannot prepare the sandbox: {cause}"))
}

fn real_home(config: &Config) -> Option<&Path> {
    config.variable("HOME").map(Path::new).filter(|home| home.is_absolute() && home.parent().is_some())
}
