//! The folders that a caller is bound to. Every folder that it names, or that its work goes to, is judged here.
//!
//! A bound folder is a real path from the moment that it is given. It is never resolved again, because a worker could
//! put a symlink in its place.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::places::{WorkingFolder, checkout_around, foreign_git_folder};
use super::{Caller, Handle};
use crate::api::{Area, AreaKind, Class, Code, Error, Folder, Result, Snapshot, View};
use crate::host::{Config, blocking};

/// A folder must lie in one area of each list. With no list, any folder will do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bounds(Vec<Vec<Area>>);

impl Bounds {
    pub fn add(&mut self, areas: Vec<Area>) {
        if !self.0.contains(&areas) {
            self.0.push(areas);
        }
    }

    /// Another host has judged this caller, so no default of this host's applies.
    pub fn add_all(&mut self, other: Self) {
        self.add(vec![Area::anywhere()]);
        other.0.into_iter().for_each(|areas| self.add(areas));
    }

    fn limits(&self) -> impl Iterator<Item = &Vec<Area>> {
        self.0.iter().filter(|areas| !areas.contains(&Area::anywhere()))
    }

    fn is_limited(&self) -> bool {
        self.limits().next().is_some()
    }

    /// This and the methods below read files, so they are for a blocking thread.
    fn covers(&self, config: &Config, area: &Area) -> bool {
        self.limits().all(|areas| match area.kind() {
            _ if areas.contains(area) => true,
            AreaKind::Anywhere | AreaKind::Workspaces => false,
            AreaKind::Workspace(_) => areas.contains(&Area::workspaces()),
            AreaKind::Folder(folder) => holds(config, areas, Path::new(folder)),
        })
    }

    fn check(&self, config: &Config, folder: &Path) -> Result<()> {
        for areas in self.limits() {
            if !holds(config, areas, folder) {
                let message = format!("{} is outside what you are bound to: {}", folder.display(), Area::list(areas));
                return Err(refusal(message));
            }
        }
        if self.is_limited() && is_vital(config, folder) {
            let message = format!("{} holds the host's own files, so it is for the operator only", folder.display());
            return Err(refusal(message).hint("name a project's folder"));
        }
        Ok(())
    }

    /// Git gives a worker the whole of a repository, and a merge writes the whole of its checkout.
    fn check_with_repository(&self, config: &Config, folder: &Path) -> Result<()> {
        let folder = real_as_far_as_it_exists(folder);
        self.check(config, &folder)?;
        let checkout = checkout_around(&folder);
        for part in foreign_git_folder(&checkout).iter().chain([&checkout]) {
            self.check(config, part).map_err(|error| {
                let message = format!("{} is part of a repository, and {error}", folder.display());
                Error { message: message.into(), ..error }
                    .hint("git gives a worker all of a repository, so have the operator bind you to its root")
            })?;
        }
        Ok(())
    }
}

