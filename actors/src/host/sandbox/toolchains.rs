//! The user's toolchains and package caches.
//!
//! They keep their real paths, which builds record, and the private home has links to them. The lists name parts of a
//! tool's folder and never the whole, because its log-ins lie beside them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use lemon_omp_protocol::network::{Destination, mirrors_in, without_proxy};
use lemon_omp_protocol::sandbox::{Access, without_secrets};

use super::{Sandbox, real_home, variables};
use crate::api::SandboxLevel;
use crate::host::Config;

/// All three lists are below the home folder.
const TOOLS: &str = ".rustup .cargo/bin .nvm .volta .fnm .local/share/fnm .bun/bin .bun/install/global .deno/bin .pyenv \
    .local/bin .local/lib .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools .rbenv .rvm .asdf \
    .tool-versions .local/share/mise .sdkman/candidates .ghcup .opam .nix-profile go/bin .cache/ms-playwright \
    .cache/puppeteer";
const CACHES: &str = ".cargo/registry .cargo/git .npm/_cacache .npm/_npx .bun/install/cache .local/share/pnpm/store \
    .cache/pnpm .cache/yarn .yarn/berry/cache .cache/node/corepack .cache/node-gyp .cache/deno .cache/pip .cache/uv \
    .cache/pypoetry .cache/pre-commit go/pkg .cache/go-build .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper \
    .nuget/packages .cache/composer .hex/packages .cache/ccache .cache/zig";
/// The private home gets a copy of each, without its log-ins.
const SETTINGS: &str = ".cargo/config.toml .cargo/config .npmrc .yarnrc .yarnrc.yml .bunfig.toml .config/pip/pip.conf \
    .pip/pip.conf .config/uv/uv.toml .config/go/env .condarc .gemrc";
/// Those for all users, which a worker reads where they are.
const SYSTEM_SETTINGS: [&str; 4] = ["/etc/npmrc", "/usr/etc/npmrc", "/etc/pip.conf", "/etc/uv/uv.toml"];
/// The variables that move one of those folders.
const MOVED_BY: [(&str, &str); 7] = [
    (".cargo", "CARGO_HOME"),
    (".npm", "npm_config_cache"),
    (".bun", "BUN_INSTALL"),
    ("go", "GOPATH"),
    (".cache", "XDG_CACHE_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".local/share", "XDG_DATA_HOME"),
];
/// What the programs in a `bin` folder expect beside it.
const BESIDE_PROGRAMS: [&str; 8] = ["lib", "lib64", "libexec", "include", "share", "conf", "ssl", "pyvenv.cfg"];

pub fn add(sandbox: &mut Sandbox, config: &Config) -> io::Result<()> {
    for name in variables::OF_PATHS.split(' ') {
        offer_each(sandbox, config, config.variable(name).map(PathBuf::from));
    }
    for folder in std::env::split_paths(config.variable("PATH").unwrap_or_default()) {
        offer_each(sandbox, config, installation_around(folder, config));
    }
    for (name, path) in found(config, TOOLS) {
        lend(sandbox, name, path, Access::Read)?;
    }
    // Without an overlay a cache could only be shared or read-only, so it begins empty.
    if sandbox.level == SandboxLevel::Full {
        for (name, path) in found(config, CACHES) {
            lend(sandbox, name, path, Access::Cache)?;
        }
    }
    for (name, path) in found(config, SETTINGS) {
        if let Ok(mut settings) = fs::read_to_string(path) {
            if sandbox.proxy_address().is_some() {
                settings = without_proxy(&settings);
            }
            fs::write(place_in_home(sandbox, name)?, without_secrets(&settings))?;
        }
    }
    keep_cargos_path(sandbox, config);
    Ok(())
}

/// Those that the user's own settings name. A project's do not count, since a worker can write them.
pub fn mirrors(config: &Config) -> Vec<Destination> {
    let files = found(config, SETTINGS).into_iter().map(|(_, path)| path).chain(SYSTEM_SETTINGS.map(PathBuf::from));
    let mut settings: Vec<_> = files.filter_map(|path| fs::read_to_string(path).ok()).collect();
    for (name, value) in variables::harmless(config) {
        settings.push(format!("{}={}", name.display(), value.display()));
    }
    settings.iter().flat_map(|text| mirrors_in(text)).collect()
}

/// Never a folder that holds the home, or one of ours.
fn offer_each(sandbox: &mut Sandbox, config: &Config, paths: impl IntoIterator<Item = PathBuf>) {
    let ours = [config.state_dir.clone(), config.worktree_dir()];
    for path in paths {
        let holds_home = path.parent().is_none() || real_home(config).is_some_and(|home| home.starts_with(&path));
        if !holds_home && !ours.iter().any(|folder| path.starts_with(folder)) {
            sandbox.offer(path);
        }
    }
}

/// A folder of the `PATH`, and what its programs need.
fn installation_around(folder: PathBuf, config: &Config) -> Vec<PathBuf> {
    let Some(prefix) = folder.parent() else { return Vec::new() };
    if folder.ends_with("node_modules/.bin") {
        return vec![prefix.to_owned()];
    }
    // These hold the data of all kinds of programs.
    let is_shared = Some(prefix) == real_home(config) || prefix.ends_with(".local");
    let mut paths = vec![folder.clone()];
    if folder.ends_with("bin") && !is_shared {
        paths.extend(BESIDE_PROGRAMS.map(|name| prefix.join(name)));
    }
    paths
}

/// Those of the list that exist, each with its real place.
fn found(config: &Config, list: &'static str) -> Vec<(&'static str, PathBuf)> {
    let places = list.split(' ').filter_map(|name| Some((name, place_of(config, name)?)));
    places.filter(|(_, path)| path.exists()).collect()
}

fn place_of(config: &Config, name: &str) -> Option<PathBuf> {
    let moved = MOVED_BY.iter().find_map(|(folder, variable)| {
        let rest = Path::new(name).strip_prefix(folder).ok()?;
        Some(Path::new(config.variable(variable)?).join(rest))
    });
    moved.or_else(|| Some(real_home(config)?.join(name)))
}

fn lend(sandbox: &mut Sandbox, name: &str, path: PathBuf, access: Access) -> io::Result<()> {
    std::os::unix::fs::symlink(&path, place_in_home(sandbox, name)?)?;
    sandbox.mounts.offer(path, access);
    Ok(())
}

fn place_in_home(sandbox: &Sandbox, name: &str) -> io::Result<PathBuf> {
    let path = sandbox.home().join(name);
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    Ok(path)
}

/// cargo builds every dependency again if the path of its sources has changed.
fn keep_cargos_path(sandbox: &mut Sandbox, config: &Config) {
    let Some(real) = place_of(config, ".cargo").filter(|real| real.is_dir()) else { return };
    let private = sandbox.private.join("cargo");
    if sandbox.level != SandboxLevel::Full || fs::create_dir(&private).is_err() {
        return;
    }
    sandbox.mounts.offer(real.clone(), Access::WriteFrom(private));
    for name in ["config.toml", "config"] {
        sandbox.mounts.offer(real.join(name), Access::ReadFrom(sandbox.home().join(".cargo").join(name)));
    }
    sandbox.set_variable("CARGO_HOME", real);
}
