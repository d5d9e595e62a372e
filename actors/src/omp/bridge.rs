//! Puts the bridge's sources where omp can load them.

use std::path::PathBuf;

use super::unwritable;
use crate::api::Result;
use crate::{Config, folders};

macro_rules! sources {
    ($($name:literal)*) => { [$((concat!($name, ".ts"), include_str!(concat!("../bridge/", $name, ".ts")))),*] };
}

/// Checked at each start, because a worker could have changed or removed a file.
pub fn install(config: &Config) -> Result<PathBuf> {
    let folder = folders::run_dir(&config.state_dir).join("bridge");
    let sources = sources!("approvals" "channel" "client" "directives" "index" "messages" "models" "provider" "tools" "transcript" "types" "usage");
    for (path, source) in sources.map(|(name, source)| (folder.join(name), source)) {
        if !std::fs::read_to_string(&path).is_ok_and(|installed| installed == source) {
            let write = || {
                folders::make_private(&folder)?;
                let file = tempfile::NamedTempFile::new_in(&folder)?;
                std::fs::write(&file, source)?;
                Ok(file.persist(&path)?)
            };
            write().map_err(unwritable(&path))?;
        }
    }
    Ok(folder.join("index.ts"))
}
