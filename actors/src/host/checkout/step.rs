//! Taking a step, and finishing or undoing one.
//!
//! ```text
//! take index.lock ─▶ check ─▶ write the files and a new index ─▶ move the branch ─▶ settle
//! ```
//! Moving the branch decides it: `settle` then puts the new index in place, and otherwise takes the files back.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use super::git::Checkout;
use super::undo::undo;
use super::{Action, Outcome, Step, StepRequest, obstacles};
use crate::host::git_plumbing::copy_index;

/// Editors and prompts take the lock for a moment all the time.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_PAUSE: Duration = Duration::from_millis(10);

const LOCK: &str = "index.lock";
/// Exists from before the first file is written until the step is settled.
const NEXT_INDEX: &str = "lemon-omp-next-index";

pub fn carry_out(request: StepRequest) -> io::Result<Outcome> {
    let checkout = Checkout::open(request.git, request.checkout)?;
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
    match request.action {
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
    let is_checked_out = match settle(checkout, step) {
        Ok(is_checked_out) => is_checked_out,
        Err(error) => return Ok(Outcome::NotUndone(error.to_string())),
    };
    Ok(match moved {
        Ok(None) => Outcome::Taken { is_checked_out },
        Ok(Some(obstacle)) => obstacle,
        Err(error) => Outcome::Failed(error.to_string()),
    })
}

/// The lock appears with its content, so it can always be told from one of git's.
fn lock(checkout: &Checkout, step: &Step) -> io::Result<bool> {
    let mut draft = tempfile::Builder::new().prefix("lemon-omp-lock").tempfile_in(&checkout.git_dir)?;
    draft.write_all(&serde_json::to_vec(step)?)?;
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
        writer.run(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
        writer.run(&["read-tree", "-m", "-u", &step.old, &step.new])?;
    }
    let reference = step.reference();
    let command = ["update-ref", "--no-deref", "-m", &step.reason, reference, &step.new, &step.old];
    let Err(error) = checkout.run(&command) else { return Ok(None) };
    match checkout.resolve(reference)? {
        Some(tip) if tip == step.old => Err(error),
        Some(tip) if tip == step.new => Ok(None),
        _ => Ok(Some(Outcome::Outdated)),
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
        set_orig_head(checkout, step);
    } else if has_begun {
        undone = undo(checkout, step);
        remove_next_index(checkout)?;
    }
    fs::remove_file(checkout.git_dir.join(LOCK))?;
    undone?;
    Ok(is_taken)
}

/// As after `git merge`, for the post-merge hook and for `git reset ORIG_HEAD`. The step stands without it.
fn set_orig_head(checkout: &Checkout, step: &Step) {
    if let Err(error) = checkout.run(&["update-ref", "ORIG_HEAD", &step.old]) {
        tracing::debug!(%error, "cannot set ORIG_HEAD");
    }
}

fn remove_next_index(checkout: &Checkout) -> io::Result<()> {
    let next = checkout.git_dir.join(NEXT_INDEX);
    for file in [next.with_extension("lock"), next] {
        if file.exists() {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}
