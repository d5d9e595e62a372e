//! Whose a submodule of the checkout is. A worker there can point its `.git` at any git folder, or make one with
//! settings that run a program.

use std::path::{Path, PathBuf};

use super::command::Git;
use super::site::OUR_FOLDER;
use super::workspace::is_confined;
use crate::api::Result;
use crate::host::{Config, folders};

#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// No worker is confined, so there is nothing to guard.
    Blind,
    /// No worker can write its settings.
    Users,
    /// Only its commits are taken.
    Commits,
}

/// A work tree whose submodules are cloned.
pub struct Lender {
    pub root: PathBuf,
    pub trust: Trust,
}

impl Lender {
    pub async fn checkout(config: &Config, root: &Path) -> Result<Self> {
        let trust = if is_confined(config).await? { Trust::Users } else { Trust::Blind };
        Ok(Self { root: root.to_owned(), trust })
    }

    pub fn git<'a>(&self, config: &'a Config) -> Git<'a> {
        Git::at(config, &self.root).offline()
    }

    pub async fn common_dir(&self, config: &Config) -> Result<PathBuf> {
        Ok(self.git(config).text(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?.into())
    }

    /// `None` if it could bring objects from outside this repository.
    pub async fn submodule(&self, config: &Config, name: &str, path: &Path) -> Result<Option<Self>> {
        let doubted = Self { root: self.root.join(path), trust: Trust::Commits };
        if self.trust == Trust::Blind {
            return Ok(Some(Self { trust: Trust::Blind, ..doubted }));
        }
        let git = self.git(config);
        let outer = PathBuf::from(git.text(&["rev-parse", "--absolute-git-dir"]).await?);
        let inner = doubted.common_dir(config).await?;
        let is_users = self.trust == Trust::Users
            && inner == outer.join("modules").join(name)
            && git.maybe(&["config", &format!("submodule.{name}.url")]).await?.is_some()
            && !folders::exists(outer.join(OUR_FOLDER)).await;
        if is_users {
            return Ok(Some(Self { trust: Trust::Users, ..doubted }));
        }
        let is_inside = inner.starts_with(&self.root) || inner.starts_with(outer.join("modules"));
        let borrows = folders::exists(inner.join("objects/info/alternates")).await;
        Ok((is_inside && !borrows).then_some(doubted))
    }
}
