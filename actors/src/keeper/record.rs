//! The keeper's record: a file that is locked while either half lives. Each half that finds itself without
//! descendants appends its child's exit status, so the proof outlives a supervisor that was killed.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use crate::folders;

/// Far above the keeper's own 2.5 s. Only a process that cannot be killed takes this long.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Report {
    /// No descendant is left.
    pub swept: bool,
    pub code: Option<i32>,
    /// A half of the keeper did not finish.
    pub broken: bool,
}

/// The lock is taken here and inherited, so there is no moment at which a keeper runs without it.
pub fn create(path: &Path) -> io::Result<File> {
    let file = folders::open_private(path)?;
    file.set_len(0)?;
    file.try_lock()?;
    Ok(file)
}

pub async fn await_report(path: &Path) -> Report {
    let mut file = match File::open(path) {
        Ok(file) => file,
        // No keeper was ever started.
        Err(error) => return Report { swept: error.kind() == io::ErrorKind::NotFound, ..Report::default() },
    };
    let began = Instant::now();
    // A thread blocked on the lock could not be given up on.
    while file.try_lock().is_err() && began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(2) + began.elapsed() / 20).await;
    }
    let mut text = String::new();
    let _ = (file.read_to_string(&mut text), file.unlock());
    let codes: Vec<i32> = text.lines().filter_map(|line| line.parse().ok()).collect();
    Report { swept: !codes.is_empty(), code: codes.first().copied(), broken: codes.len() < 2 }
}
