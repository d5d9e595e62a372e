//! Bringing objects over from a private git folder, as from a remote that nobody trusts.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::hostile::unless_absent;
use super::refs::is_object;
use super::{Hostile, PrivateGit, index};
use crate::api::Result;
use crate::host::git::command::Git;
use crate::host::git::repository::borrow_objects;
use crate::host::ids::hex;
use crate::host::{Config, beneath, folders};

/// Old histories have these flaws, which harm nobody.
const TOLERATED: [&str; 5] =
    ["zeroPaddedFilemode", "badTimezone", "missingSpaceBeforeDate", "missingTaggerEntry", "badEmail"];

/// A repository of ours with the private folder's objects and index, and none of its settings, refs or links.
pub struct Quarantine<'a> {
    config: &'a Config,
    private: &'a PrivateGit,
}

impl<'a> Quarantine<'a> {
    pub async fn fill(config: &'a Config, private: &'a PrivateGit) -> Result<Self> {
        private.on_disk(fill).await?;
        Ok(Self { config, private })
    }

    pub fn git(&self) -> Git<'a> {
        let folder = folder_of(self.private);
        Git::at(self.config, &folder).with("GIT_DIR", folder)
    }

    /// Git names each object anew by its content, checks it, and sees that all which it refers to is there.
    pub async fn fetch(&self, objects: &BTreeSet<String>) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let tolerated = TOLERATED.map(|flaw| format!("fetch.fsck.{flaw}=ignore"));
        let needed = ["protocol.file.allow=always", "protocol.version=2", "fetch.fsckObjects=true"];
        let settings = needed.into_iter().chain(tolerated.iter().map(String::as_str));
        let mut fetch: Vec<_> = settings.flat_map(|setting| ["-c", setting]).collect();
        let source = folder_of(self.private).display().to_string();
        fetch.extend(["fetch", "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules"]);
        fetch.extend(["--no-write-fetch-head", "--no-write-commit-graph", "--stdin", &source]);
        self.private.site.repository.git(self.config).feed(&fetch, lines(objects).as_bytes()).await?;
        Ok(())
    }

    /// Those of these objects that neither side has.
    pub async fn missing(&self, objects: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let answers = self.git().feed(&["cat-file", "--batch-check"], lines(objects).as_bytes()).await?;
        let answers = String::from_utf8_lossy(&answers);
        Ok(answers.lines().filter_map(|answer| answer.strip_suffix(" missing")).map(str::to_owned).collect())
    }

    pub async fn remove(self) -> Result<()> {
        self.private.on_disk(|private| folders::remove(&folder_of(private))).await
    }
}

fn lines(objects: &BTreeSet<String>) -> String {
    objects.iter().flat_map(|object| [object, "\n"]).collect()
}

fn folder_of(private: &PrivateGit) -> PathBuf {
    private.ours().join("quarantine")
}

fn fill(private: &PrivateGit) -> io::Result<()> {
    let quarantine = folder_of(private);
    folders::remove(&quarantine)?;
    borrow_objects(&quarantine, &private.site.repository)?;
    fs::create_dir(quarantine.join("refs"))?;
    fs::write(quarantine.join("HEAD"), "ref: refs/heads/none\n")?;
    fs::copy(private.ours().join("format"), quarantine.join("config"))?;
    let common_dir = Path::new(&private.site.repository.common_dir);
    folders::copy_new(&["shallow"], |name| beneath::open(common_dir, name), &quarantine)?;

    let git_dir = private.open()?;
    let objects = git_dir.files("objects", 1)?.into_iter().filter(|file| holds_objects(file));
    let index = git_dir.files("", 0)?.into_iter().filter(|file| index::is_part(file));
    for file in objects.chain(index) {
        let copy = quarantine.join(&file);
        fs::create_dir_all(copy.parent().unwrap_or(&quarantine))?;
        // The worker's git may be packing them.
        unless_absent(git_dir.link_out(&file, &copy))?;
    }
    Ok(())
}

fn holds_objects(file: &Path) -> bool {
    let name = file.strip_prefix("objects").unwrap_or(file).to_string_lossy();
    let is_pack = name.starts_with("pack/") && (name.ends_with(".pack") || name.ends_with(".idx"));
    is_pack || is_object(&name.replace('/', ""))
}

/// Where LFS keeps the files of this repository. `setting` is its `lfs.storage`.
pub fn large_file_store(common_dir: &Path, setting: Option<&str>) -> PathBuf {
    common_dir.join(setting.unwrap_or("lfs")).join("objects")
}

/// Copies the LFS files below `folder` that `store` lacks, if their content is what their name says.
pub fn bring_large_files(source: &Hostile, folder: &Path, store: &Path) -> io::Result<()> {
    for file in source.files(folder, 2)? {
        let name = file.file_name().and_then(|name| name.to_str());
        let Some(digest) = name.filter(|name| name.len() == 64 && is_object(name)) else { continue };
        let place = store.join(&digest[..2]).join(&digest[2..4]);
        if place.join(digest).exists() {
            continue;
        }
        fs::create_dir_all(&place)?;
        let mut original = source.file(&file)?;
        let mut copy = tempfile::NamedTempFile::new_in(&place)?;
        if copy_and_hash(&mut original, copy.as_file_mut())? == digest {
            copy.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            copy.as_file().sync_all()?;
            copy.persist(place.join(digest))?;
        }
    }
    Ok(())
}

fn copy_and_hash(original: &mut fs::File, copy: &mut fs::File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    while let count @ 1.. = original.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        copy.write_all(&buffer[..count])?;
    }
    Ok(hex(&hasher.finalize()))
}
