//! All that a booted omp has read and will not read again, as one digest.

use std::path::{Path, PathBuf};

use super::Recipe;
use crate::api::limits::DAY_MS;
use crate::host::{Config, blocking, clock, git, ids, places};

/// What omp reads from a workspace, and from each folder above it.
const WORKSPACE_FILES: [&str; 9] =
    [".omp", ".env", ".mcp.json", "mcp.json", "AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude", ".agents"];
/// What omp and other agents write as they run.
const SCRATCH: [&str; 10] = [
    "sessions",
    "custom-session-files",
    "terminal-sessions",
    "blobs",
    "cache",
    "logs",
    "projects",
    "run",
    "node_modules",
    "worktrees",
];

pub async fn stamp(config: &Config, recipe: &Recipe) -> String {
    let mut roots = vec![recipe.omp.clone()];
    roots.extend(places::agent_dir(config));
    for folder in Path::new(&recipe.cwd).ancestors() {
        if Some(folder.as_os_str()) != config.variable("HOME") {
            roots.extend(WORKSPACE_FILES.map(|name| folder.join(name)));
        }
    }
    let (files, head) = tokio::join!(blocking(move || list(&roots)), git::head_of(config, &recipe.cwd));
    // The system prompt holds the date.
    ids::digest(&format!("{head:?} {} {files}", clock::unix_ms() / DAY_MS))
}

pub(super) fn list(roots: &[PathBuf]) -> String {
    let is_setting = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0 || !(SCRATCH.contains(&&*name) || name.contains(".db") || name.ends_with(".lock"))
    };
    let entries = roots.iter().flat_map(|root| {
        walkdir::WalkDir::new(root)
            .follow_links(true)
            .max_depth(3)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_setting)
            .flatten()
    });
    let describe = |entry: walkdir::DirEntry| {
        use std::os::unix::fs::MetadataExt;
        let file = entry.metadata().ok().filter(|file| file.is_file())?;
        // npm gives every file the same time of change, but not of its inode.
        Some(format!("{:?} {} {}.{}\n", entry.path(), file.len(), file.ctime(), file.ctime_nsec()))
    };
    entries.filter_map(describe).collect()
}
