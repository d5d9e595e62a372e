//! The paths that the operator has listed, and the home folder, which nothing else may open.

use std::path::{Path, PathBuf};
use std::{fs, io};

use lemon_omp_protocol::sandbox::{Access, Mount};

use super::mounts::Mounts;
use super::real_home;
use crate::api::{Code, Result};
use crate::host::Config;

#[derive(Default)]
pub struct Listed {
    paths: Vec<(PathBuf, Access)>,
    home: Option<PathBuf>,
}

impl Listed {
    pub fn of(config: &Config) -> Self {
        let read = config.sandbox.read.iter().map(|path| (path.clone(), Access::Read));
        let write = config.sandbox.write.iter().map(|path| (path.clone(), Access::Write));
        let paths = read.chain(write).filter(|(path, _)| path.exists()).collect();
        Self { paths, home: real_home(config).map(PathBuf::from) }
    }

    pub fn grant(&self, mounts: &mut Mounts) {
        for (path, access) in &self.paths {
            mounts.grant(path.clone(), access.clone());
        }
    }

    /// So that `~/results` means the same inside. It must come last, or whatever fills the home could write through a link.
    pub fn link_into(&self, private_home: &Path) -> io::Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        for (path, _) in &self.paths {
            let Ok(name) = path.strip_prefix(home) else { continue };
            let link = private_home.join(name);
            let leads_out = name.iter().any(|part| part == "..");
            if leads_out || link.is_dir() || name.ancestors().any(|part| private_home.join(part).is_symlink()) {
                continue;
            }
            // The user's own file takes the place of a copy without log-ins.
            if link.exists() {
                fs::remove_file(&link)?;
            }
            fs::create_dir_all(link.parent().unwrap_or(private_home))?;
            std::os::unix::fs::symlink(path, link)?;
        }
        Ok(())
    }

    /// Whoever can read it has the user's keys. A readable folder above it is harmless, since it is hidden there.
    pub fn require_home_closed(&self, mounts: &[Mount]) -> Result<()> {
        let Some(home) = self.home.as_ref().and_then(|home| home.canonicalize().ok()) else { return Ok(()) };
        if self.paths.iter().any(|(path, _)| path.canonicalize().is_ok_and(|listed| home.starts_with(listed))) {
            return Ok(());
        }
        let opening = mounts.iter().find(|mount| match mount.access {
            Access::Write => home.starts_with(&mount.path),
            Access::Read => home == mount.path,
            _ => false,
        });
        let Some(Mount { path, .. }) = opening else { return Ok(()) };
        Err(Code::StartupFailed
            .error(format!("a worker in {} would get your home folder, which no sandbox can protect", path.display()))
            .hint("work in a project's own folder, or turn the sandbox off for this session"))
    }
}
