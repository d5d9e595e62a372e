//! The folder of a daemon. It is found before any setting is read.

use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::{Result, failure};

use crate::value::absolute;

#[derive(Clone)]
pub struct StateDir {
    pub path: PathBuf,
    /// Nobody named it, so a system service takes its place.
    pub is_default: bool,
}

impl StateDir {
    pub fn find(flag: Option<PathBuf>) -> Result<Self> {
        let variable = std::env::var_os("LEMON_OMP_STATE_DIR").filter(|path| !path.is_empty());
        let named = flag.or(variable.map(PathBuf::from));
        let written = named.as_deref().unwrap_or(Path::new("~/.lemon/omp"));
        let path = absolute(written, Path::new(".")).map_err(|cause| failure(format!("no state folder: {cause}")))?;
        Ok(Self { path, is_default: named.is_none() })
    }
}
