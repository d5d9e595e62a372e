//! The user's filters and merge drivers, which our own git must run on a worker's files.
//!
//! Git starts them in the worktree, where `./strip.sh`, `npx` or `python -m` would find the worker's code. So for a
//! confined worker they start in the user's checkout. LFS runs nothing from there, and measures the file by its name.

use std::io;
use std::path::Path;

use super::errors::io_failure;
use super::settings::written;
use super::site::Site;
use crate::api::Result;
use crate::host::{Config, blocking, folders};

/// `settings` are the worktree's, and may hold any others too.
pub async fn anchor(site: &Site, checkout: &str, settings: &[(String, String)]) -> Result<()> {
    let text: String =
        settings.iter().filter_map(|(key, command)| written(key, &anchored(key, command, checkout)?)).collect();
    let file = site.drivers_file();
    blocking(move || store(&file, &text)).await.map_err(io_failure(site.admin_dir().display()))
}

/// The user may have changed a command, or moved the checkout. It runs git only where there are any.
pub async fn renew(config: &Config, site: &Site, checkout: &str) -> Result<()> {
    if !folders::exists(site.drivers_file()).await {
        return Ok(());
    }
    let settings = site.refs_git(config).settings(r"^(filter|merge)\.").await?;
    anchor(site, checkout, &settings).await
}

fn anchored(key: &str, command: &str, checkout: &str) -> Option<String> {
    let (section, name) = (key.split('.').next()?, key.rsplit('.').next()?);
    let command = match (section, name) {
        _ if command.is_empty() || key.starts_with("filter.lfs.") => return None,
        ("filter", "clean" | "smudge" | "process") => command.to_owned(),
        // These stand for files in the folder that git has started it in.
        ("merge", "driver") => ["%O", "%A", "%B"]
            .iter()
            .fold(command.to_owned(), |command, file| command.replace(file, &format!("\"$OLDPWD\"/{file}"))),
        _ => return None,
    };
    let quoted = checkout.replace('\'', r"'\''");
    let folder = if name == "process" { quoted } else { quoted.replace('%', "%%") };
    Some(format!("cd '{folder}' || exit; export GIT_WORK_TREE=\"$PWD\"; {command}"))
}

fn store(file: &Path, text: &str) -> io::Result<()> {
    let Some(folder) = file.parent().filter(|_| !text.is_empty()) else {
        folders::discard_file(file);
        return Ok(());
    };
    folders::make(folder, 0o777)?;
    folders::replace(file, text)
}
