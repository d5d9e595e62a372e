//! Taking a step, and finishing or undoing one.
//!
//! ```text
//! take index.lock ─▶ check ─▶ write the files and a new index ─▶ move the branch ─▶ settle
//! ```
//! Moving the branch decides it: `settle` then puts the new index in place, and otherwise takes the files back.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::git::{Change, Checkout, copy_index, path};
use super::{Action, Orders, Outcome, Step, obstacles};

/// Editors and prompts take the lock for a moment all the time.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_PAUSE: Duration = Duration::from_millis(10);

const LOCK: &str = "index.lock";
/// Exists from before the first file is written until the step is settled.
const NEXT_INDEX: &str = "lemon-omp-next-index";

pub fn carry_out(orders: Orders) -> io::Result<Outcome> {
    let checkout = Checkout::open(orders.git, orders.checkout)?;
    // Supervisors take turns by this lock, which ends with its holder. So a step that is found is a dead one's.
    let turn = File::open(&checkout.git_dir)?;
    turn.lock()?;
    if let Some(unfinished) = unfinished_step(&checkout)
        && let Err(error) = settle(&checkout, &unfinished)
    {
        return Ok(Outcome::NotUndone(error.to_string()));
    }
    // What a dead step left if its lock was deleted by hand. It must not pass for a sign that the next one has begun.
    remove_next_index(&checkout)?;
    match orders.action {
        Action::Recover => Ok(Outcome::Clear),
        Action::Try(step) => {
            let is_checked_out = checkout.branch()? == step.branch;
            Ok(obstacles::find(&checkout, &step, is_checked_out)?.unwrap_or(Outcome::Clear))
        }
        Action::Take(step) => take(&checkout, &step),
    }
}

fn unfinished_step(checkout: &Checkout) -> Option<Step> {
    let lock = File::open(checkout.git_dir.join(LOCK)).ok()?;
    serde_json::from_reader(io::BufReader::new(lock)).ok()
}

fn take(checkout: &Checkout, step: &Step) -> io::Result<Outcome> {
    if !lock(checkout, step)? {
        return Ok(Outcome::Locked(checkout.git_dir.join(LOCK)));
    }
    let moved = write_and_move(checkout, step);
    Ok(match (moved, settle(checkout, step)) {
        (_, Err(error)) => Outcome::NotUndone(error.to_string()),
        (Ok(Some(obstacle)), _) => obstacle,
        (Ok(None), Ok(is_checked_out)) => Outcome::Taken { is_checked_out },
        (Err(error), _) => Outcome::Failed(error.to_string()),
    })
}

/// The lock appears with its content, so it can always be told from one of git's.
fn lock(checkout: &Checkout, step: &Step) -> io::Result<bool> {
    let mut draft = tempfile::Builder::new().prefix("lemon-omp-lock").tempfile_in(&checkout.git_dir)?;
    io::Write::write_all(&mut draft, &serde_json::to_vec(step)?)?;
    draft.as_file().sync_data()?;
    let began = Instant::now();
    loop {
        match draft.persist_noclobber(checkout.git_dir.join(LOCK)) {
            Ok(_) => return Ok(true),
            Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => return Err(refused.error),
            Err(_) if began.elapsed() > LOCK_PATIENCE => return Ok(false),
            Err(refused) => draft = refused.file,
        }
        std::thread::sleep(LOCK_PAUSE);
    }
}

