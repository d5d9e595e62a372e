//! Finding omp, and what it is called with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::omp::bridge::Setup;
use lemon_omp_protocol::session::{History, Opening};

use crate::api::script::{Manifest, Options};
use crate::api::{Code, Data, Error, ModelSelector, Result, Snapshot};
use crate::invocation::Plan;
use crate::keeper::Program;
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

pub fn program(config: &Config, plan: &Plan, session: &Snapshot, opening: &Opening) -> Result<Program> {
    let Opening { manifest, has_client, .. } = opening;
    let model = plan.model.as_ref().or(manifest.options.model.as_ref().filter(|_| plan.stored.is_none()));
    let program = Program::new(config, locate(config)?, Path::new(&session.cwd))
        .arguments(arguments(config, plan, session, model)?);
    if !has_client && **manifest == Manifest::default() {
        return Ok(program);
    }
    let folder = folders::setup_dir(&config.state_dir, &session.id);
    let write = |name: &str, content: Data| {
        let path = folder.join(name);
        let written = folders::make_private(&folder).and_then(|()| std::fs::write(&path, content.json().get()));
        written.map_err(unwritable(&path)).map(|()| path)
    };
    let overlay = write("config.yml", Data::of(&limits(&manifest.options)))?;
    let setup = write("bridge.json", Data::of(&Setup { manifest, has_client: *has_client }))?;
    Ok(program.arguments([Path::new("--config"), &overlay]).variable("LEMON_OMP_BRIDGE_SETUP", setup))
}

/// In omp's terms. It reads some of them only once, as it starts.
fn limits(options: &Options) -> BTreeMap<&str, BTreeMap<&str, f64>> {
    let whole = |limit: Option<NonZeroU64>| limit.map(|limit| limit.get() as f64);
    let (output, mut overlay) = (whole(options.output_limit), BTreeMap::<_, BTreeMap<_, _>>::new());
    let limits = [
        ("read", "defaultLimit", whole(options.read_limit)),
        ("tools", "maxTimeout", whole(options.bash_timeout)),
        ("tools", "artifactSpillThreshold", output),
        ("tools", "artifactHeadBytes", output.map(|kilobytes| kilobytes / 2.0)),
        ("tools", "artifactTailBytes", output.map(|kilobytes| kilobytes / 2.0)),
    ];
    for (group, name, value) in limits.into_iter().filter_map(|(group, name, value)| Some((group, name, value?))) {
        overlay.entry(group).or_default().insert(name, value);
    }
    overlay
}

fn unwritable(path: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| Code::StartupFailed.error(format!("cannot write {}: {error}", path.display()))
}

/// Also makes the folder that the session will be stored in.
fn arguments(config: &Config, plan: &Plan, session: &Snapshot, model: Option<&ModelSelector>) -> Result<Vec<OsString>> {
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
        ("--model", model.map(|model| (**model).into())),
        ("--thinking", plan.thinking.map(|level| level.as_str().into())),
        ("--approval-mode", session.approval_mode.map(|mode| mode.as_str().into())),
    ];
    let options = options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    Ok(options.chain((!config.extensions).then(|| "--no-extensions".into())).collect())
}

macro_rules! sources {
    ($($name:literal)*) => { [$((concat!($name, ".ts"), include_str!(concat!("bridge/", $name, ".ts")))),*] };
}

/// Checked at each start, because a worker could have changed or removed a file.
fn install_bridge(config: &Config) -> Result<PathBuf> {
    let folder = folders::run_dir(&config.state_dir).join("bridge");
    let sources = sources!("approvals" "channel" "client" "directives" "index" "messages" "models" "provider" "tools" "transcript" "types" "usage");
    for (path, source) in sources.map(|(name, source)| (folder.join(name), source)) {
        if !std::fs::read_to_string(&path).is_ok_and(|installed| installed == source) {
            let write = || {
                folders::make_private(&folder)?;
                let file = tempfile::NamedTempFile::new_in(&folder)?;
                std::fs::write(&file, source)?;
                Ok(file.persist(&path)?)
            };
            write().map_err(unwritable(&path))?;
        }
    }
    Ok(folder.join("index.ts"))
}
