//! The folders that callers name.

use std::path::Path;

use crate::api::{Code, Folder, Result};
use crate::host::blocking;

pub struct WorkingFolder {
    /// With symlinks resolved, as omp records it.
    pub path: String,
    /// The checkout that holds it, or else the folder itself.
    pub repo: String,
}

impl WorkingFolder {
    pub async fn resolve(folder: &Folder) -> Result<Self> {
        let given = folder.to_string();
        let resolved = blocking(move || real_path(&given).map(|path| Self { repo: checkout_around(&path), path }));
        resolved.await.map_err(|problem| {
            Code::InvalidParams
                .error(format!("cannot work in {folder}: {problem}"))
                .field("cwd")
                .hint("name a folder that exists")
        })
    }
}

/// The checkout that holds a folder, or else the folder.
pub async fn repo_of(folder: &str) -> String {
    let folder = folder.to_owned();
    blocking(move || checkout_around(&folder)).await
}

fn checkout_around(folder: &str) -> String {
    let checkout = Path::new(folder).ancestors().find(|folder| folder.join(".git").exists());
    checkout.map_or(folder.to_owned(), |checkout| checkout.display().to_string())
}

fn real_path(folder: &str) -> Result<String, String> {
    let path = std::fs::canonicalize(folder).map_err(|error| error.to_string())?;
    if !path.is_dir() {
        return Err("it is not a folder".to_owned());
    }
    path.into_os_string().into_string().map_err(|_| "its real path is not UTF-8".to_owned())
}
