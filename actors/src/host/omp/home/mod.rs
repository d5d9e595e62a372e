//! What omp needs inside a sandbox: its own program, and in the private home the user's set-up of it.
//!
//! Only what is named here goes in. So log-ins, `models.yml`, `.env` and history stay out, as does whatever a later omp
//! adds beside them.

mod installation;
mod mirror;
mod secrets;
mod settings;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

use self::mirror::Mirror;
use crate::api::{Code, Result};
use crate::host::sandbox::Sandbox;
use crate::host::{Config, places};

/// omp's folder in the private home, wherever the user's is.
pub const AGENT_DIR: &str = ".omp/agent";

/// What omp reads from its own folder, and from those of other agents, that holds no keys.
const SHARED: [&str; 26] = [
    "AGENTS.md",
    "APPEND_SYSTEM.md",
    "CLAUDE.md",
    "GEMINI.md",
    "PERSONALITY.md",
    "RULES.md",
    "SYSTEM.md",
    "TITLE_SYSTEM.md",
    "WATCHDOG.md",
    "WATCHDOG.yml",
    "WATCHDOG.yaml",
    "copilot-instructions.md",
    "system.md",
    "memories/global_rules.md",
    "agents",
    "commands",
    "hooks",
    "instructions",
    "managed-skills",
    "modules",
    "node_modules",
    "package.json",
    "prompts",
    "rules",
    "skills",
    "tools",
];
/// Those that may hold keys, which are copied without them.
const SETTINGS: [&str; 13] = [
    "config.yml",
    "config.yaml",
    "settings.json",
    "mcp.json",
    ".mcp.json",
    "mcp_config.json",
    "lsp.json",
    "lsp.yml",
    "lsp.yaml",
    "dap.json",
    "dap.yml",
    "dap.yaml",
    "secrets.yml",
];
const OTHER_AGENTS: [&str; 8] =
    [".agent", ".agents", ".codeium/windsurf", ".codex", ".config/opencode", ".copilot", ".cursor", ".gemini"];
const PLUGINS: [&str; 5] = ["cache", "installed_plugins.json", "marketplaces", "node_modules", "package.json"];
const SCRIPTS: [&str; 4] = ["cjs", "js", "mjs", "ts"];
/// omp looks for them in each folder above the workspace.
const CONTEXT_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

/// It blocks.
pub fn furnish(sandbox: &mut Sandbox, config: &Config, omp: &Path, workspace: &Path) -> Result<()> {
    let mut mirror = Mirror::new(config, &sandbox.home(), workspace);
    let overlays = fill(&mut mirror, config, workspace).map_err(|error| {
        Code::StartupFailed
            .error(format!("cannot give the sandbox omp's settings: {error}"))
            .hint("mend that file, or turn the sandbox off for this session")
    })?;
    for path in installation::paths(config, omp).into_iter().chain(mirror.readable) {
        if let Some(folder) = folder_to_list(&path) {
            sandbox.offer_listing(folder);
        }
        sandbox.offer(path);
    }
    for path in mirror.hidden {
        sandbox.hide(path);
    }

    if let Some(real_home) = config.variable("HOME").and_then(|home| std::fs::canonicalize(home).ok())
        && context_above(workspace).any(|file| file.starts_with(&real_home) && file.is_file())
    {
        // For the bridge, since omp's search upward ends at the home folder.
        sandbox.set_variable("LEMON_OMP_USER_HOME", real_home);
    }
    let home = sandbox.home_inside();
    // To omp an empty variable is an unset one.
    for name in places::VARIABLES {
        if config.variable(name).is_some() {
            sandbox.set_variable(name, "");
        }
    }
    if config.variable("CLAUDE_CONFIG_DIR").is_some() {
        sandbox.set_variable("CLAUDE_CONFIG_DIR", home.join(".claude"));
    }
    if !overlays.is_empty() {
        let paths = std::env::join_paths(overlays.iter().map(|overlay| home.join(overlay)));
        sandbox.set_variable("PI_CONFIG_FILES", paths.map_err(|error| Code::StartupFailed.error(error))?);
    }
    installation::share_natives(sandbox, config);
    Ok(())
}

/// Returns the places of the further settings files that `PI_CONFIG_FILES` names.
fn fill(mirror: &mut Mirror, config: &Config, workspace: &Path) -> io::Result<Vec<PathBuf>> {
    mirror.make_folder(&Path::new(AGENT_DIR).join("extensions"))?;
    if let Some(agent_dir) = places::agent_dir(config) {
        add_agent(mirror, &agent_dir, Path::new(AGENT_DIR))?;
    }
    if let Some(plugins) = places::plugins_dir(config) {
        add_plugins(mirror, &plugins, Path::new(".omp/plugins"))?;
    }
    if let Some(claude) = places::claude_dir(config) {
        add_agent(mirror, &claude, Path::new(".claude"))?;
        add_plugins(mirror, &claude.join("plugins"), Path::new(".claude/plugins"))?;
    }
    if let Some(home) = config.variable("HOME").map(Path::new) {
        for name in OTHER_AGENTS {
            add_agent(mirror, &home.join(name), Path::new(name))?;
        }
        mirror.link(&home.join(".config/opencode/plugins"), Path::new(".config/opencode/plugins"))?;
    }
    for file in context_above(workspace) {
        mirror.show_text(&file)?;
    }

    let mut overlays = Vec::new();
    for file in config.variable("PI_CONFIG_FILES").into_iter().flat_map(std::env::split_paths) {
        let place = PathBuf::from(format!(".omp/overlay-{}.yml", overlays.len()));
        settings::copy(mirror, &workspace.join(mirror.expand(&file)), &place)?;
        overlays.push(place);
    }
    Ok(overlays)
}

/// Bun finds a script or a `node_modules` by listing the folder that holds it. The names in omp's own would tell of history.
fn folder_to_list(path: &Path) -> Option<&Path> {
    let is_script = path.extension().is_some_and(|extension| SCRIPTS.iter().any(|script| extension == *script));
    let folder = path.parent().filter(|folder| !folder.join("sessions").exists());
    folder.filter(|_| is_script || path.ends_with("node_modules"))
}

fn context_above(workspace: &Path) -> impl Iterator<Item = PathBuf> {
    workspace.ancestors().skip(1).flat_map(|folder| CONTEXT_FILES.map(|name| folder.join(name)))
}

fn add_agent(mirror: &mut Mirror, folder: &Path, place: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        return Ok(());
    }
    mirror.link_each(&folder.join("extensions"), &place.join("extensions"))?;
    for name in SHARED {
        mirror.link(&folder.join(name), &place.join(name))?;
    }
    for name in SETTINGS {
        settings::copy(mirror, &folder.join(name), &place.join(name))?;
    }
    Ok(())
}

fn add_plugins(mirror: &mut Mirror, folder: &Path, place: &Path) -> io::Result<()> {
    const WITH_SETTINGS: &str = "omp-plugins.lock.json";
    for name in PLUGINS {
        mirror.link(&folder.join(name), &place.join(name))?;
    }
    settings::copy(mirror, &folder.join(WITH_SETTINGS), &place.join(WITH_SETTINGS))
}
