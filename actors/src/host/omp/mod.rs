//! Finding omp, and starting it.

mod bridge;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroU64;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lemon_omp_protocol::omp::bridge::Setup;
use lemon_omp_protocol::omp::install_command;
use lemon_omp_protocol::session::History;
use tempfile::TempDir;
use tokio::io::AsyncWrite;
use tokio::process::Child;

use crate::api::script::{Manifest, Options};
use crate::api::{Code, Data, Error, ModelSelector, Result, Snapshot};
use crate::invocation::Plan;
use crate::keeper::{Lifeline, Program};
use crate::{Config, SessionDir, driver, folders};

pub use bridge::check as check_bridge;

/// Looks each time, so omp may be installed or replaced while the supervisor runs.
pub fn locate(config: &Config) -> Result<PathBuf> {
    which::which_in(&config.omp, config.variable("PATH"), "/").map_err(|_| {
        let place = if config.omp.is_absolute() { "is no executable file" } else { "is not on the PATH" };
        Code::NotInstalled
            .error(format!("omp is not installed: {} {place}", config.omp.display()))
            .hint(format!("install it ({}), or set LEMON_OMP_BIN", install_command()))
    })
}

/// All that an omp is started with. Two that are equal give workers that can stand for each other.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub omp: PathBuf,
    pub cwd: String,
    pub manifest: Arc<Manifest>,
    pub has_client: bool,
    arguments: Vec<OsString>,
    environment_digest: String,
}

impl Recipe {
    pub fn new(
        config: &Config,
        plan: &Plan,
        session: &Snapshot,
        manifest: Arc<Manifest>,
        has_client: bool,
    ) -> Result<Self> {
        let model = plan.model.as_ref().or(manifest.options.model.as_ref().filter(|_| plan.stored.is_none()));
        let (omp, arguments) = (locate(config)?, arguments(config, plan, session, model)?);
        Ok(Self {
            omp,
            cwd: session.cwd.clone(),
            manifest,
            has_client,
            arguments,
            environment_digest: config.environment_digest(),
        })
    }

    /// Its keeper leaves its proof in `record`.
    pub fn spawn(&self, config: &Config, record: PathBuf, cgroup: Option<PathBuf>) -> Result<Worker> {
        #[cfg(feature = "faults")]
        if let Some(pretender) = &config.pretender {
            return Ok(pretender.pretend(record));
        }
        let mut program = Program::new(config, &self.omp, Path::new(&self.cwd)).arguments(&self.arguments);
        let mut setup = None;
        if self.has_client || *self.manifest != Manifest::default() {
            let scratch = folders::scratch_dir(&config.state_dir);
            let folder = setup.insert(tempfile::tempdir_in(&scratch).map_err(unwritable(&scratch))?).path();
            let write = |name: &str, content: Data| {
                let path = folder.join(name);
                std::fs::write(&path, content.json().get()).map_err(unwritable(&path)).map(|()| path)
            };
            let overlay = write("config.yml", Data::of(&limits(&self.manifest.options)))?;
            let bridge =
                write("bridge.json", Data::of(&Setup { manifest: &self.manifest, has_client: self.has_client }))?;
            program = program.arguments([Path::new("--config"), &overlay]).variable("LEMON_OMP_BRIDGE_SETUP", bridge);
        }
        let spawn = || {
            let (stdout, far_end) = driver::stdout_pair()?;
            let (mut keeper, lifeline) =
                program.in_cgroup(cgroup).recorded(record.clone()).spawn(OwnedFd::from(far_end).into())?;
            let stdin = Box::new(keeper.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?);
            std::io::Result::Ok(Worker { keeper: Some(keeper), lifeline: Some(lifeline), stdin, stdout, record, setup })
        };
        spawn().map_err(|error| Code::StartupFailed.error(format!("cannot start omp in {}: {error}", self.cwd)))
    }
}

pub type Stdin = Box<dyn AsyncWrite + Send + Unpin>;

/// An omp that has been spawned. Dropping it ends it.
pub struct Worker {
    /// Only a test's pretended omp has none.
    pub keeper: Option<Child>,
    pub lifeline: Option<Lifeline>,
    pub stdin: Stdin,
    pub stdout: UnixStream,
    pub record: PathBuf,
    /// The files that omp was started with, which it may read again.
    pub setup: Option<TempDir>,
}

impl Worker {
    pub fn is_alive(&mut self) -> bool {
        self.keeper.as_mut().is_none_or(|keeper| matches!(keeper.try_wait(), Ok(None)))
    }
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
        ("--extension", Some(bridge::install(config)?.into())),
        ("--lemon-bridge", Some(if plan.is_mode_chosen { "chosen" } else { "default" }.into())),
        ("--model", model.map(|model| (**model).into())),
        ("--thinking", plan.thinking.map(|level| level.as_str().into())),
        ("--approval-mode", session.approval_mode.map(|mode| mode.as_str().into())),
    ];
    let options = options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    Ok(options.chain((!config.extensions).then(|| "--no-extensions".into())).collect())
}
