//! The refs of a private git folder, read and written as plain files, and those of the user that it is lent.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::super::repository::BRANCH_PREFIX;
use super::{Hostile, PrivateGit};
use crate::api::Result;
use crate::host::Config;
use crate::host::ids::hex;

const MAX_REF_BYTES: u64 = 4 << 10;
const MAX_LIST_BYTES: u64 = 64 << 20;
const LENT: [&str; 5] = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"];

/// The object of each, by its full name.
pub type Refs = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// `None` if it is detached.
    pub branch: Option<String>,
    /// `None` on a branch that has no commit yet.
    pub commit: Option<String>,
}

impl Head {
    pub fn read(folder: &Hostile, refs: &Refs) -> io::Result<Self> {
        let text = text_of(folder, "HEAD", MAX_REF_BYTES)?;
        match text.trim_end().strip_prefix("ref: ") {
            Some(branch) if is_name(branch) => {
                Ok(Self { branch: Some(branch.to_owned()), commit: refs.get(branch).cloned() })
            }
            None if is_object(text.trim_end()) => Ok(Self { branch: None, commit: Some(text.trim_end().to_owned()) }),
            _ => Err(io::Error::other("its HEAD names no branch and no commit")),
        }
    }

    pub fn write(&self, folder: &Hostile) -> io::Result<()> {
        match (&self.branch, &self.commit) {
            (Some(branch), _) => folder.write("HEAD", format!("ref: {branch}\n")),
            (None, Some(commit)) => folder.write("HEAD", format!("{commit}\n")),
            (None, None) => Ok(()),
        }
    }
}

pub fn is_object(text: &str) -> bool {
    let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    matches!(text.len(), 40 | 64) && is_hex && text.bytes().any(|byte| byte != b'0')
}

/// By git's rules.
fn is_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    let is_barred = |letter: char| letter.is_ascii_control() || " ~^:?*[\\".contains(letter);
    let has_barred = name.contains(is_barred) || name.contains("..") || name.contains("@{") || name.ends_with('.');
    name.starts_with("refs/") && name.split('/').all(is_part) && !has_barred
}

fn text_of(folder: &Hostile, path: impl AsRef<Path>, max_bytes: u64) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&folder.read(path, max_bytes)?.unwrap_or_default()).into_owned())
}

/// Like git, it passes over broken ones. Symbolic ones hold nothing.
pub fn read(folder: &Hostile) -> io::Result<Refs> {
    // The loose ones first, because git packs a ref before it removes its file.
    let mut loose = Refs::new();
    for file in folder.files("refs", usize::MAX)? {
        let object = text_of(folder, &file, MAX_REF_BYTES)?;
        loose.insert(file.to_string_lossy().into_owned(), object.trim_end().to_owned());
    }
    loose.retain(|name, object| is_name(name) && is_object(object));
    let mut refs = read_packed(folder)?;
    refs.extend(loose);
    Ok(refs)
}

fn read_packed(folder: &Hostile) -> io::Result<Refs> {
    let packed = text_of(folder, "packed-refs", MAX_LIST_BYTES)?;
    let rows = packed.lines().filter_map(|row| row.split_once(' '));
    let sound = rows.filter(|(object, name)| is_object(object) && is_name(name));
    Ok(sound.map(|(object, name)| (name.to_owned(), object.to_owned())).collect())
}

/// Sets each of these refs, or with `None` deletes it.
pub fn write(folder: &Hostile, changes: &[(&String, Option<&String>)]) -> io::Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut packed = read_packed(folder)?;
    for (name, object) in changes {
        match object {
            Some(object) => packed.insert(name.to_string(), object.to_string()),
            None => packed.remove(*name),
        };
    }
    let rows: String = packed.iter().map(|(name, object)| format!("{object} {name}\n")).collect();
    folder.write("packed-refs", rows)?;
    let loose: BTreeSet<_> = folder.files("refs", usize::MAX)?.into_iter().collect();
    changes.iter().filter(|(name, _)| loose.contains(Path::new(name))).try_for_each(|(name, _)| folder.remove(name))
}

/// The commits that a reflog has seen.
pub fn logged(folder: &Hostile, log: impl AsRef<Path>) -> io::Result<BTreeSet<String>> {
    let rows = text_of(folder, log, MAX_LIST_BYTES)?;
    let objects = rows.lines().flat_map(|row| row.split(' ').take(2));
    Ok(objects.filter(|object| is_object(object)).map(str::to_owned).collect())
}

/// What the user's repository has, as its worktree sees it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UsersRefs {
    /// Without the other workers' branches.
    pub refs: Refs,
    /// Such as `origin/HEAD`, each with the ref that it names.
    pub symbolic: Refs,
    pub head: Head,
}

impl UsersRefs {
    pub async fn read(config: &Config, private: &PrivateGit) -> Result<Self> {
        let git = private.site.refs_git(config);
        let list = [&["for-each-ref", "--format=%(HEAD):%(objectname):%(symref):%(refname)"], &LENT[..]].concat();
        let mut users = Self::default();
        for row in git.text(&list).await?.lines() {
            let columns: Vec<_> = row.split(':').collect();
            let [mark, object, target, name] = columns[..] else { continue };
            if mark == "*" {
                users.head = Head { branch: Some(name.to_owned()), commit: Some(object.to_owned()) };
            }
            if !target.is_empty() {
                users.symbolic.insert(name.to_owned(), target.to_owned());
            } else if !is_anothers(private, name) {
                users.refs.insert(name.to_owned(), object.to_owned());
            }
        }
        if users.head.commit.is_none() {
            users.head.commit = git.resolve("HEAD").await?;
        }
        Ok(users)
    }

    /// It changes whenever they may have, and takes no run of git.
    pub fn stamp(private: &PrivateGit) -> String {
        let common_dir = Path::new(&private.site.repository.common_dir);
        let admin_dir = private.site.admin_dir();
        let shared = LENT.iter().chain(&["packed-refs", "reftable"]).map(|name| common_dir.join(name));
        let mut stamp = Sha256::new();
        for part in shared.chain([admin_dir.join("HEAD"), admin_dir.join("reftable")]) {
            for entry in walkdir::WalkDir::new(part).sort_by_file_name().into_iter().flatten() {
                let name = entry.path().strip_prefix(common_dir).unwrap_or(entry.path());
                if entry.file_type().is_dir() || is_anothers(private, &name.to_string_lossy()) {
                    continue;
                }
                let Ok(file) = entry.metadata() else { continue };
                stamp.update(name.as_os_str().as_bytes());
                stamp.update(format!("{} {} {} {}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
            }
        }
        hex(&stamp.finalize())
    }
}

fn is_anothers(private: &PrivateGit, name: &str) -> bool {
    let is_a_workers = name.strip_prefix("refs/heads/").and_then(|name| name.split_once('/'));
    is_a_workers.is_some_and(|(prefix, _)| prefix == BRANCH_PREFIX)
        && !private.branch.as_ref().is_some_and(|own| name.starts_with(own))
}
