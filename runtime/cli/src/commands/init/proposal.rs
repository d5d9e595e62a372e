//! Which commands set a project up and test it, and the file that says so.

use std::collections::BTreeSet;

use super::files::ProjectFiles;
use super::{node, python};

const OTHER_KEYS: &str = r#"# check_timeout = "20min"
# repairs = 2
# target = "main"
# merge = "squash"
# model = "provider/id"
# max_cost = 2
"#;

/// The commands of one language's tools.
pub struct Recipe {
    /// What must be on the PATH.
    pub program: &'static str,
    pub setup: Option<String>,
    pub check: Option<String>,
}

struct Plain {
    /// The project has all of these.
    files: &'static [&'static str],
    program: &'static str,
    setup: Option<&'static str>,
    check: &'static str,
}

/// Tools that a file's name says all about. Of one language's rows, the first that fits is taken.
const PLAIN: &[&[Plain]] = &[
    &[Plain { files: &["Cargo.toml"], program: "cargo", setup: None, check: "cargo test --workspace" }],
    &[Plain { files: &["go.mod"], program: "go", setup: None, check: "go test ./..." }],
    &[Plain { files: &["mix.exs"], program: "mix", setup: Some("mix deps.get"), check: "mix test" }],
    &[
        Plain { files: &["mvnw"], program: "java", setup: None, check: "./mvnw --batch-mode test" },
        Plain { files: &["pom.xml"], program: "mvn", setup: None, check: "mvn --batch-mode test" },
        Plain { files: &["gradlew"], program: "java", setup: None, check: "./gradlew --no-daemon test" },
    ],
    &[
        Plain { files: &["Gemfile", ".rspec"], program: "bundle", setup: BUNDLE, check: "bundle exec rspec" },
        Plain { files: &["Gemfile", "Rakefile"], program: "bundle", setup: BUNDLE, check: "bundle exec rake test" },
    ],
];
const BUNDLE: Option<&str> = Some("bundle install");

pub struct Proposal(Vec<Recipe>);

impl Proposal {
    /// Where nothing at the root runs tests, each folder at the top may be a project of its own.
    pub fn for_project(files: &ProjectFiles, is_installed: &dyn Fn(&str) -> bool) -> Self {
        let mut proposal = Self::for_folder(files, is_installed);
        if proposal.has_check() {
            return proposal;
        }
        for (name, files) in files.subfolders().into_iter().filter(|(name, _)| may_be_a_project(name)) {
            let part = Self::for_folder(&files, is_installed);
            if part.has_check() {
                proposal.0.extend(part.0.into_iter().map(|recipe| recipe.within(name)));
            }
        }
        proposal
    }

    fn for_folder(files: &ProjectFiles, is_installed: &dyn Fn(&str) -> bool) -> Self {
        let mut proposal = Self(PLAIN.iter().filter_map(|rows| plain(files, rows)).collect());
        proposal.0.extend(node::recipe(files));
        proposal.0.extend(python::recipe(files, is_installed("uv")));
        // Beside a language's own tools, a Makefile mostly calls those, and may not use what the set-up has installed.
        if !proposal.has_check() {
            proposal.0.extend(make(files));
        }
        proposal
    }

    pub fn has_check(&self) -> bool {
        self.0.iter().any(|recipe| recipe.check.is_some())
    }

    pub fn programs(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|recipe| recipe.program).collect::<BTreeSet<_>>().into_iter()
    }

    pub fn to_file(&self) -> String {
        let setup = assignment("setup", self.0.iter().filter_map(|recipe| recipe.setup.as_deref()));
        let check = assignment("check", self.0.iter().filter_map(|recipe| recipe.check.as_deref()));
        format!(
            "# The settings of lemon-omp's tasks here. After an edit, run `lemon-omp trust`.\n\n\
             # Prepares each new worktree.\n{setup}\n\n\
             # Must succeed on a task's work before that can land.\n{check}\n\n\
             {OTHER_KEYS}"
        )
    }
}

impl Recipe {
    fn within(self, folder: &str) -> Self {
        let moved = |command: String| format!("(cd {folder} && {command})");
        Self { setup: self.setup.map(moved), check: self.check.map(moved), ..self }
    }
}

fn plain(files: &ProjectFiles, rows: &[Plain]) -> Option<Recipe> {
    let row = rows.iter().find(|row| row.files.iter().all(|path| files.has(path)))?;
    Some(Recipe { program: row.program, setup: row.setup.map(str::to_owned), check: Some(row.check.to_owned()) })
}

fn make(files: &ProjectFiles) -> Option<Recipe> {
    let text = files.text(files.first_of(&["GNUmakefile", "makefile", "Makefile"])?);
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let is_rule = |(before, after): &(&str, &str)| !before.contains('=') && !after.starts_with('=');
    let targets: Vec<_> = rules.filter(is_rule).flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let target = ["test", "check"].into_iter().find(|target| targets.contains(target))?;
    Some(Recipe { program: "make", setup: None, check: Some(format!("make {target}")) })
}

/// Its name must also be safe in a command as it is.
fn may_be_a_project(folder: &str) -> bool {
    let is_plain = folder.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
    let is_aside = ["doc", "docs", "example", "examples", "third_party", "vendor"].contains(&folder);
    is_plain && folder.starts_with(char::is_alphanumeric) && !is_aside
}

/// With no command, it is a comment to fill in.
fn assignment<'a>(key: &str, commands: impl Iterator<Item = &'a str>) -> String {
    match commands.collect::<Vec<_>>().join(" && ") {
        command if command.is_empty() => format!("# {key} = \"\""),
        // A string in JSON is one in TOML too.
        command => format!("{key} = {}", serde_json::Value::from(command)),
    }
}
