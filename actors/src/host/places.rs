//! Where a plain omp keeps its files, given a caller's variables. Some of these functions look at the disk.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::host::Config;
use crate::host::folders::readable_entries;

/// omp's own variables that move these places.
pub const VARIABLES: [&str; 5] =
    ["OMP_PROFILE", "PI_PROFILE", "PI_CONFIG_DIR", "PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"];

fn variable(config: &Config, name: &str) -> Option<PathBuf> {
    config.variable(name).map(PathBuf::from)
}

fn profile(config: &Config) -> Option<&OsStr> {
    config.variable("OMP_PROFILE").or(config.variable("PI_PROFILE")).filter(|name| *name != "default")
}

fn in_profile(config: &Config, root: PathBuf) -> PathBuf {
    match profile(config) {
        Some(name) => root.join("profiles").join(name),
        None => root,
    }
}

fn root(config: &Config) -> Option<PathBuf> {
    let name = variable(config, "PI_CONFIG_DIR").unwrap_or(".omp".into());
    Some(in_profile(config, variable(config, "HOME")?.join(name)))
}

/// The folder of omp's settings.
pub fn agent_dir(config: &Config) -> Option<PathBuf> {
    let chosen = variable(config, "PI_CODING_AGENT_DIR").filter(|_| profile(config).is_none());
    chosen.or_else(|| Some(root(config)?.join("agent")))
}

/// The file of settings that omp reads, or would make. It blocks.
pub fn settings_file(agent_dir: &Path) -> PathBuf {
    let [usual, other] = ["config.yml", "config.yaml"].map(|name| agent_dir.join(name));
    if !usual.exists() && other.exists() { other } else { usual }
}

fn xdg_dir(config: &Config) -> Option<PathBuf> {
    Some(in_profile(config, variable(config, "XDG_DATA_HOME")?.join("omp")))
}

/// omp uses it only once it exists, and not beside an agent folder of the user's choice.
fn xdg_dir_in_use(config: &Config) -> Option<PathBuf> {
    let is_default = agent_dir(config)? == root(config)?.join("agent");
    xdg_dir(config).filter(|folder| is_default && folder.exists())
}

fn data_dir(config: &Config) -> Option<PathBuf> {
    xdg_dir_in_use(config).or_else(|| agent_dir(config))
}

pub fn plugins_dir(config: &Config) -> Option<PathBuf> {
    Some(xdg_dir_in_use(config).or_else(|| root(config))?.join("plugins"))
}

/// The images of all conversations, each named by its digest.
pub fn blobs_dir(config: &Config) -> Option<PathBuf> {
    Some(data_dir(config)?.join("blobs"))
}

/// Where an omp that is a single binary unpacks its native addon.
pub fn natives_dir(config: &Config) -> Option<PathBuf> {
    let moved = variable(config, "XDG_DATA_HOME").map(|data| data.join("omp")).filter(|folder| folder.exists());
    Some(moved.or_else(|| Some(variable(config, "HOME")?.join(".omp")))?.join("natives"))
}

pub fn claude_dir(config: &Config) -> Option<PathBuf> {
    variable(config, "CLAUDE_CONFIG_DIR").or_else(|| Some(variable(config, "HOME")?.join(".claude")))
}

/// All that may hold its history: a folder for each workspace, or the one that a variable names.
pub fn session_dirs(config: &Config) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for root in [agent_dir(config), xdg_dir(config)].into_iter().flatten() {
        all.extend(readable_entries(&root.join("sessions")).map(|workspace| workspace.path()));
    }
    all.extend(variable(config, "PI_CODING_AGENT_SESSION_DIR"));
    all
}

/// The one where it would store a new session of this workspace.
pub fn session_dir_of(config: &Config, workspace: &Path) -> Option<PathBuf> {
    if let Some(chosen) = variable(config, "PI_CODING_AGENT_SESSION_DIR") {
        return Some(workspace.join(chosen));
    }
    let below = |root: PathBuf| workspace.strip_prefix(fs::canonicalize(root).ok()?).ok();
    let flat = |path: &Path| path.to_string_lossy().trim_matches('/').replace(['/', '\\', ':'], "-");
    let in_home = variable(config, "HOME").and_then(below);
    let in_temp = below(variable(config, "TMPDIR").unwrap_or("/tmp".into()));
    let name = match (in_home, in_temp) {
        (Some(rest), _) => format!("-{}", flat(rest)),
        (None, Some(rest)) => format!("-{}", flat(&Path::new("tmp").join(rest))),
        (None, None) => format!("--{}--", flat(workspace)),
    };
    Some(data_dir(config)?.join("sessions").join(name))
}
