//! Finding omp, and what it is called with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::session::History;

use crate::api::{Code, Result, Snapshot};
use crate::invocation::Plan;
use crate::{Config, SessionDir, folders};

/// Looks each time, so omp may be installed or replaced while the supervisor runs.
pub fn locate(config: &Config) -> Result<PathBuf> {
    which::which_in(&config.omp, config.variable("PATH"), "/").map_err(|_| {
        let place = if config.omp.is_absolute() { "is no executable file" } else { "is not on the PATH" };
        Code::NotInstalled.error(format!("omp is not installed: {} {place}", config.omp.display())).hint(
            "install it (npm install -g bun @oh-my-pi/pi-coding-agent), or set LEMON_OMP_BIN and run `lemon-omp stop`",
        )
    })
}

/// Also makes the folder that the session will be stored in.
pub fn arguments(config: &Config, plan: &Plan, session: &Snapshot) -> Result<Vec<OsString>> {
    let is_resume = matches!(plan.history, History::Resumed(_));
    let session_dir = match &config.session_dir {
        // The original file goes on where it is.
        _ if is_resume => plan.stored.as_deref().and_then(Path::parent),
        SessionDir::OmpDefault => None,
        SessionDir::Private(folder) => {
            folders::make_private(folder).map_err(|error| {
                let message = format!("cannot make the session folder {}: {error}", folder.display());
                Code::StartupFailed.error(message).hint("set LEMON_OMP_SESSION_DIR to a folder that you can write")
            })?;
            Some(folder.as_path())
        }
    };
    let options: [(&str, Option<OsString>); 9] = [
        ("--mode", Some("rpc".into())),
        // Without it, omp leaves a home folder for a temporary one.
        ("--cwd", Some((&session.cwd).into())),
        ("--session-dir", session_dir.map(Into::into)),
        (if is_resume { "--resume" } else { "--fork" }, plan.stored.as_ref().map(Into::into)),
        ("--extension", Some(install_bridge(config)?.into())),
        ("--lemon-bridge", Some(if plan.is_mode_chosen { "chosen" } else { "default" }.into())),
        ("--model", plan.model.as_deref().map(Into::into)),
        ("--thinking", plan.thinking.map(|level| level.as_str().into())),
        ("--approval-mode", session.approval_mode.map(|mode| mode.as_str().into())),
    ];
    let options = options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    Ok(options.chain((!config.extensions).then(|| "--no-extensions".into())).collect())
}

/// Checked at each start, because a worker could have changed or removed the file.
fn install_bridge(config: &Config) -> Result<PathBuf> {
    const BRIDGE: &str = include_str!("bridge.ts");
    let folder = folders::run_dir(&config.state_dir);
    let path = folder.join("bridge.ts");
    if std::fs::read_to_string(&path).is_ok_and(|installed| installed == BRIDGE) {
        return Ok(path);
    }
    let written = tempfile::NamedTempFile::new_in(folder).and_then(|file| {
        std::fs::write(&file, BRIDGE)?;
        Ok(file.persist(&path)?)
    });
    written
        .map(|_| path.clone())
        .map_err(|error| Code::StartupFailed.error(format!("cannot write {}: {error}", path.display())))
}