fn real_as_far_as_it_exists(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let mut real = start.canonicalize().ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

fn refusal(message: String) -> Error {
    let hint = "work there, or have the operator give you more: `--folder` of a token, or the setting owner_folders";
    Class::Forbidden.error(message).field("cwd").hint(hint)
}

/// A bound on a whole home folder leaves out the hidden folders in it, where keys and settings are.
fn holds(config: &Config, areas: &[Area], folder: &Path) -> bool {
    let hidden = home(config).and_then(|home| {
        let first = folder.strip_prefix(&home).ok()?.iter().next()?;
        first.as_encoded_bytes().starts_with(b".").then(|| home.join(first))
    });
    let mut roots = areas.iter().flat_map(|area| roots_of(config, area));
    roots.any(|root| folder.starts_with(&root) && hidden.as_ref().is_none_or(|hidden| root.starts_with(hidden)))
}

fn roots_of(config: &Config, area: &Area) -> Vec<PathBuf> {
    let real = |folder: &Folder| std::fs::canonicalize(&**folder).ok();
    match area.kind() {
        AreaKind::Anywhere => vec!["/".into()],
        AreaKind::Workspaces => config.workspaces.values().filter_map(real).collect(),
        AreaKind::Workspace(name) => config.workspaces.get(&name).and_then(real).into_iter().collect(),
        AreaKind::Folder(folder) => vec![folder.into()],
    }
}

fn home(config: &Config) -> Option<PathBuf> {
    std::fs::canonicalize(config.variable("HOME")?).ok()
}

/// A worker that could write this folder could take over the host, or other owners' work.
fn is_vital(config: &Config, folder: &Path) -> bool {
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let ours = [real(config.state_dir.clone()), real(config.worktree_dir())];
    let holds_home = home(config).is_some_and(|home| home.starts_with(folder));
    holds_home || ours.iter().any(|own| own.starts_with(folder) || folder.starts_with(own))
}

/// The project around the folder that a command was run in. A home folder or one such as `/etc` is none.
fn project_around(config: &Config, folder: &Folder) -> Option<Area> {
    let project = checkout_around(&std::fs::canonicalize(&**folder).ok()?);
    let is_checkout = project.join(".git").exists();
    let is_system = ["/etc", "/usr", "/run", "/proc", "/sys", "/dev"].iter().any(|top| project.starts_with(top));
    let is_top = project.parent().is_none_or(|parent| parent == "/");
    let is_home = project == Path::new("/root") || project.parent().is_some_and(|parent| parent == "/home");
    let is_in_hidden = !holds(config, &[Area::anywhere()], &project);
    if is_home || is_vital(config, &project) || (!is_checkout && (is_system || is_top || is_in_hidden)) {
        return None;
    }
    project.to_str()?.parse().ok()
}

async fn with_real_paths(areas: Vec<Area>) -> Result<Vec<Area>> {
    let mut real = Vec::new();
    for area in areas {
        let AreaKind::Folder(folder) = area.kind() else {
            real.push(area);
            continue;
        };
        let bad = |rule| Code::InvalidParams.error(format!("the folder {rule}")).field("folders");
        let resolved = WorkingFolder::find(&folder.parse().map_err(bad)?).await;
        real.push(resolved.map_err(|error| error.field("folders"))?.path.parse().map_err(bad)?);
    }
    Ok(real)
}

impl Caller {
    /// Its own, and those that the settings give its owner. An owner that has neither gets the default.
    pub(super) fn bounds(&self) -> Bounds {
        let mut bounds = self.bounds.clone();
        let owner = self.view.owner();
        for (key, areas) in &self.config.owner_folders {
            if View::Namespace(key.clone()).sees(&owner) {
                bounds.add(areas.clone());
            }
        }
        if bounds.0.is_empty() && self.view != View::Everything {
            bounds.add(self.default_areas());
        }
        bounds
    }

    fn default_areas(&self) -> Vec<Area> {
        self.project.iter().cloned().chain([Area::workspaces()]).collect()
    }

    async fn judge(&self, check: impl FnOnce(&Bounds, &Config) -> Result<()> + Send + 'static) -> Result<()> {
        let bounds = self.bounds();
        if !bounds.is_limited() {
            return Ok(());
        }
        // Many operations do not read the settings afresh, and the host's are the newest.
        let config = Config { workspaces: self.services.settings.host().workspaces.clone(), ..(*self.config).clone() };
        blocking(move || check(&bounds, &config)).await
    }

    /// Refuses a folder that is out of its bounds, or whose repository is.
    pub(super) async fn require_folder(&self, folder: &str) -> Result<()> {
        let folder = PathBuf::from(folder);
        self.judge(move |bounds, config| bounds.check_with_repository(config, &folder)).await
    }

    /// A worktree of ours is judged by the checkout that it came from.
    pub(super) async fn require_folder_of(&self, session: &Snapshot) -> Result<()> {
        self.require_folder(session.worktree.as_ref().map_or(&session.cwd, |worktree| &worktree.repo)).await
    }

    /// For what no folder can bind.
    pub(super) fn require_unbound(&self, deed: &str) -> Result<()> {
        if !self.bounds().is_limited() {
            return Ok(());
        }
        Err(Class::Forbidden
            .error(format!("{deed} could get round the folders that you are bound to"))
            .hint("do it as the operator, or with a token that was made for anywhere"))
    }

    /// What a token that it makes is bound to, which is never more than it has itself.
    pub(super) async fn areas_to_hand_out(&self, asked: Option<Vec<Area>>) -> Result<Vec<Area>> {
        let bounds = self.bounds();
        let config = self.services.settings.host();
        let is_default = asked.is_none();
        let areas = match asked {
            Some(asked) => with_real_paths(asked).await?,
            None if bounds.is_limited() => bounds.limits().flatten().cloned().collect(),
            None => self.default_areas(),
        };
        let (covered, wider): (Vec<_>, Vec<_>) =
            blocking(move || areas.into_iter().partition(|area| bounds.covers(&config, area))).await;
        if !is_default && !wider.is_empty() {
            let message = format!("a caller that is not bound to {} cannot hand that out", Area::list(&wider));
            return Err(Class::Forbidden.error(message).field("folders"));
        }
        Ok(covered)
    }
}

impl Handle {
    /// A handle that works only in these areas, as far as this one may. An owner's handle that is never bound works
    /// only in the host's workspaces; [`Area::anywhere`] lifts that.
    ///
    /// # Errors
    /// If one of them is a folder that does not exist.
    pub async fn bound_to(&self, areas: Vec<Area>) -> Result<Self> {
        let areas = with_real_paths(areas).await?;
        Ok(self.narrowed(|caller| caller.bounds.add(areas)))
    }

    /// A handle for a command that was run in this folder. Its owners and tokens get the project there by default.
    pub async fn run_in(&self, folder: Folder) -> Self {
        let config = self.0.config.clone();
        let project = blocking(move || project_around(&config, &folder)).await;
        self.narrowed(|caller| caller.project = project)
    }

    /// Whether any folder is closed to it.
    pub fn is_bound(&self) -> bool {
        self.0.bounds().is_limited()
    }
}
