//! Hooks of JavaScript projects run tools from `node_modules`, which a fresh worktree lacks. With no set-up command to
//! install them, it borrows the worker's or the checkout's.
//!
//! Each package is linked on its own. A link to a package of the same repository is copied as it is, so it leads to
//! the code that is being merged.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::api::Result;
use crate::host::{Config, blocking};
use crate::tree::janitor::git::{fields, io_failure, path};
use crate::tree::janitor::site::Site;

/// From the first of `lenders` that has them, for each package of the repository.
pub async fn lend(config: &Config, stage: &Site, lenders: [&String; 2]) -> Result<()> {
    let manifests = stage.git(config).bytes(&["ls-files", "-z", "--", ":(glob)**/package.json"]).await?;
    let (root, lenders) = (PathBuf::from(&stage.path), lenders.map(PathBuf::from));
    let lend_all = move || {
        for folder in fields(&manifests).map(|manifest| path(manifest).with_file_name("node_modules")) {
            let source = lenders.iter().map(|lender| lender.join(&folder)).find(|source| source.is_dir());
            let wanted = root.join(&folder);
            if let Some(source) = source
                && wanted.with_file_name("package.json").exists()
                && wanted.symlink_metadata().is_err()
            {
                link_packages(&source, &wanted)?;
            }
        }
        Ok(())
    };
    blocking(lend_all).await.map_err(io_failure("node_modules"))
}

fn link_packages(source: &Path, folder: &Path) -> io::Result<()> {
    std::fs::create_dir(folder)?;
    for entry in source.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        let holds_packages = name == ".bin" || name.as_encoded_bytes().starts_with(b"@");
        match entry.file_type()? {
            kind if kind.is_symlink() => symlink(std::fs::read_link(entry.path())?, folder.join(name))?,
            kind if kind.is_dir() && holds_packages => link_packages(&entry.path(), &folder.join(name))?,
            _ if name == ".cache" || name == ".vite" => {}
            _ => symlink(entry.path(), folder.join(name))?,
        }
    }
    Ok(())
}
