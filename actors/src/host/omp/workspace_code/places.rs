//! Where omp looks for a workspace's code.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::content::{MAX_FILES, files_in, read_small};
use crate::host::Config;

/// How omp comes to run it, which decides how it is left out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Route {
    /// Read from the folder that the process starts in, before any flag counts.
    Startup,
    Extension,
    /// omp looks for these two after the bridge has loaded.
    Tool,
    Mcp,
    Settings,
    /// Nothing keeps omp from loading a plug-in's tools.
    Plugin,
}

/// A file, or a folder with all that is in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    pub path: PathBuf,
    /// From the checkout's root, and so the same in its worktrees.
    pub name: String,
    pub(super) route: Route,
}

const STARTUP_FILES: &[&str] = &[
    "bunfig.toml",
    ".env",
    ".env.local",
    ".env.development",
    ".env.development.local",
    ".env.production",
    ".env.production.local",
    ".env.test",
    ".env.test.local",
];
const EXTENSION_FOLDERS: &[&str] = &[
    ".omp/extensions",
    ".omp/hooks",
    ".omp/commands",
    ".claude/hooks",
    ".claude/commands",
    ".codex/hooks",
    ".codex/commands",
    ".gemini/commands",
];
const TOOL_FOLDERS: &[&str] = &[".omp/tools", ".claude/tools", ".codex/tools"];
const MCP_FILES: &[&str] = &[
    ".mcp.json",
    "mcp.json",
    ".omp/mcp.json",
    ".omp/.mcp.json",
    ".claude/mcp.json",
    ".claude/.mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".windsurf/mcp_config.json",
];
/// omp takes each of these for settings of its own.
const SETTINGS_FILES: &[&str] = &[
    ".omp/config.yml",
    ".omp/settings.json",
    ".claude/settings.json",
    ".codex/config.toml",
    ".cursor/settings.json",
    ".gemini/settings.json",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
];
const PLUGINS: &str = ".omp/plugins";

const MODULE_ENDINGS: &[&str] = &[".ts", ".tsx", ".mts", ".cts", ".js", ".jsx", ".mjs", ".cjs", "package.json"];
/// Keys that name a program, or that have omp try one of the workspace's.
const RISKY_KEYS: &[&str] =
    &["extensions", "shellPath", "interpreter", "eval", "urls", "mcpServers", "mcp_servers", "\"mcp\""];
/// With these, JSON, YAML and TOML can spell a key in other letters.
const DISGUISES: &[&str] = &["\\u", "\\U", "\\x", "\\\n", "\\\r", "!!", "!<", "%TAG", "{env:", "{file:"];

/// All that an omp in `cwd` would run. `root` is the checkout or the worktree around it.
pub fn find(config: &Config, root: &Path, cwd: &Path) -> Vec<Code> {
    type Counts = fn(&Path) -> bool;
    let places: [(&[&str], Route, Counts); 5] = [
        (STARTUP_FILES, Route::Startup, Path::is_file),
        (EXTENSION_FOLDERS, Route::Extension, holds_module),
        (TOOL_FOLDERS, Route::Tool, holds_module),
        (MCP_FILES, Route::Mcp, Path::is_file),
        (SETTINGS_FILES, Route::Settings, may_name_program),
    ];
    let mut found = Vec::new();
    for (names, route, counts) in places {
        found.extend(names.iter().map(|name| cwd.join(name)).filter(|path| counts(path)).map(|path| (path, route)));
    }
    // Those in the home folder are the user's own.
    let home = config.variable("HOME").and_then(|home| std::fs::canonicalize(home).ok());
    let above = cwd.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
    let plugins = above.map(|folder| folder.join(PLUGINS)).filter(|path| files_in(path).next().is_some());
    found.extend(plugins.map(|path| (path, Route::Plugin)));

    let code = |(path, route): (PathBuf, Route)| {
        let name = path.strip_prefix(root).unwrap_or(&path).display().to_string();
        Code { path, name, route }
    };
    found.into_iter().map(code).collect()
}

/// Prompts and other agents' shell scripts share these folders, and omp runs neither.
fn holds_module(folder: &Path) -> bool {
    files_in(folder).enumerate().any(|(count, file)| {
        count >= MAX_FILES
            || file.is_none_or(|file| MODULE_ENDINGS.iter().any(|end| file.to_string_lossy().ends_with(end)))
    })
}

/// It errs on the safe side, since three formats and their parsers are involved.
fn may_name_program(file: &Path) -> bool {
    let is_risky = |text: String| RISKY_KEYS.iter().chain(DISGUISES).any(|word| text.contains(word));
    file.is_file() && read_small(file).is_none_or(is_risky)
}
