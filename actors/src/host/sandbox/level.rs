//! Which level a program gets: the most that the host allows, unless the operator has chosen.

use std::io::{self, Read};
use std::path::Path;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Sandbox, cannot_prepare};
use crate::api::{Code, Error, Network, Owner, Result, SandboxLevel};
use crate::host::Config;
use crate::host::keeper::Program;

const HOW_TO_ALLOW: &str = "allow user namespaces, as docs/security.md shows for Ubuntu, systemd and Docker";

/// Once it is set, a passing fault fails a start and never lowers its level. Less is tried afresh each time.
static ALLOWS_FULL: AtomicBool = AtomicBool::new(false);

pub struct HostLevel {
    pub level: SandboxLevel,
    /// Why it is not `full`.
    pub obstacle: Option<String>,
}

/// The most that the host allows. It blocks.
pub fn host_level(config: &Config) -> Result<HostLevel> {
    let obstacle = if ALLOWS_FULL.load(Ordering::Relaxed) { None } else { obstacle_to(SandboxLevel::Full, config)? };
    let level = if obstacle.is_none() {
        ALLOWS_FULL.store(true, Ordering::Relaxed);
        SandboxLevel::Full
    } else if obstacle_to(SandboxLevel::Files, config)?.is_none() {
        SandboxLevel::Files
    } else {
        SandboxLevel::Off
    };
    Ok(HostLevel { level, obstacle })
}

/// For a session of this owner, unless it must not start. It blocks.
pub fn level_for(config: &Config, owner: &Owner) -> Result<SandboxLevel> {
    let level = in_force(config)?;
    let least = config.sandbox.others_level;
    if *owner != Owner::Operator && level < least {
        let message = format!("the sandbox is `{level}` here, and another owner's session needs `{least}`");
        let raise = if config.sandbox.level.is_some() { "take out the setting `sandbox`" } else { HOW_TO_ALLOW };
        return Err(refusal(message, format!("the operator can {raise}, or set sandbox_for_owners = \"{level}\"")));
    }
    Ok(level)
}

/// It blocks.
pub fn in_force(config: &Config) -> Result<SandboxLevel> {
    let level = match config.sandbox.level {
        Some(SandboxLevel::Off) => SandboxLevel::Off,
        chosen => within_hosts(chosen, host_level(config)?)?,
    };
    let network = config.sandbox.network;
    if network != Network::Public && level != SandboxLevel::Full {
        let message = format!("network = {network} needs the sandbox `full`, and it is `{level}` here");
        let raise = if config.sandbox.level.is_some() { "choose no lesser sandbox" } else { HOW_TO_ALLOW };
        return Err(refusal(message, format!("{raise}, or set network = \"public\"")));
    }
    Ok(level)
}

fn within_hosts(chosen: Option<SandboxLevel>, host: HostLevel) -> Result<SandboxLevel> {
    match chosen {
        Some(level) if level > host.level => {
            let obstacle = host.obstacle.unwrap_or_default();
            let message = format!("this host does not allow the sandbox `{level}`: {obstacle}");
            Err(refusal(message, format!("{HOW_TO_ALLOW}, or set sandbox = \"auto\"")))
        }
        _ => Ok(chosen.unwrap_or(host.level)),
    }
}

fn refusal(message: String, cure: impl std::fmt::Display) -> Error {
    Code::StartupFailed.error(message).hint(cure.to_string())
}

/// Sets up a real sandbox, since hosts bar them in many ways. Returns what the keeper said against it.
fn obstacle_to(level: SandboxLevel, config: &Config) -> Result<Option<String>> {
    let program = Program::new(config, "/bin/sh", Path::new("/")).arguments(["-c", ":"]);
    let (program, confined) = Sandbox::bare(config, level).map_err(cannot_prepare)?.confine(program)?;
    let (mut keeper, _lifeline) = program.spawn(Stdio::null()).map_err(cannot_prepare)?;
    let readiness = confined.until_ready();
    let stderr = keeper.stderr.take().ok_or(io::ErrorKind::BrokenPipe.into());
    let mut said = String::new();
    let read = stderr.and_then(|stderr| std::fs::File::from(stderr.into_owned_fd()?).read_to_string(&mut said));
    read.map_err(cannot_prepare)?;
    match readiness {
        Ok(()) => Ok(None),
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(cannot_prepare(error)),
        // systemd's filter of system calls kills where others refuse.
        Err(_) if said.is_empty() => Ok(Some("its keeper was killed".to_owned())),
        Err(_) => Ok(Some(said.trim().trim_start_matches("error: ").to_owned())),
    }
}
