//! How large a folder is, and whether anything in it has been written.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use sha2::{Digest, Sha256};

use crate::host::blocking;

pub struct DiskUsage {
    pub bytes: u64,
    /// Changes with any write in the folder.
    pub stamp: [u8; 32],
}

impl DiskUsage {
    /// What cannot be read is left out.
    pub async fn of(folder: &str) -> Self {
        let folder = folder.to_owned();
        blocking(move || Self::measure(&folder)).await
    }

    fn measure(folder: &str) -> Self {
        let mut bytes = 0;
        let mut stamp = Sha256::new();
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
            let Ok(file) = entry.metadata() else { continue };
            if !file.is_dir() {
                bytes += file.len();
            }
            stamp.update(entry.path().as_os_str().as_bytes());
            stamp.update(file.len().to_le_bytes());
            stamp.update(file.mtime().to_le_bytes());
            stamp.update(file.mtime_nsec().to_le_bytes());
        }
        Self { bytes, stamp: stamp.finalize().into() }
    }
}
