//! The keeper's record: a file that is locked while either half lives. Each half that finds itself without
//! descendants appends its child's exit status and its last signal, so the proof outlives a supervisor that was killed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use super::signals::best_effort;
use crate::host::{blocking, folders};

/// Far above the keeper's own 2.5 s. Only a process that cannot be killed takes this long.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Report {
    /// No descendant is left.
    pub swept: bool,
    pub code: Option<i32>,
    /// A half of the keeper did not finish.
    pub broken: bool,
    /// The signals that it had to send.
    pub signals: &'static [&'static str],
}

/// A record whose keeper has not started. If none ever does, it says so to whoever has it open, and is removed.
pub struct NewRecord {
    path: PathBuf,
    file: File,
    has_keeper: bool,
}

impl NewRecord {
    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }

    pub fn leave_to_keeper(mut self) {
        self.has_keeper = true;
    }
}

impl Drop for NewRecord {
    fn drop(&mut self) {
        if !self.has_keeper {
            // A line for each half, with no exit status and no signal.
            best_effort(self.file.write_all(b"- \n- \n"));
            folders::discard_file(&self.path);
        }
    }
}

/// The lock is taken here and inherited, so there is no moment at which a keeper runs without it.
pub fn create(path: &Path) -> io::Result<NewRecord> {
    let file = folders::open_private(path)?;
    file.set_len(0)?;
    // Takes its block now, so that the proof can be written on a full disk.
    (&file).write_all(b"\n")?;
    file.try_lock()?;
    Ok(NewRecord { path: path.to_owned(), file, has_keeper: false })
}

pub async fn await_report(path: &Path) -> Report {
    let path = path.to_owned();
    match blocking(move || File::open(path)).await {
        Ok(file) => await_report_in(file).await,
        // No keeper was ever started.
        Err(error) => Report { swept: error.kind() == io::ErrorKind::NotFound, ..Report::default() },
    }
}

pub async fn await_report_in(file: File) -> Report {
    let began = Instant::now();
    // A thread blocked on the lock could not be given up on.
    while file.try_lock().is_err() && began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(2) + began.elapsed() / 20).await;
    }
    blocking(move || {
        let text = io::read_to_string(&file).unwrap_or_default();
        // Explicit, because a child that is between fork and exec shares the lock.
        if let Err(error) = file.unlock() {
            tracing::warn!(%error, "cannot unlock a keeper's record");
        }
        Report::parse(&text)
    })
    .await
}

impl Report {
    /// The inner half writes first.
    pub(super) fn parse(record: &str) -> Self {
        let lines: Vec<_> = record.lines().filter_map(|line| line.split_once(' ')).collect();
        let signals = match lines.first() {
            Some((_, "SIGKILL")) => &["SIGTERM", "SIGKILL"][..],
            Some((_, "SIGTERM")) => &["SIGTERM"],
            _ => &[],
        };
        Self {
            swept: !lines.is_empty(),
            code: lines.first().and_then(|(code, _)| code.parse().ok()),
            broken: lines.len() < 2,
            signals,
        }
    }
}
