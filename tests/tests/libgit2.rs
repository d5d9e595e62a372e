//! Why the product asks the `git` command, and not libgit2, even to find a repository and read its refs and ancestry.
//!
//! If a newer libgit2 makes this test fail by agreeing everywhere, that choice can be made anew.
//! It needs git 2.45 or newer, for reftable.

use std::path::{Path, PathBuf};
use std::process::Command;

/// A repository `repo` with two commits, whose first is tagged `base`.
const START: &str = "git init -q $INIT_OPTIONS repo; cd repo
    git commit -q --allow-empty -m One; git tag base; git commit -q --allow-empty -m Two";

/// Each script runs in `repo`, and ends in the folder to ask about. `HOME` is the caller's, as in the daemon.
const LAYOUTS: [(&str, &str); 12] = [
    ("subfolder", "mkdir sub; cd sub"),
    ("linked worktree", "git worktree add -q ../linked; cd ../linked"),
    ("submodule", "git init -q ../top; cd ../top; git -c protocol.file.allow=always submodule add -q ../repo; cd repo"),
    ("bare", "git clone -q --bare . ../bare; cd ../bare"),
    ("shallow", "git clone -q --depth=1 file://$PWD ../copy; cd ../copy; git fetch -q --depth=1 origin tag base"),
    (
        "partial clone",
        "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../copy; cd ../copy",
    ),
    ("grafts", "git rev-parse HEAD > .git/info/grafts"),
    ("replace refs", "git replace --graft HEAD"),
    ("sha256", "cd ..; rm -rf repo; INIT_OPTIONS=--object-format=sha256; eval \"$START\""),
    ("reftable", "cd ..; rm -rf repo; INIT_OPTIONS=--ref-format=reftable; eval \"$START\""),
    (
        "the caller's safe.bareRepository",
        "git clone -q --bare . ../bare; cd ../bare; git config --global safe.bareRepository explicit",
    ),
    (
        "the caller's GIT_CEILING_DIRECTORIES",
        "mkdir -p ../fence/sub; git clone -q . ../copy; mv ../copy/.git ../fence; cd ../fence/sub",
    ),
];

/// What the product needs to know.
#[derive(Debug, PartialEq)]
struct Answer {
    common_dir: PathBuf,
    head: String,
    is_base_an_ancestor: bool,
}

/// `None` if the script fails.
fn shell(home: &Path, folder: &Path, script: &str) -> Option<String> {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    shell.env("HOME", home).env("START", START).env("GIT_CONFIG_NOSYSTEM", "1");
    shell.env("GIT_CEILING_DIRECTORIES", home.join("fence"));
    let output = shell.output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim_end().to_owned())
}

fn ask_git(home: &Path, folder: &Path) -> Option<Answer> {
    Some(Answer {
        common_dir: shell(home, folder, "git rev-parse --path-format=absolute --git-common-dir")?.into(),
        head: shell(home, folder, "git rev-parse HEAD")?,
        is_base_an_ancestor: shell(home, folder, "git merge-base --is-ancestor base HEAD").is_some(),
    })
}

/// It is told the ceiling. It has no way to take one caller's `HOME`, since its search paths are the process's.
fn ask_libgit2(home: &Path, folder: &Path) -> Result<Answer, git2::Error> {
    let repository = git2::Repository::open_ext(folder, git2::RepositoryOpenFlags::empty(), [home.join("fence")])?;
    let head = repository.revparse_single("HEAD")?.id();
    let base = repository.revparse_single("base")?.id();
    Ok(Answer {
        common_dir: repository.commondir().canonicalize().unwrap(),
        head: head.to_string(),
        is_base_an_ancestor: repository.graph_descendant_of(head, base)?,
    })
}

/// `None` if the two agree.
fn disagreement(layout: &str) -> Option<&'static str> {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().canonicalize().unwrap();
    std::fs::write(home.join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n").unwrap();
    let folder = shell(&home, &home, &format!("{START}\n{layout}\npwd")).expect(layout);
    let by_git = ask_git(&home, folder.as_ref());
    let by_libgit2 = ask_libgit2(&home, folder.as_ref());
    println!("{layout}\n  git: {by_git:?}\n  libgit2: {by_libgit2:?}");
    match (by_git, by_libgit2.ok()) {
        (git, libgit2) if git == libgit2 => None,
        (Some(_), None) => Some("libgit2 cannot read it"),
        (None, Some(_)) => Some("libgit2 reads what git refuses"),
        (Some(git), Some(libgit2)) if git.is_base_an_ancestor != libgit2.is_base_an_ancestor => {
            Some("ancestry differs")
        }
        _ => Some("they find different things"),
    }
}

#[test]
fn libgit2_disagrees_with_git_on_these_layouts_and_no_others() {
    let found: Vec<_> = LAYOUTS.iter().filter_map(|(name, layout)| Some((*name, disagreement(layout)?))).collect();
    let expected =
        [("replace refs", "ancestry differs"), ("the caller's safe.bareRepository", "libgit2 reads what git refuses")];
    assert_eq!(found, expected);
}
