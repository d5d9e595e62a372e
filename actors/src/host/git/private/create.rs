//! Making a private git folder. It gets its name last, so one that exists is whole, and no worker has seen it before.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::exchange::{Agreed, read_outside};
use super::hostile::unless_absent;
use super::refs::{self, UsersRefs};
use super::{Hostile, PrivateGit, index};
use crate::api::{OUR_EMAIL, Result};
use crate::host::git::settings::{Settings, without_credentials};
use crate::host::git::{filters, git_dirs};
use crate::host::sandbox::Doubted;
use crate::host::{Config, beneath, clock, folders};

/// The worker's own settings come after these, and so override them.
const INCLUDE: &str = "[core]\n\tbare = false\n\tlogAllRefUpdates = true\n[include]\n\tpath = ../settings\n";

pub async fn run(config: &Config, private: &PrivateGit, settings: &Settings, doubted: Doubted) -> Result<()> {
    let users_stamp = private.on_disk(|private| Ok(UsersRefs::stamp(private))).await?;
    let users = UsersRefs::read(config, private).await?;
    let format = settings.format();
    private.on_disk(move |private| create(private, &format, users, users_stamp, &doubted)).await
}

fn create(
    private: &PrivateGit,
    format: &str,
    users: UsersRefs,
    users_stamp: String,
    doubted: &Doubted,
) -> io::Result<()> {
    let admin_dir = private.site.admin_dir();
    let common_dir = Path::new(&private.site.repository.common_dir);
    let draft = private.ours().join("unfinished");
    folders::remove(&draft)?;
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "hooks", "info"] {
        fs::create_dir_all(draft.join(folder))?;
    }
    fs::write(private.ours().join("format"), format)?;
    fs::write(draft.join("config"), [format, INCLUDE].concat())?;
    symlink("../../modules", draft.join("modules"))?;

    let mut hooks = git_dirs::hook_files(common_dir, "hooks".as_ref());
    hooks.retain(|hook| hook.extension().is_none_or(|kind| kind != "sample"));
    folders::copy_new(&hooks, |hook| doubted.open(&common_dir.join(hook)), &draft)?;
    folders::copy_new(&["info/exclude", "info/attributes", "shallow"], |name| beneath::open(common_dir, name), &draft)?;
    folders::copy_new(&["info/sparse-checkout"], |name| beneath::open(&admin_dir, name), &draft)?;
    filters::copy_foreign_files(&admin_dir, &draft)?;

    let git_dir = Hostile::open(&draft, &private.ours())?;
    let outside = read_outside(private, &users)?;
    write_refs(&git_dir, &users)?;
    index::hand_in(&admin_dir, &git_dir)?;
    index::remember(private, &git_dir)?;
    outside.operation.write(&git_dir)?;
    private.detach_submodules()?;

    let position = outside.position;
    Agreed { inside: position.clone(), outside: position, users, users_stamp, ..Agreed::default() }.save(private)?;
    fs::rename(draft, private.git_dir())
}

fn write_refs(git_dir: &Hostile, users: &UsersRefs) -> io::Result<()> {
    let all: Vec<_> = users.refs.iter().map(|(name, object)| (name, Some(object))).collect();
    refs::write(git_dir, &all)?;
    for (name, target) in &users.symbolic {
        git_dir.write(name, format!("ref: {target}\n"))?;
    }
    users.head.write(git_dir)?;
    let Some(commit) = &users.head.commit else { return Ok(()) };
    let none = "0".repeat(commit.len());
    let seconds = clock::unix_ms() / 1000;
    git_dir.write("logs/HEAD", format!("{none} {commit} lemon-omp <{OUR_EMAIL}> {seconds} +0000\tworktree\n"))
}

impl PrivateGit {
    /// Only for submodules that no confined worker has seen. It can be repeated.
    pub fn detach_submodules(&self) -> io::Result<()> {
        git_dirs::below(&self.modules()).iter().try_for_each(|git_dir| self.add_linked_paths(detach(git_dir)?))
    }
}

/// A submodule's clone shares files with the user's: objects by hard links, settings by an include, and the LFS store.
/// Gives it its own. Returns what it still reads of the user's.
fn detach(git_dir: &Path) -> io::Result<Vec<PathBuf>> {
    for entry in walkdir::WalkDir::new(git_dir.join("objects")) {
        let entry = entry?;
        if entry.file_type().is_file() && entry.metadata()?.nlink() > 1 {
            let copy = git_dir.join("objects/copy");
            fs::copy(entry.path(), &copy)?;
            fs::rename(copy, entry.path())?;
        }
    }
    let mut lent = Vec::new();
    let mut settings = String::new();
    for line in fs::read_to_string(git_dir.join("config"))?.lines() {
        let value_of = |name: &str| line.strip_prefix(name).map(|value| Path::new(value.trim_matches('"')));
        if let Some(users) = value_of("\tpath = ").filter(|file| file.is_absolute()) {
            let inherited = unless_absent(fs::read_to_string(users))?.unwrap_or_default();
            fs::write(git_dir.join("inherited"), without_credentials(&inherited))?;
            settings.push_str("\tpath = inherited\n");
        } else if let Some(store) = value_of("\tstorage = ") {
            lent.extend(borrow_large_files(git_dir, store)?);
        } else {
            settings.extend([line, "\n"]);
        }
    }
    fs::write(git_dir.join("config"), settings)?;
    Ok(lent)
}

fn borrow_large_files(git_dir: &Path, store: &Path) -> io::Result<Vec<PathBuf>> {
    let (large_files, objects) = (store.join("objects"), store.with_file_name("objects"));
    if !large_files.is_dir() {
        return Ok(Vec::new());
    }
    fs::create_dir_all(git_dir.join("objects/info"))?;
    fs::write(git_dir.join("objects/info/alternates"), format!("{}\n", objects.display()))?;
    Ok(vec![large_files, objects])
}

/// What follows the user's settings, or names a place that may have moved.
pub fn renew(private: &PrivateGit, settings: &Settings) -> io::Result<()> {
    // In place, because a running sandbox has these very files.
    write_if_other(&private.settings_file(), &settings.of_repository())?;
    write_if_other(&private.pointer(), &format!("gitdir: {}\n", private.git_dir().display()))?;
    private.put_back_unless_in_use()?;
    private.require_git_file()?;

    let lender = private.large_file_lender();
    fs::create_dir_all(lender.join("objects"))?;
    fs::create_dir_all(lender.join("lfs"))?;
    fs::write(lender.join("storage"), settings.value("lfs.storage").unwrap_or("lfs"))?;
    unless_absent(fs::remove_file(lender.join("lfs/objects")))?;
    symlink(private.large_file_store()?, lender.join("lfs/objects"))?;

    let lenders = format!("{}/objects\n{}/objects\n", private.site.repository.common_dir, lender.display());
    private.open()?.write("objects/info/alternates", lenders)
}

fn write_if_other(file: &Path, text: &str) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == text.as_bytes()) { Ok(()) } else { fs::write(file, text) }
}
