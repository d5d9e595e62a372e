//! A Python project. Each worktree gets a `.venv` of its own, with its own code installed as editable: in the checkout's
//! environment, or one that is active, the tests would import the checkout's code.

use super::files::ProjectFiles;
use super::proposal::Recipe;

const PYTHON: &str = ".venv/bin/python";
const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "requirements.txt"];
/// The names of the dependencies that tests need, the likeliest first.
const TEST_SETS: [&str; 4] = ["tests", "test", "testing", "dev"];

struct Project<'a> {
    files: &'a ProjectFiles,
    pyproject: toml::Value,
}

/// Where a project lists what its tests need.
enum TestSet {
    Group(&'static str),
    Extra(&'static str),
    PoetryGroup(&'static str),
}

pub fn recipe(files: &ProjectFiles, has_uv: bool) -> Option<Recipe> {
    files.first_of(&MANIFESTS)?;
    let pyproject: toml::Table = files.text("pyproject.toml").parse().unwrap_or_default();
    let project = Project { files, pyproject: pyproject.into() };
    let (program, setup) = if files.has("uv.lock") && has_uv {
        ("uv", project.with_uv())
    } else if files.has("poetry.lock") {
        ("poetry", project.with_poetry())
    } else {
        ("python3", project.with_pip())
    };
    Some(Recipe { program, setup: Some(setup), check: project.check() })
}

impl Project<'_> {
    fn has(&self, keys: &[&str]) -> bool {
        keys.iter().try_fold(&self.pyproject, |table, key| table.get(key)).is_some()
    }

    fn test_set(&self) -> Option<TestSet> {
        TEST_SETS.into_iter().find_map(|name| {
            if self.has(&["dependency-groups", name]) {
                Some(TestSet::Group(name))
            } else if self.has(&["project", "optional-dependencies", name]) {
                Some(TestSet::Extra(name))
            } else {
                self.has(&["tool", "poetry", "group", name]).then_some(TestSet::PoetryGroup(name))
            }
        })
    }

    fn with_uv(&self) -> String {
        let mut command = match self.test_set() {
            Some(TestSet::Group(name)) => format!("uv sync --frozen --group {name}"),
            Some(TestSet::Extra(name)) => format!("uv sync --frozen --extra {name}"),
            Some(TestSet::PoetryGroup(_)) | None => "uv sync --frozen".to_owned(),
        };
        if self.uses_pytest() && !self.locks_pytest("uv.lock") {
            command.push_str(&format!(" && uv pip install --python {PYTHON} pytest"));
        }
        command
    }

    /// Poetry installs into whichever environment is active.
    fn with_poetry(&self) -> String {
        let install = match self.test_set() {
            Some(TestSet::Group(name) | TestSet::PoetryGroup(name)) => format!("poetry install --with {name}"),
            Some(TestSet::Extra(name)) => format!("poetry install --extras {name}"),
            None => "poetry install".to_owned(),
        };
        let mut command = format!("python3 -m venv .venv && VIRTUAL_ENV=$PWD/.venv {install}");
        if self.uses_pytest() && !self.locks_pytest("poetry.lock") {
            command.push_str(&format!(" && {PYTHON} -m pip install --quiet pytest"));
        }
        command
    }

    fn with_pip(&self) -> String {
        let mut make = "python3 -m venv .venv";
        let mut wanted = Vec::new();
        let test_set = self.test_set();
        match test_set {
            Some(TestSet::Extra(name)) => wanted.push(format!("-e '.[{name}]'")),
            _ if self.is_a_package() => wanted.push("-e .".to_owned()),
            _ => {}
        }
        if let Some(TestSet::Group(name)) = test_set {
            // Only a recent pip knows groups.
            make = "python3 -m venv --upgrade-deps .venv";
            wanted.push(format!("--group {name}"));
        }
        wanted.extend(self.requirements().map(|file| format!("-r {file}")));
        if self.uses_pytest() {
            wanted.push("pytest".to_owned());
        }
        if wanted.is_empty() {
            return make.to_owned();
        }
        format!("{make} && {PYTHON} -m pip install --quiet {}", wanted.join(" "))
    }

    /// A `pyproject.toml` may hold nothing but a linter's settings.
    fn is_a_package(&self) -> bool {
        self.has(&["project"]) || self.has(&["build-system"]) || self.files.has("setup.py")
    }

    /// The project's own, and the likeliest of those for tests.
    fn requirements(&self) -> impl Iterator<Item = String> {
        let spellings = |set| {
            [format!("requirements-{set}.txt"), format!("{set}-requirements.txt"), format!("requirements/{set}.txt")]
        };
        let for_tests = TEST_SETS.into_iter().flat_map(spellings).find(|file| self.files.has(file));
        self.files.first_of(&["requirements.txt"]).map(str::to_owned).into_iter().chain(for_tests)
    }

    fn locks_pytest(&self, lock: &str) -> bool {
        self.files.text(lock).lines().any(|line| line == r#"name = "pytest""#)
    }

    fn uses_djangos_runner(&self) -> bool {
        let names_pytest = |file: &str| self.files.text(file).contains("pytest");
        let has_pytest = names_pytest("pyproject.toml") || self.requirements().any(|file| names_pytest(&file));
        self.files.has("manage.py") && !has_pytest
    }

    /// It runs the tests of `unittest` too.
    fn uses_pytest(&self) -> bool {
        let is_test = |name: &str| name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"));
        !self.uses_djangos_runner() && self.files.names().any(is_test)
    }

    fn check(&self) -> Option<String> {
        if self.uses_djangos_runner() {
            return Some(format!("{PYTHON} manage.py test"));
        }
        self.uses_pytest().then(|| format!("{PYTHON} -m pytest -q"))
    }
}
