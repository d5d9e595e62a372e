//! What one side of an exchange holds, and whose changes count where both have some.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::Hostile;
use super::operation::Operation;
use super::refs::{self, Head, Refs};
use crate::host::git::fingerprint::hash_content;
use crate::host::ids::hex;

const MAX_INDEX_BYTES: u64 = 256 << 20;

/// The state that crosses as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Of the worker's branch.
    pub tip: Option<String>,
    pub head: Head,
    /// Digests.
    pub operation: String,
    pub index: String,
}

/// How much a side has done. Merely reading a repository can change its index.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Change {
    None,
    Index,
    Checkout,
    Commits,
}

impl Position {
    pub fn since(&self, before: &Self) -> Change {
        if self.tip.is_some() && self.tip != before.tip {
            Change::Commits
        } else if self.head != before.head || self.operation != before.operation {
            Change::Checkout
        } else if self.index != before.index {
            Change::Index
        } else {
            Change::None
        }
    }
}

pub struct Side {
    pub position: Position,
    pub operation: Operation,
}

impl Side {
    pub fn read(git_dir: &Hostile, tip: Option<String>, head: Head) -> io::Result<Self> {
        let operation = Operation::read(git_dir)?;
        let position = Position { tip, head, operation: operation.digest(), index: index_digest(git_dir)? };
        Ok(Self { position, operation })
    }
}

pub fn index_digest(git_dir: &Hostile) -> io::Result<String> {
    Ok(hex(&hash_content(0, &git_dir.read("index", MAX_INDEX_BYTES)?.unwrap_or_default())))
}

/// All of the private folder that can hold work.
pub struct Inside {
    pub side: Side,
    pub refs: Refs,
    pub stashes: BTreeSet<String>,
    /// The commits that HEAD or a branch has been at.
    pub visited: BTreeSet<String>,
    pub is_reflog_cleared: bool,
}

impl Inside {
    pub fn read(git_dir: &Hostile, branch: Option<&String>) -> io::Result<Self> {
        let mut refs = refs::read(git_dir)?;
        let tip = branch.and_then(|branch| refs.get(branch)).cloned();
        let side = Side::read(git_dir, tip, Head::read(git_dir, &refs)?)?;

        let mut stashes = refs::logged(git_dir, "logs/refs/stash")?;
        stashes.extend(refs.remove("refs/stash"));
        let mut visited = refs::logged(git_dir, "logs/HEAD")?;
        let is_reflog_cleared = visited.is_empty();
        for log in git_dir.files("logs/refs/heads", usize::MAX)? {
            visited.extend(refs::logged(git_dir, log)?);
        }
        Ok(Self { side, refs, stashes, visited, is_reflog_cleared })
    }
}
