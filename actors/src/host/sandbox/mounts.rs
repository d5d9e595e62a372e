//! From paths as they were named to mounts at real paths, in the order in which they must be made.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use lemon_omp_protocol::sandbox::{Access, Mount};

use super::Doubted;

/// The kernel's limit too.
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub struct Mounts {
    /// What programs commonly need. It gives way to the grants, and narrows nothing that can be written.
    offers: Vec<Mount>,
    grants: Vec<(Mount, Doubted)>,
}

/// A mount at its real path, with the links that lead there.
struct Resolved {
    mount: Mount,
    links: Vec<Mount>,
}

impl Mounts {
    pub fn offer(&mut self, path: PathBuf, access: Access) {
        self.offers.push(Mount { path, access });
    }

    /// It gives way to the other offers too.
    pub fn offer_first(&mut self, path: PathBuf, access: Access) {
        self.offers.insert(0, Mount { path, access });
    }

    pub fn grant(&mut self, path: PathBuf, access: Access) {
        self.grants.push((Mount { path, access }, Doubted::default()));
    }

    pub fn lend(&mut self, path: PathBuf, doubted: &Doubted) {
        self.grants.push((Mount { path, access: Access::Read }, doubted.clone()));
    }

    pub fn resolve(self) -> io::Result<Vec<Mount>> {
        let sound = |(mount, doubted): (_, Doubted)| Resolved::of(mount).filter(|it| !doubted.has_any(&it.links));
        let grants: Vec<_> = self.grants.into_iter().filter_map(sound).collect();
        let written = grants.iter().filter(|grant| grant.mount.access == Access::Write);
        let writable: Vec<_> = written.map(|grant| grant.mount.path.clone()).collect();
        let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));

        let mut by_path = BTreeMap::new();
        for offer in self.offers.into_iter().filter_map(Resolved::of) {
            if !offer.parts().any(|part| is_writable(&part.path)) {
                offer.add_to(&mut by_path);
            }
        }
        for grant in grants {
            if let Some(link) = grant.links.iter().find(|link| is_writable(&link.path)) {
                let path = link.path.display();
                return Err(io::Error::other(format!("{path} is a link that a worker could have made; replace it")));
            }
            grant.add_to(&mut by_path);
        }
        Ok(without_repeats(by_path))
    }
}

impl Resolved {
    /// `None` if nothing is there to mount.
    fn of(Mount { path, mut access }: Mount) -> Option<Self> {
        let mut links = Vec::new();
        let path = follow(path.is_absolute().then_some(&path)?, &mut links)?;
        match &mut access {
            Access::ReadFrom(source) | Access::WriteFrom(source) => *source = source.canonicalize().ok()?,
            _ if path.exists() => {}
            _ => return None,
        }
        Some(Self { mount: Mount { path, access }, links })
    }

    fn parts(&self) -> impl Iterator<Item = &Mount> {
        self.links.iter().chain([&self.mount])
    }

    fn add_to(self, by_path: &mut BTreeMap<PathBuf, Access>) {
        by_path.extend(self.parts().map(|part| (part.path.clone(), part.access.clone())));
    }
}

/// Like `canonicalize`, but it notes each link, and the path need not exist.
pub(super) fn follow(path: &Path, links: &mut Vec<Mount>) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        let Ok(content) = real.read_link() else { continue };
        let target = real.parent()?.join(&content);
        links.push(Mount { path: real, access: Access::Link(content) });
        if links.len() > MAX_LINKS {
            return None;
        }
        real = follow(&target, links)?;
    }
    Some(real)
}

/// Leaves out what the mount above it gives already.
fn without_repeats(by_path: BTreeMap<PathBuf, Access>) -> Vec<Mount> {
    let is_repeat = |path: &Path, access: &Access| {
        let above = path.ancestors().skip(1).find_map(|ancestor| by_path.get(ancestor));
        matches!(access, Access::Read | Access::Hidden) && above == Some(access)
    };
    let needed = by_path.iter().filter(|(path, access)| !is_repeat(path, access));
    needed.map(|(path, access)| Mount { path: path.clone(), access: access.clone() }).collect()
}

#[cfg(test)]
mod tests;
