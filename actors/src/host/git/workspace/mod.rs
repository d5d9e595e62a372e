//! What a sandbox gets of the place that it works in: a worktree with a private git folder, or the user's checkout.

mod checkout;
mod held;
mod home;
mod worktree;

use std::io;
use std::path::{Path, PathBuf};

use checkout::Checkout;
pub use checkout::is_too_wide;
pub use held::Held;
pub use home::furnish as furnish_home;
pub use worktree::links_into;

use super::command::Git;
use super::drivers;
use super::private::PrivateGit;
use super::settings::Settings;
use crate::api::{Code, Result, SandboxLevel};
use crate::host::sandbox::{Sandbox, level_in_force};
use crate::host::{Config, blocking};

/// Two that are equal give the same sandbox.
#[derive(Clone, Default, PartialEq)]
pub struct Workspace {
    kind: Kind,
    settings: Settings,
    /// More of the user's files that can be read.
    readable: Vec<PathBuf>,
}

#[derive(Clone, Default, PartialEq)]
enum Kind {
    #[default]
    Unconfined,
    /// With the checkout that it came from.
    Worktree(PrivateGit, PathBuf),
    Checkout(Checkout),
}

impl Workspace {
    /// For one of our worktrees. It makes the private git folder, or brings it up to date.
    pub async fn in_worktree(config: &Config, private: PrivateGit, checkout: &str) -> Result<Self> {
        if !is_confined(config).await? {
            private.take_back(config).await;
            return Ok(Self::default());
        }
        let settings = Settings::read(config, private.site.git(config)).await?;
        drivers::anchor(&private.site, checkout, &settings.pairs()).await?;
        private.prepare(config, &settings, worktree::doubted(&private, checkout.as_ref(), &settings)).await?;
        Ok(Self::new(Kind::Worktree(private, checkout.into()), settings))
    }

    /// For any other folder, in a repository or not.
    pub async fn in_folder(config: &Config, folder: &str) -> Result<Self> {
        if !is_confined(config).await? {
            return Ok(Self::default());
        }
        let home = config.variable("HOME").map(PathBuf::from);
        let start = PathBuf::from(folder);
        let checkout = blocking(move || Checkout::around(&start, home.as_deref())).await;
        // A worker needs no git, and can be asked to mend a broken one.
        let settings = Settings::read(config, Git::at(config, folder)).await.unwrap_or_default();
        let settings = settings.with_full_paths(&checkout.root);
        Ok(Self::new(Kind::Checkout(checkout), settings))
    }

    fn new(kind: Kind, settings: Settings) -> Self {
        Self { kind, settings, readable: Vec::new() }
    }

    pub fn is_unconfined(&self) -> bool {
        self.kind == Kind::Unconfined
    }

    pub fn reading(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.readable.extend(paths);
        self
    }

    /// Brings over what a command has done in the worktree's repository.
    pub async fn exchange(&self, config: &Config) -> Result<()> {
        match self.private_git() {
            Some(private) => private.exchange(config).await,
            None => Ok(()),
        }
    }

    /// The one that stands for the worktree's git folder inside.
    pub fn private_git(&self) -> Option<&PrivateGit> {
        match &self.kind {
            Kind::Worktree(private, _) => Some(private),
            Kind::Unconfined | Kind::Checkout(_) => None,
        }
    }

    /// What it returns must last as long as the sandbox. It blocks.
    pub fn give_to(&self, sandbox: &mut Sandbox, config: &Config) -> Result<Held> {
        let mut give = || {
            home::furnish(sandbox, config, &self.settings)?;
            if let Some(hooks) = self.hooks_elsewhere() {
                sandbox.offer(hooks);
            }
            match &self.kind {
                Kind::Unconfined => Err(io::Error::other("the host has only just allowed a sandbox; try again")),
                Kind::Worktree(private, checkout) => {
                    worktree::give(sandbox, config, private, checkout, &self.settings, &self.readable)
                }
                Kind::Checkout(checkout) => checkout.give(sandbox, &self.settings, &self.readable),
            }
        };
        give().map_err(|error| Code::StartupFailed.error(format!("cannot give the sandbox its workspace: {error}")))
    }

    /// A worker may have made the repository that names this folder, so it must really hold hooks.
    fn hooks_elsewhere(&self) -> Option<&Path> {
        const USUAL: &str = "pre-commit commit-msg prepare-commit-msg post-commit post-checkout post-merge pre-push";
        let folder = Path::new(self.settings.value("core.hookspath")?);
        (folder.is_absolute() && USUAL.split(' ').any(|hook| folder.join(hook).is_file())).then_some(folder)
    }
}

pub async fn is_confined(config: &Config) -> Result<bool> {
    let config = config.clone();
    Ok(blocking(move || level_in_force(&config)).await? != SandboxLevel::Off)
}

/// A repository's own objects, and those that it borrows in turn.
fn object_stores(common_dir: &Path) -> Vec<PathBuf> {
    const MAX_STORES: usize = 16;
    let mut stores = vec![common_dir.join("objects")];
    let mut next = 0;
    while let Some(store) = stores.get(next).filter(|_| stores.len() < MAX_STORES).cloned() {
        let file = store.join("info/alternates");
        let lenders = if file.is_file() { std::fs::read_to_string(file).unwrap_or_default() } else { String::new() };
        let real = lenders.lines().filter_map(|line| store.join(line).canonicalize().ok());
        stores.extend(real.filter(|lender| lender.ends_with("objects") && lender.join("pack").is_dir()));
        next += 1;
    }
    stores
}
