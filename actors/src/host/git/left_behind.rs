//! What a worker will not see, though the user may expect it to.

use std::path::PathBuf;

use super::Origin;
use super::command::Git;
use crate::api::counted;
use crate::host::Config;
use crate::host::git_plumbing::StatusEntry;

#[derive(Clone, Default)]
pub struct LeftBehind {
    /// An untracked folder counts as one.
    uncommitted: Vec<StatusEntry>,
    /// That the base is behind its upstream, in words.
    lag: Option<String>,
}

impl LeftBehind {
    /// It is only advice, so what git cannot tell is left out.
    pub async fn by(config: &Config, origin: &Origin) -> Self {
        let git = Git::at(config, &origin.checkout);
        let (status, lag) = tokio::join!(git.status(&["--untracked-files=normal"]), lag(&git, origin));
        Self { uncommitted: status.unwrap_or_default(), lag }
    }

    /// One line. Of the `named` files, the untracked ones go with the prompt.
    pub fn notice(&self, named: &[PathBuf]) -> Option<String> {
        let goes_along = |entry: &StatusEntry| entry.is_untracked() && named.contains(&entry.path);
        let count = self.uncommitted.iter().filter(|entry| !goes_along(entry)).count();
        let mut parts = Vec::new();
        if count > 0 {
            parts.push(format!("{} in the checkout left behind", counted(count as u64, "uncommitted change")));
        }
        parts.extend(self.lag.clone());
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

async fn lag(git: &Git<'_>, origin: &Origin) -> Option<String> {
    if origin.is_pinned {
        return None;
    }
    let branch = origin.head_ref.as_ref()?;
    let format = "--format=%(upstream:short) %(upstream:track,nobracket)";
    let in_english = git.clone().with("LC_ALL", "C");
    let tracking = in_english.text(&["for-each-ref", format, branch]).await.ok()?;
    let (upstream, distance) = tracking.split_once(' ')?;
    let (_, behind) = distance.split_once("behind ")?;
    Some(format!("{} is {} behind {upstream}", origin.target_name(), counted(behind.parse().ok()?, "commit")))
}
