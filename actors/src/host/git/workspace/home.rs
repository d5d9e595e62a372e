//! The user's settings for git, in a sandbox's private home.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::super::settings::Settings;
use crate::host::Config;
use crate::host::sandbox::Sandbox;

/// The settings that name a file, each with the file that git takes by default.
const NAMED_FILES: [(&str, &str); 2] = [("excludesfile", "ignore"), ("attributesfile", "attributes")];

pub fn furnish(sandbox: &mut Sandbox, config: &Config, settings: &Settings) -> io::Result<()> {
    let mut text = settings.of_user();
    for (name, default) in NAMED_FILES {
        let file = settings.users_value(&format!("core.{name}")).map(PathBuf::from);
        if let Some(file) = file.or_else(|| Some(settings_folder(config)?.join(default))).filter(|file| file.is_file())
        {
            fs::copy(file, sandbox.home().join(format!(".git{default}")))?;
            text.push_str(&format!("[core]\n\t{name} = ~/.git{default}\n"));
        }
    }
    // What is harmless in the host's file is among the user's here.
    sandbox.set_variable("GIT_CONFIG_NOSYSTEM", "1");
    fs::write(sandbox.home().join(".gitconfig"), text)
}

fn settings_folder(config: &Config) -> Option<PathBuf> {
    let default = || Some(Path::new(config.variable("HOME")?).join(".config"));
    Some(config.variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(default)?.join("git"))
}
