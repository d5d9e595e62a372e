//! One setting's text, and what it may be read as. Each error is worded to follow "but".

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use lemon_omp_protocol::api::{Area, BadValue, Folder, OwnerKey, Slug};
pub use lemon_omp_protocol::setting::{bytes, duration, memory, milliseconds, retention, wait_time};
use lemon_omp_protocol::setting::{checked, count, number};

pub struct SettingText<'a> {
    pub text: &'a str,
    /// What a relative path starts from.
    pub base: &'a Path,
}

impl SettingText<'_> {
    pub fn number(&self, least: u64) -> Result<u64, String> {
        number(self.text, least)
    }

    pub fn count(&self) -> Result<Option<NonZeroU64>, String> {
        count(self.text)
    }

    /// Zero is never.
    pub fn timeout(&self) -> Result<Option<Duration>, String> {
        match self.number(0)? {
            0 => Ok(None),
            milliseconds => Ok(Some(Duration::from_millis(milliseconds))),
        }
    }

    /// Whether it is the first.
    pub fn either(&self, first: &str, second: &str) -> Result<bool, String> {
        match self.text.to_lowercase() {
            word if word == first => Ok(true),
            word if word == second => Ok(false),
            _ => Err(format!("it must be {first} or {second}")),
        }
    }

    pub fn address(&self) -> Result<SocketAddr, String> {
        let resolved = match self.text.parse::<u16>() {
            Ok(port) => ("127.0.0.1", port).to_socket_addrs(),
            Err(_) => self.text.to_socket_addrs(),
        };
        let first = resolved.ok().and_then(|mut addresses| addresses.next());
        first.ok_or("it must be HOST:PORT, such as 127.0.0.1:4040".to_owned())
    }

    pub fn checked<T: FromStr<Err = BadValue>>(&self) -> Result<T, String> {
        checked(self.text)
    }

    pub fn pairs<K: FromStr<Err = BadValue> + Ord, V: FromStr<Err = BadValue>>(
        &self,
    ) -> Result<BTreeMap<K, V>, String> {
        each_once(self.text.split(',').map(pair))
    }

    /// What stands between its commas.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.text.split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn list<T: FromStr<Err = BadValue>>(&self) -> Result<Vec<T>, String> {
        self.items().map(checked).collect()
    }

    pub fn paths(&self) -> Result<Vec<PathBuf>, String> {
        self.items().map(|item| absolute(item.as_ref(), self.base)).collect()
    }

    pub fn workspaces(&self) -> Result<BTreeMap<Slug, Folder>, String> {
        let workspace = |text: &str| {
            let (name, path) = text
                .split_once('=')
                .filter(|(_, path)| !path.trim().is_empty())
                .ok_or("it must be NAME=FOLDER,NAME=FOLDER")?;
            let name = checked(name.trim())?;
            let path = absolute(path.trim().as_ref(), self.base)?;
            Ok((name, checked(&path.to_string_lossy())?))
        };
        each_once(self.text.split(',').map(workspace))
    }

    pub fn owner_folders(&self) -> Result<BTreeMap<OwnerKey, Vec<Area>>, String> {
        let area = |text: &str| {
            if !text.contains(['/', '~']) {
                return checked(text);
            }
            let path = absolute(text.as_ref(), self.base)?;
            checked(&path.canonicalize().unwrap_or(path).to_string_lossy())
        };
        let binding = |text: &str| {
            let (key, areas) = text.rsplit_once('=').ok_or("it must be KEY=FOLDER:WORKSPACE,KEY=anywhere")?;
            let areas: Result<_, String> = areas.split(':').map(str::trim).map(area).collect();
            Ok((checked(key.trim())?, areas?))
        };
        each_once(self.text.split(',').map(binding))
    }

    pub fn path(&self) -> Result<PathBuf, String> {
        absolute(self.text.as_ref(), self.base)
    }
}

fn each_once<K: Ord, V>(pairs: impl Iterator<Item = Result<(K, V), String>>) -> Result<BTreeMap<K, V>, String> {
    let mut all = BTreeMap::new();
    for pair in pairs {
        let (key, value) = pair?;
        if all.insert(key, value).is_some() {
            return Err("it has the same key twice".to_owned());
        }
    }
    Ok(all)
}

pub fn pair<K: FromStr<Err = BadValue>, V: FromStr<Err = BadValue>>(text: &str) -> Result<(K, V), String> {
    let (key, value) = text.rsplit_once('=').ok_or("each must be KEY=VALUE")?;
    Ok((checked(key.trim())?, checked(value.trim())?))
}

/// Refuses what only a shell would expand, such as `$HOME/work` or `~ann/work`, unless a folder has that very name.
pub fn check_expanded(path: &Path, base: &Path) -> Result<(), String> {
    let is_for_shell = |part: &Path| {
        let name = part.file_name().unwrap_or_default().to_string_lossy();
        let is_home_of_another = name.len() > 1 && name.starts_with('~') && part.parent() == Some(Path::new(""));
        name.contains('$') || is_home_of_another
    };
    match path.ancestors().find(|part| is_for_shell(part) && !base.join(part).exists()) {
        Some(part) => {
            Err(format!("no shell expands {} here; write the path in full, or begin it with ~/", part.display()))
        }
        None => Ok(()),
    }
}

/// Expands `~`, and starts a relative path at `base`.
pub fn absolute(path: &Path, base: &Path) -> Result<PathBuf, String> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => &std::env::home_dir().ok_or("there is no home folder; set HOME")?.join(rest),
        Err(_) => path,
    };
    check_expanded(path, base)?;
    let path = base.join(path);
    if path.as_os_str().as_encoded_bytes().contains(&0) {
        return Err("a path cannot hold a NUL".to_owned());
    }
    std::path::absolute(path).map_err(|error| error.to_string())
}
