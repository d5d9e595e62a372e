//! Starting a daemon on demand. Of many commands that race, the one that gets the daemon's lock starts it.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lemon_omp_actors::folders;
use lemon_omp_protocol::api::{Error, Event, Result};
use lemon_omp_settings::endpoint;
use lemon_omp_settings::environment;
use nix::libc;
use tokio::sync::mpsc::UnboundedSender;

use crate::{Client, ErrorBody, Target, unavailable};

/// It may first have to wait for another daemon to stop, and to clean up after one that was killed.
pub const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_LOG_BYTES: u64 = 1 << 20;

struct StartedDaemon {
    process: Child,
    /// Where in the log its own lines begin.
    log_start: usize,
}

pub async fn start(
    target: &Target,
    state_dir: &Path,
    events: Option<&UnboundedSender<Event>>,
    on_start: impl FnOnce(u32),
) -> Result<Client> {
    let unusable = |error: io::Error| {
        unavailable(format!("cannot start a daemon in {}: {error}", state_dir.display()))
            .hint("set LEMON_OMP_STATE_DIR to a folder that you can write")
    };
    let began = Instant::now();
    let mut ours: Option<StartedDaemon> = None;
    while began.elapsed() < START_TIMEOUT {
        if let Some(daemon) = &mut ours {
            let has_exited = daemon.process.try_wait().map_err(unusable)?.is_some();
            if has_exited {
                return Err(why_it_exited(state_dir, daemon.log_start));
            }
        } else if let Some(lock) = endpoint::try_lock(state_dir).map_err(unusable)? {
            ours = Some(spawn(state_dir, lock).map_err(unusable)?);
        }
        tokio::time::sleep(Duration::from_millis(2) + began.elapsed() / 20).await;
        if let Some(client) = target.connect(events).await? {
            if let Some(daemon) = ours {
                on_start(daemon.process.id());
            }
            return Ok(client);
        }
    }
    Err(unavailable("a daemon holds the state folder and does not listen")
        .hint(format!("see {}", endpoint::log(state_dir).display())))
}

fn spawn(state_dir: &Path, lock: File) -> io::Result<StartedDaemon> {
    let log = folders::open_private(&endpoint::log(state_dir))?;
    if log.metadata()?.len() > MAX_LOG_BYTES {
        log.set_len(0)?;
    }
    let log_start = log.metadata()?.len() as usize;
    let mut command = Command::new(environment::installed_program()?);
    command
        .args(["serve", "--on-demand", "--json", "--state-dir"])
        .arg(state_dir)
        .env_clear()
        .envs(environment::for_daemon(std::env::vars_os()))
        .stdin(lock)
        .stdout(Stdio::null())
        .stderr(log);
    // SAFETY: all are plain system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            // Whoever reads a pipe that this command inherited would otherwise wait for the daemon.
            libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
            lemon_omp_actors::keeper::reset_signals()?;
            nix::unistd::setsid()?;
            Ok(())
        })
    };
    Ok(StartedDaemon { process: command.spawn()?, log_start })
}

fn why_it_exited(state_dir: &Path, log_start: usize) -> Error {
    let path = endpoint::log(state_dir);
    let log = std::fs::read(&path).unwrap_or_default();
    let mut lines = log.get(log_start..).unwrap_or_default().rsplit(|&byte| byte == b'\n');
    match lines.find_map(|line| serde_json::from_slice::<ErrorBody>(line).ok()) {
        Some(ErrorBody { error }) => {
            Error { details: error.details.clone(), ..unavailable(format!("the daemon did not start: {error}")) }
        }
        None => unavailable("the daemon did not start").hint(format!("see {}", path.display())),
    }
}

/// Completes once no daemon holds the state folder, or a new one listens there.
pub async fn wait_for_exit(state_dir: &Path) {
    while matches!(endpoint::try_lock(state_dir), Ok(None)) && !endpoint::socket(state_dir).exists() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
