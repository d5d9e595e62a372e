//! The files that omp runs from, however it was installed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::host::Config;
use crate::host::places;
use crate::host::sandbox::Sandbox;

const SCRIPT_BYTES: u64 = 8 << 10;

/// The program, and what it runs in turn: its interpreter, and for a wrapper script the programs that it names.
pub fn paths(config: &Config, omp: &Path) -> BTreeSet<PathBuf> {
    let mut paths = BTreeSet::new();
    let mut programs = vec![omp.to_owned()];
    while let Some(program) = programs.pop() {
        let Ok(real) = fs::canonicalize(&program) else { continue };
        if !paths.insert(program) {
            continue;
        }
        let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
        let script = head_of_script(&real).unwrap_or_default();
        let commands = if packages.is_some() { script.lines().next().unwrap_or_default() } else { &script };
        programs.extend(programs_in(config, commands));
        paths.insert(packages.unwrap_or(&real).to_owned());
    }
    paths
}

fn head_of_script(path: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(SCRIPT_BYTES).read_to_end(&mut head).ok()?;
    Some(String::from_utf8_lossy(head.strip_prefix(b"#!")?).into_owned())
}

fn programs_in(config: &Config, script: &str) -> Vec<PathBuf> {
    let words = script.split(|it: char| it.is_whitespace() || "'\";|&()=".contains(it));
    let names = words.filter(|word| word.starts_with('/') || ["omp", "bun", "node"].contains(word));
    names.filter_map(|name| which::which_in(name, config.variable("PATH"), "/").ok()).collect()
}

/// An omp that is a single binary unpacks its native addon at its first start, which no worker need repeat. The links
/// are to single files, because omp touches their folder.
pub fn share_natives(sandbox: &mut Sandbox, config: &Config) {
    let Some(natives) = places::natives_dir(config) else { return };
    let private = sandbox.home().join(".omp/natives");
    for addon in walkdir::WalkDir::new(&natives).min_depth(2).max_depth(2).into_iter().flatten() {
        let Ok(place) = addon.path().strip_prefix(&natives).map(|rest| private.join(rest)) else { continue };
        let linked =
            fs::create_dir_all(place.parent().unwrap_or(&private)).and_then(|()| symlink(addon.path(), &place));
        if let Err(error) = linked {
            tracing::debug!(%error, "omp will unpack its native addon again");
        }
    }
    sandbox.offer(natives);
}
