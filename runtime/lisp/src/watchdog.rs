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
    state: Mutex<State>,
    thread: OnceLock<Thread>,
}

#[derive(Default)]
struct State {
    running: Option<Slice>,
    /// Those whose cancel is still on its way to the interpreter's thread.
    cancelled: HashSet<String>,
}

struct Slice {
    job: String,
    began: Instant,
    limit: Duration,
    controller: ThreadStateController,
    stopped: Option<(Instant, String)>,
}

pub fn is_too_large() -> bool {
    let pages =
        std::fs::read_to_string("/proc/self/statm").ok().and_then(|sizes| sizes.split(' ').nth(1)?.parse::<u64>().ok());
    let page_bytes = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(0) as u64;
    pages.is_some_and(|pages| pages * page_bytes > MAX_RESIDENT_BYTES)
}

pub fn give_up(why: &str) -> ! {
    eprintln!("error: {why}");
    std::process::exit(1)
}

impl Watchdog {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_cancelled(&self, job: &str, is_on_its_way: bool) {
        match is_on_its_way {
            true => self.state().cancelled.insert(job.to_owned()),
            false => self.state().cancelled.remove(job),
        };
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
            Some(Slice { job: job.to_owned(), began: Instant::now(), limit, controller, stopped: None });
        self.thread.get().inspect(|thread| thread.unpark());
        let result = work();
        let slice = self.state().running.take().inspect(|slice| slice.controller.resume());
        (result, slice.and_then(|slice| slice.stopped).map(|(_, why)| why))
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
        let State { running: Some(slice), cancelled } = &mut *self.state() else { return false };
        let why = match &slice.stopped {
            Some((at, why)) if at.elapsed() > GRACE => {
                give_up(&format!("a script {why}, and could not be interrupted"))
            }
            Some(_) => return true,
            None if cancelled.contains(&slice.job) => "was interrupted".to_owned(),
            None if slice.began.elapsed() > slice.limit => {
                format!("ran for more than {} s (script-time-limit)", slice.limit.as_secs())
            }
            None if is_too_large() => format!("took more than {} MiB of memory", MAX_RESIDENT_BYTES >> 20),
            None => return true,
        };
        slice.stopped = Some((Instant::now(), why));
        slice.controller.interrupt();
        true
    }
}
