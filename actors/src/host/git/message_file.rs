//! The file in which hooks read and change a commit's message. It lies in the git folder that they see.

use std::io;
use std::path::PathBuf;

use super::errors::io_failure;
use super::private::Hostile;
use super::{Site, Workspace};
use crate::api::Result;
use crate::host::blocking;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct MessageFile {
    git_dir: PathBuf,
    admin_dir: PathBuf,
    name: &'static str,
}

impl MessageFile {
    pub fn new(workspace: &Workspace, stage: &Site, name: &'static str) -> Self {
        let admin_dir = stage.admin_dir();
        let git_dir = workspace.private_git().map_or(admin_dir.clone(), |private| private.git_dir());
        Self { git_dir, admin_dir, name }
    }

    pub fn path(&self) -> PathBuf {
        self.git_dir.join(self.name)
    }

    fn folder(&self) -> io::Result<Hostile> {
        Hostile::open(&self.git_dir, &self.admin_dir)
    }

    pub async fn write(&self, message: &str) -> Result<()> {
        let (file, line) = (self.clone(), format!("{message}\n"));
        blocking(move || file.folder()?.write(file.name, line)).await.map_err(io_failure(self.path().display()))
    }

    pub async fn read(&self) -> Result<String> {
        let file = self.clone();
        let read = blocking(move || file.folder()?.read(file.name, MAX_BYTES)?.ok_or(io::ErrorKind::NotFound.into()));
        let message = read.await.map_err(io_failure(self.path().display()))?;
        Ok(String::from_utf8_lossy(&message).into_owned())
    }
}