/// Returns what kept it from doing so, if anything did.
fn write_and_move(checkout: &Checkout, step: &Step) -> io::Result<Option<Outcome>> {
    let is_checked_out = checkout.branch()? == step.branch;
    if let Some(obstacle) = obstacles::find(checkout, step, is_checked_out)? {
        return Ok(Some(obstacle));
    }
    if is_checked_out {
        let index = checkout.git_dir.join("index");
        let next = checkout.git_dir.join(NEXT_INDEX);
        copy_index(&index, &next)?;
        let writer = checkout.with_index(&next);
        writer.text(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
        writer.text(&["read-tree", "-m", "-u", &step.old, &step.new])?;
    }
    let reference = step.branch.as_deref().unwrap_or("HEAD");
    let moved = checkout.text(&["update-ref", "--no-deref", "-m", &step.reason, reference, &step.new, &step.old]);
    match moved {
        Ok(_) => Ok(None),
        Err(error) => match checkout.resolve(reference)? {
            Some(tip) if tip == step.old => Err(error),
            Some(tip) if tip == step.new => Ok(None),
            _ => Ok(Some(Outcome::Outdated)),
        },
    }
}

/// Makes the index and the files agree with HEAD again, and drops the lock. Returns whether they are the new ones.
fn settle(checkout: &Checkout, step: &Step) -> io::Result<bool> {
    let next = checkout.git_dir.join(NEXT_INDEX);
    let has_begun = next.exists();
    let is_taken = has_begun && checkout.resolve("HEAD")?.as_ref() == Some(&step.new);
    let mut undone = Ok(());
    if is_taken {
        fs::rename(&next, checkout.git_dir.join("index"))?;
        // As after `git merge`, for the post-merge hook and for `git reset ORIG_HEAD`. The step stands without it.
        checkout.text(&["update-ref", "ORIG_HEAD", &step.old]).ok();
    } else if has_begun {
        undone = undo(checkout, step);
        remove_next_index(checkout)?;
    }
    fs::remove_file(checkout.git_dir.join(LOCK))?;
    undone.map(|()| is_taken)
}

fn remove_next_index(checkout: &Checkout) -> io::Result<()> {
    let next = checkout.git_dir.join(NEXT_INDEX);
    [next.with_extension("lock"), next].into_iter().filter(|file| file.exists()).try_for_each(fs::remove_file)
}

/// Takes back only what the step wrote. A file with any other content may be the user's, so it stays and is named.
fn undo(checkout: &Checkout, step: &Step) -> io::Result<()> {
    let changes = checkout.changes(&step.old, &step.new)?;
    let unlike_new = unlike_new(checkout, &changes)?;
    let status = checkout.fields(&["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"])?;
    let unlike_old: BTreeSet<_> = status.iter().map(|row| path(row.get(3..).unwrap_or_default())).collect();
    let mut doubtful = Vec::new();
    for change in &changes {
        let Some((_, object)) = &change.new_entry else { continue };
        let file = checkout.root.join(&change.path);
        let is_untouched = change.is_in_old && !unlike_old.contains(&change.path);
        if is_untouched || !file.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            continue;
        }
        let is_half_written =
            || io::Result::Ok(checkout.feed(&["cat-file", "blob", object], &[])?.starts_with(&fs::read(&file)?));
        if unlike_new.contains(&change.path) && !is_half_written()? {
            doubtful.push(change.path.display().to_string());
            continue;
        }
        fs::remove_file(&file)?;
        for emptied in change.path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            fs::remove_dir(checkout.root.join(emptied)).ok();
        }
    }
    let missing = paths(checkout, &["ls-files", "--deleted", "-z"])?;
    let restored = changes.iter().filter(|change| missing.contains(&change.path));
    let names: Vec<_> = restored.flat_map(|change| [change.path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    checkout.feed(&["checkout-index", "-z", "--stdin"], &names)?;
    match doubtful.is_empty() {
        true => Ok(()),
        false => Err(io::Error::other(format!("these are neither as before nor as merged: {}", doubtful.join(", ")))),
    }
}

fn unlike_new(checkout: &Checkout, changes: &[Change]) -> io::Result<BTreeSet<PathBuf>> {
    let scratch = tempfile::tempdir()?;
    let written = checkout.with_index(&scratch.path().join("index"));
    let mut entries = Vec::new();
    for change in changes {
        if let Some((mode, object)) = &change.new_entry {
            entries
                .extend([format!("{mode} {object}\t").as_bytes(), change.path.as_os_str().as_bytes(), b"\0"].concat());
        }
    }
    written.feed(&["update-index", "-z", "--index-info"], &entries)?;
    written.text(&["update-index", "-q", "--refresh"])?;
    paths(&written, &["diff-files", "--name-only", "-z"])
}

fn paths(checkout: &Checkout, arguments: &[&str]) -> io::Result<BTreeSet<PathBuf>> {
    Ok(checkout.fields(arguments)?.iter().map(|name| path(name)).collect())
}
