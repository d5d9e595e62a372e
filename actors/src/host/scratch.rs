//! A folder for one piece of work, which is made and removed off the async threads.

use std::io;
use std::path::{Path, PathBuf};

use crate::host::{Config, blocking, folders};

pub struct Scratch(PathBuf);

impl Scratch {
    pub async fn new(config: &Config) -> io::Result<Self> {
        let state_dir = config.state_dir.clone();
        blocking(move || Self::new_blocking(&state_dir)).await
    }

    pub fn new_blocking(state_dir: &Path) -> io::Result<Self> {
        Ok(Self(tempfile::tempdir_in(folders::scratch_dir(state_dir))?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    /// A folder that a shutdown leaves behind goes at the next start.
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.0);
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn_blocking(move || {
            if let Err(error) = folders::remove_scratch(&folder) {
                tracing::warn!(folder = %folder.display(), %error, "cannot remove a scratch folder");
            }
        });
    }
}
