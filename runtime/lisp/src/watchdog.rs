//! Stops a script that computes for too long, takes too much memory, or has been cancelled.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use steel::steel_vm::ThreadStateController;

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// Native code cannot be interrupted, so after this the process ends.
const GRACE: Duration = Duration::from_secs(3);
const MAX_RESIDENT_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Watchdog {
    state: Mutex<Watched>,
    thread: OnceLock<Thread>,
}

#[derive(Default)]
struct Watched {
    running: Option<ScriptRun>,
    /// Those whose cancel is still on its way to the interpreter's thread.
    cancelled: HashSet<String>,
}

struct ScriptRun {
    job: String,
    began: Instant,
    limit: Duration,
    controller: ThreadStateController,
    interruption: Option<Interruption>,
}

struct Interruption {
    at: Instant,
    /// Worded to follow "the script".
    why: String,
}

pub fn is_too_large() -> bool {
    resident_bytes().is_some_and(|bytes| bytes > MAX_RESIDENT_BYTES)
}

fn resident_bytes() -> Option<u64> {
    let sizes = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    let page_bytes = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).ok()??;
    Some(pages * page_bytes as u64)
}

pub fn give_up(why: &str) -> ! {
    eprintln!("error: {why}");
    std::process::exit(1)
}

impl Watchdog {
    fn state(&self) -> MutexGuard<'_, Watched> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From now on the job is interrupted if it runs, so that the interpreter's thread gets to the cancel.
    pub fn begin_cancel(&self, job: &str) {
        self.state().cancelled.insert(job.to_owned());
    }

    pub fn end_cancel(&self, job: &str) {
        self.state().cancelled.remove(job);
    }

    /// Also returns why `work` was stopped, if it was.
    pub fn guard<T>(
        &self,
        job: &str,
        limit: Duration,
        controller: ThreadStateController,
        work: impl FnOnce() -> T,
    ) -> (T, Option<String>) {
        self.state().running =
            Some(ScriptRun { job: job.to_owned(), began: Instant::now(), limit, controller, interruption: None });
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
        let result = work();
        let Some(run) = self.state().running.take() else { return (result, None) };
        run.controller.resume();
        (result, run.interruption.map(|interruption| interruption.why))
    }

    pub fn watch(&self) -> ! {
        self.thread.get_or_init(thread::current);
        loop {
            thread::sleep(LOOK_INTERVAL);
            if !self.look() {
                thread::park();
            }
        }
    }

    /// Returns whether a script is running.
    fn look(&self) -> bool {
        let Watched { running: Some(run), cancelled } = &mut *self.state() else { return false };
        let why = match &run.interruption {
            Some(Interruption { at, why }) if at.elapsed() > GRACE => {
                give_up(&format!("a script {why}, and could not be interrupted"))
            }
            Some(_) => return true,
            None if cancelled.contains(&run.job) => "was interrupted".to_owned(),
            None if run.began.elapsed() > run.limit => {
                format!("ran for more than {} s (script-time-limit)", run.limit.as_secs())
            }
            None if is_too_large() => format!("took more than {} MiB of memory", MAX_RESIDENT_BYTES >> 20),
            None => return true,
        };
        run.interruption = Some(Interruption { at: Instant::now(), why });
        run.controller.interrupt();
        true
    }
}
