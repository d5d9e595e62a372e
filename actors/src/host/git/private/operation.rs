//! The files of a half-done merge, rebase or the like. They cross with the index, so that either side can finish it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::Hostile;
use super::refs::is_object;
use crate::host::git::fingerprint::{encode, hash_content};
use crate::host::ids::hex;

const FILES: &str = "MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_AUTOSTASH CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD \
    BISECT_LOG BISECT_START BISECT_TERMS BISECT_NAMES";
const FOLDERS: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];
const MAX_BYTES: u64 = 64 << 20;

/// The steps of a rebase that run no command and move no other branch.
const HARMLESS_STEPS: &str =
    "pick p reword r edit e squash s fixup f drop d break b label l reset t merge m revert noop";

#[derive(Clone, Default)]
pub struct Operation(BTreeMap<PathBuf, Vec<u8>>);

impl Operation {
    pub fn read(git_dir: &Hostile) -> io::Result<Self> {
        let mut files = BTreeMap::new();
        let mut room = MAX_BYTES;
        for path in paths(git_dir)? {
            if let Some(content) = git_dir.read(&path, room)? {
                room -= content.len() as u64;
                files.insert(path, content);
            }
        }
        Ok(Self(files))
    }

    /// It takes the place of the one that is there.
    pub fn write(&self, git_dir: &Hostile) -> io::Result<()> {
        for path in paths(git_dir)?.into_iter().chain(FOLDERS.map(PathBuf::from)) {
            git_dir.remove(path)?;
        }
        self.0.iter().try_for_each(|(path, content)| git_dir.write(path, content))
    }

    pub fn digest(&self) -> String {
        let hashes = self.0.iter().map(|(path, content)| (path.clone(), hash_content(0, content))).collect();
        hex(&hash_content(0, &encode(&hashes)))
    }

    /// The commits that are being merged or picked, and the changes that git has stashed until it is done.
    pub fn commits(&self) -> Vec<String> {
        const ENDINGS: [&str; 3] = ["_HEAD", "_AUTOSTASH", "/autostash"];
        let heads = self.0.iter().filter(|(path, _)| ENDINGS.iter().any(|end| path.to_string_lossy().ends_with(end)));
        let lines = heads.flat_map(|(_, content)| str::from_utf8(content).unwrap_or_default().lines());
        lines.filter(|line| is_object(line)).map(str::to_owned).collect()
    }

    /// Without what would have the user's `--continue` or `--abort` run a command, or move a branch other than `own`.
    pub fn disarmed(&self, own: Option<&str>) -> Self {
        let disarm = |(path, content): (&PathBuf, &Vec<u8>)| Some((path.clone(), disarmed(path, content, own)?));
        Self(self.0.iter().filter_map(disarm).collect())
    }
}

fn paths(git_dir: &Hostile) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = FILES.split(' ').map(PathBuf::from).collect();
    for folder in FOLDERS {
        paths.extend(git_dir.files(folder, 0)?);
    }
    Ok(paths)
}

fn disarmed(path: &Path, content: &[u8], own: Option<&str>) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(content);
    match path.file_name()?.to_str()? {
        "strategy" | "strategy_opts" | "gpg_sign_opt" | "update-refs" | "opts" => None,
        "apply-opt" => Some(Vec::new()),
        "head-name" if Some(text.trim_end()) != own => Some(b"detached HEAD\n".to_vec()),
        "git-rebase-todo" | "todo" => {
            let is_harmless = |step: &&str| HARMLESS_STEPS.split(' ').any(|word| step.split(' ').next() == Some(word));
            Some(text.lines().filter(is_harmless).flat_map(|step| [step, "\n"]).collect::<String>().into_bytes())
        }
        _ => Some(content.to_vec()),
    }
}
