use lemon_omp_protocol::project::ProjectSettings;

use super::*;

/// The set-up and the check that the proposed file holds, as the daemon reads it. All programs are installed.
#[track_caller]
fn check(files: &[(&str, &str)], setup: &str, check: &str) {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        write_new(&folder.path().join(path), text).unwrap();
    }
    let paths = files.iter().map(|(path, _)| path.to_string()).collect();
    let text = Proposal::for_project(&ProjectFiles::new(folder.path().to_owned(), paths), &|_| true).to_file();
    let settings = ProjectSettings::parse("config.toml", &text).unwrap();
    assert_eq!([settings.setup.unwrap_or_default(), settings.check.unwrap_or_default()], [setup, check]);
}

const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "vitest"}}"#);
const A_TEST: (&str, &str) = ("tests/test_it.py", "");
const PYTEST: &str = ".venv/bin/python -m pytest -q";

#[test]
fn the_lock_file_chooses_the_package_manager() {
    check(&[PACKAGE], "npm install --no-package-lock", "CI=true npm run test");
    check(&[PACKAGE, ("package-lock.json", "")], "npm ci", "CI=true npm run test");
    check(&[PACKAGE, ("bun.lock", "")], "bun install --frozen-lockfile", "CI=true bun run test");
    check(&[PACKAGE, ("yarn.lock", ""), (".yarnrc.yml", "")], "yarn install --immutable", "CI=true yarn run test");
    let names_npm = ("package.json", r#"{"packageManager": "npm@11.0.0"}"#);
    check(&[names_npm, ("pnpm-lock.yaml", ""), ("package-lock.json", "")], "npm ci", "");
    let fresh = ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#);
    check(&[fresh, ("pnpm-lock.yaml", "")], "pnpm install --frozen-lockfile", "");
}

#[test]
fn python_gets_an_environment_of_its_own_with_what_its_tests_need() {
    let with_group = ("pyproject.toml", "[project]\n[dependency-groups]\ndev = []\ntests = []");
    check(&[with_group, A_TEST, ("uv.lock", "name = \"pytest\"\r\n")], "uv sync --frozen --group tests", PYTEST);
    check(
        &[with_group, A_TEST],
        "python3 -m venv --upgrade-deps .venv && .venv/bin/python -m pip install --quiet -e . --group tests pytest",
        PYTEST,
    );
    check(
        &[("pyproject.toml", "project.optional-dependencies.test = []"), A_TEST],
        "python3 -m venv .venv && .venv/bin/python -m pip install --quiet -e '.[test]' pytest",
        PYTEST,
    );
    check(
        &[("pyproject.toml", "[tool.poetry.group.dev]"), A_TEST, ("poetry.lock", "name = \"pytest\"")],
        "python3 -m venv .venv && VIRTUAL_ENV=$PWD/.venv poetry install --with dev",
        PYTEST,
    );
    check(
        &[("pyproject.toml", "[tool.ruff]"), ("requirements.txt", "django"), ("manage.py", "")],
        "python3 -m venv .venv && .venv/bin/python -m pip install --quiet -r requirements.txt",
        ".venv/bin/python manage.py test",
    );
}

#[test]
fn every_language_is_checked_and_make_only_where_none_is() {
    let makefile = ("Makefile", "test := 1\n.PHONY: test\nlint check: all\n\ttest -f a:b\n");
    check(&[makefile], "", "make check");
    check(&[makefile, ("Cargo.toml", ""), ("go.mod", "")], "", "cargo test --workspace && go test ./...");
    check(&[("README.md", ""), ("package.json", "{")], "", "");
}

#[test]
fn the_folders_at_the_top_count_only_where_the_root_has_no_tests() {
    let parts = [("api/go.mod", ""), ("web/package.json", PACKAGE.1), ("examples/go.mod", ""), ("$(x)/go.mod", "")];
    check(
        &parts,
        "(cd web && npm install --no-package-lock)",
        "(cd api && go test ./...) && (cd web && CI=true npm run test)",
    );
    check(&[&parts[..], &[("Cargo.toml", "")]].concat(), "", "cargo test --workspace");
}
