//! Git's settings as a sandbox gets them: those that shape the work, and no credential or signing key.

use std::path::{Path, PathBuf};

use lemon_omp_protocol::sandbox::{is_named_like_secret, without_login};

use super::command::Git;
use crate::api::Result;
use crate::host::Config;
use crate::host::git_plumbing::fields;

const HARMLESS_SECTIONS: &str = "add advice alias am apply author blame branch checkout clean commit committer core \
    diff feature fetch filter grep hook hooks i18n index init lfs log merge notes protocol pull push rebase remote \
    rerere safe stash status submodule tag url user";
/// They say how a git folder is laid out, or name a program or a file that is not there.
const WITHHELD: &str = "core.bare core.worktree core.repositoryformatversion core.logallrefupdates core.splitindex \
    core.sharedrepository core.fsmonitor core.askpass core.sshcommand core.gitproxy core.editor core.pager \
    commit.template init.templatedir lfs.storage log.showsignature merge.verifysignatures tag.forcesignannotated";
/// Not named like secrets, though they hold one or need one.
const CREDENTIALS: [&str; 5] = ["extraheader", "helper", "gpgsign", "cookiefile", "proxy"];

#[derive(Clone, Debug, PartialEq)]
struct Setting {
    /// From the repository's own files, and not from the user's or the host's.
    is_local: bool,
    file: Option<PathBuf>,
    /// The section and the name are in lower case.
    key: String,
    value: String,
}

/// In the order in which they override each other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(Vec<Setting>);

impl Settings {
    pub async fn read(config: &Config, git: Git<'_>) -> Result<Self> {
        let settings = Self::parse(&git.bytes(&["config", "--list", "-z", "--show-scope", "--show-origin"]).await?);
        Ok(settings.with_home(Path::new(config.variable("HOME").unwrap_or_default())))
    }

    fn parse(listing: &[u8]) -> Self {
        let fields: Vec<_> = fields(listing).map(String::from_utf8_lossy).collect();
        let mut all = Vec::new();
        // Those of the command line are our own.
        for [scope, origin, setting] in fields.as_chunks::<3>().0.iter().filter(|[scope, ..]| scope != "command") {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            all.push(Setting {
                is_local: scope == "local" || scope == "worktree",
                file: origin.strip_prefix("file:").map(PathBuf::from),
                key: key.to_owned(),
                value: value.to_owned(),
            });
        }
        Self(all)
    }

    pub fn pairs(&self) -> Vec<(String, String)> {
        self.0.iter().map(|setting| (setting.key.clone(), setting.value.clone())).collect()
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|setting| setting.key == key).map(|setting| &*setting.value)
    }

    /// One that no repository has a say in.
    pub fn users_value(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|setting| setting.key == key && !setting.is_local).map(|setting| &*setting.value)
    }

    /// Git names the same file from the checkout's root or in full, as a worker's sandbox comes and goes.
    pub fn with_full_paths(mut self, root: &Path) -> Self {
        for file in self.0.iter_mut().filter_map(|setting| setting.file.as_mut()) {
            *file = root.join(&file);
        }
        self
    }

    /// The repository's files of settings, and those that they include.
    pub fn local_files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|setting| setting.is_local).filter_map(|setting| setting.file.as_deref())
    }

    /// What a new git folder must have in common with the repository.
    pub fn format(&self) -> String {
        let mut format = "[core]\n\trepositoryformatversion = 1\n".to_owned();
        let is_shared = |setting: &&Setting| setting.is_local && setting.key == "extensions.objectformat";
        format.extend(self.0.iter().filter(is_shared).filter_map(Setting::written));
        format
    }

    pub fn of_user(&self) -> String {
        self.harmless(false)
    }

    pub fn of_repository(&self) -> String {
        self.harmless(true)
    }

    fn harmless(&self, is_local: bool) -> String {
        let chosen = self.0.iter().filter(|setting| setting.is_local == is_local && setting.is_harmless());
        chosen.filter_map(Setting::written).collect()
    }

    /// A sandbox has another home folder, so `~` in these paths would lead elsewhere.
    fn with_home(mut self, home: &Path) -> Self {
        const PATHS: [&str; 3] = ["core.hookspath", "core.excludesfile", "core.attributesfile"];
        for setting in self.0.iter_mut().filter(|setting| PATHS.contains(&&*setting.key)) {
            if let Some(rest) = setting.value.strip_prefix("~/") {
                setting.value = home.join(rest).display().to_string();
            }
        }
        self
    }
}

impl Setting {
    fn is_harmless(&self) -> bool {
        let (section, name) = (self.key.split('.').next(), self.key.rsplit('.').next().unwrap_or_default());
        let is_listed = HARMLESS_SECTIONS.split(' ').any(|harmless| Some(harmless) == section);
        let can_work = match section {
            // A shell's line may hold anything.
            Some("alias") => !self.value.starts_with('!'),
            // There is no key for SSH.
            Some("url") => self.key.starts_with("url.http") || self.key.starts_with("url./"),
            _ => true,
        };
        is_listed && can_work && !is_credential(name) && !WITHHELD.split(' ').any(|withheld| withheld == self.key)
    }

    fn written(&self) -> Option<String> {
        written(&without_login(&self.key), &without_login(&self.value))
    }
}

/// As a file of settings has it.
pub fn written(key: &str, value: &str) -> Option<String> {
    let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let (section, name) = key.rsplit_once('.')?;
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} \"{}\"", quoted(subsection)),
        None => section.to_owned(),
    };
    Some(format!("[{header}]\n\t{name} = \"{}\"\n", quoted(value)))
}

fn is_credential(name: &str) -> bool {
    is_named_like_secret(name) || CREDENTIALS.contains(&name.to_ascii_lowercase().as_str())
}

/// For a file of settings that git has written, with one to a line.
pub fn without_credentials(file: &str) -> String {
    let is_kept = |line: &&str| {
        let name = line.split('=').next().unwrap_or_default().trim();
        name.starts_with('[') || !is_credential(name)
    };
    file.split_inclusive('\n').filter(is_kept).map(without_login).collect()
}

#[cfg(test)]
mod tests;
