//! The sandbox's root: an empty, read-only folder, with the policy's mounts in it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use lemon_omp_protocol::sandbox::{Access, Mount, Policy};
use nix::mount::{MntFlags, MsFlags, umount2};
use nix::unistd::{chdir, pivot_root};

use super::mounting::{self, Place};
use super::{failed, kernel_files};

struct Root<'a> {
    staging: &'a Path,
    path: PathBuf,
    /// They become read-only last, when what lies below them has been mounted.
    empty_folders: Vec<PathBuf>,
}

/// Builds it, and moves this process into it.
pub fn build(policy: &Policy) -> io::Result<()> {
    let working_folder = std::env::current_dir()?;
    let mut root = Root::new(&policy.staging).map_err(failed("mount its root"))?;
    kernel_files::mount_devices(&root.path).map_err(failed("mount /dev"))?;
    kernel_files::mount_processes(&root.path, policy.max_processes).map_err(failed("mount /proc"))?;
    for (number, mount) in policy.mounts.iter().enumerate() {
        root.add(mount, number).map_err(failed(format!("mount {}", mount.path.display())))?;
    }
    root.enter().map_err(failed("enter its root"))?;
    chdir(&working_folder).map_err(failed(format!("enter {}", working_folder.display())))
}

impl<'a> Root<'a> {
    fn new(staging: &'a Path) -> io::Result<Self> {
        mounting::set_propagation(Path::new("/"), MsFlags::MS_PRIVATE | MsFlags::MS_REC)?;
        let path = staging.join("root");
        mounting::empty_folder(&path)?;
        // Or a folder above it would bring a copy of it along.
        mounting::set_propagation(&path, MsFlags::MS_UNBINDABLE)?;
        Ok(Self { staging, empty_folders: vec![path.clone(), path.join("dev")], path })
    }

    fn add(&mut self, Mount { path, access }: &Mount, number: usize) -> io::Result<()> {
        let target = self.path.join(path.strip_prefix("/").map_err(io::Error::other)?);
        match access {
            Access::Read => mounting::bind_read_only(path, &target),
            Access::ReadFrom(source) => mounting::bind_read_only(source, &target),
            Access::Write => mounting::bind(path, &target),
            Access::WriteFrom(source) => mounting::bind(source, &target),
            Access::Cache => cache(path, &target, &self.staging.join(number.to_string())),
            Access::List => Ok(()),
            Access::Hidden => self.hide(path, target),
            Access::Link(content) => link(content, &target),
        }
    }

    fn hide(&mut self, path: &Path, target: PathBuf) -> io::Result<()> {
        if Place::open(path)?.is_folder()? {
            mounting::empty_folder(&target)?;
            self.empty_folders.push(target);
            return Ok(());
        }
        let unreadable = self.staging.join("unreadable");
        Place::make(&unreadable, false)?;
        mounting::bind_read_only(&unreadable, &target)
    }

    fn enter(self) -> io::Result<()> {
        for folder in &self.empty_folders {
            mounting::seal(folder)?;
        }
        mounting::set_propagation(&self.path, MsFlags::MS_PRIVATE)?;
        // The old root lands on top of the new one, from where it can be taken off. See pivot_root(2).
        chdir(&self.path)?;
        pivot_root(".", ".")?;
        Ok(umount2(".", MntFlags::MNT_DETACH)?)
    }
}

/// Where the file system can bear no overlay, as on NFS, the cache begins empty.
fn cache(real: &Path, target: &Path, staging: &Path) -> io::Result<()> {
    let changes = staging.join("changes");
    let layers = [Place::open(real)?, Place::make(&changes, true)?, Place::make(&staging.join("work"), true)?];
    let [lower, upper, work] = layers.each_ref().map(|layer| layer.name().display().to_string());
    // Without `volatile`, the sandbox's end would sync the whole disk.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
    mounting::file_system("overlay", target, &options).or_else(|_| mounting::bind(&changes, target))
}

/// A folder that was mounted above it may have brought it along.
fn link(content: &Path, target: &Path) -> io::Result<()> {
    Place::make(target.parent().unwrap_or(target), true)?;
    if fs::symlink_metadata(target).is_ok() {
        return Ok(());
    }
    std::os::unix::fs::symlink(content, target)
}
