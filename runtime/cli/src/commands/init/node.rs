//! A project with a `package.json`.

use serde::Deserialize;

use super::files::ProjectFiles;
use super::proposal::Recipe;

/// Each lock file, with its program and the install that leaves the file as it is.
const LOCKS: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun", "bun install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
    ("npm-shrinkwrap.json", "npm", "npm ci"),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package {
    scripts: Scripts,
    /// Such as `pnpm@10.4.1`.
    package_manager: String,
}

#[derive(Default, Deserialize)]
struct Scripts {
    test: Option<String>,
}

pub fn recipe(files: &ProjectFiles) -> Option<Recipe> {
    let package: Package = serde_json::from_str(&files.text("package.json")).ok()?;
    let (program, install) = manager(files, &package);
    // `npm init` writes a script that only fails.
    let has_tests = package.scripts.test.is_some_and(|script| !script.contains("no test specified"));
    // Without `CI`, some runners watch the files for ever.
    let check = has_tests.then(|| format!("CI=true {program} run test"));
    Some(Recipe { program, setup: Some(install), check })
}

fn manager(files: &ProjectFiles, package: &Package) -> (&'static str, String) {
    let named = ["npm", "pnpm", "yarn", "bun"].into_iter().find(|name| package.package_manager.starts_with(name));
    let lock = LOCKS.iter().find(|(lock, program, _)| files.has(lock) && named.is_none_or(|named| named == *program));
    match (lock, named) {
        (Some((_, "yarn", _)), _) if files.has(".yarnrc.yml") => ("yarn", "yarn install --immutable".to_owned()),
        (Some((_, program, install)), _) => (program, (*install).to_owned()),
        (None, None | Some("npm")) => ("npm", "npm install --no-package-lock".to_owned()),
        (None, Some(program)) => (program, format!("{program} install")),
    }
}
