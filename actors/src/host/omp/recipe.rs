//! The command line and the files that an omp is started with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lemon_omp_protocol::omp::bridge::Setup;
use lemon_omp_protocol::sandbox::SandboxSettings;

use super::storage::Storage;
use super::workspace_code::Guard;
use super::{Installed, Plan, bridge, unwritable};
use crate::api::script::{Manifest, Options};
use crate::api::{Data, ModelSelector, Result, SandboxLevel, Snapshot};
use crate::host::git::Workspace;
use crate::host::keeper::Program;
use crate::host::{Config, Scratch, history, sandbox};

/// Two that are equal give workers that can stand for each other.
#[derive(Clone, PartialEq)]
pub struct Recipe {
    pub omp: PathBuf,
    pub cwd: String,
    pub manifest: Arc<Manifest>,
    pub has_client: bool,
    /// Set where omp must ask for approvals.
    pub guard: Option<Guard>,
    pub workspace: Workspace,
    pub(super) storage: Storage,
    pub(super) model: Option<ModelSelector>,
    arguments: Vec<OsString>,
    environment_digest: String,
    sandbox: SandboxSettings,
}

impl Recipe {
    /// It blocks: it also installs the bridge, and makes the folder that the session will be stored in.
    pub fn new(
        config: &Config,
        plan: &Plan,
        session: &Snapshot,
        manifest: Arc<Manifest>,
        has_client: bool,
    ) -> Result<Self> {
        history::put_away_earlier(&config.state_dir, &session.id, plan.stored.as_deref())
            .map_err(unwritable(plan.stored.as_deref().unwrap_or(&config.state_dir)))?;
        let scripts_model = manifest.options.model.as_ref().filter(|_| plan.stored.is_none());
        let model = plan.model_in_use.as_ref().or(plan.model.as_ref()).or(scripts_model);
        Ok(Self {
            omp: Installed::find_blocking(config)?.path,
            cwd: session.cwd.clone(),
            storage: Storage::new(config, plan)?,
            arguments: arguments(config, plan, session, model)?,
            model: model.cloned(),
            manifest,
            has_client,
            guard: None,
            workspace: Workspace::default(),
            environment_digest: config.environment_digest(),
            sandbox: config.sandbox.clone(),
        })
    }

    /// It lacks the arguments of `storage`, which depend on the sandbox. With it comes the folder of the files that it
    /// names, which must last as long as omp. It blocks.
    pub(super) fn program(&self, config: &Config) -> Result<(Program, Option<Scratch>)> {
        let program = match &self.guard {
            Some(guard) => guard.program(config, &self.omp, Path::new(&self.cwd)),
            None => Program::new(config, &self.omp, Path::new(&self.cwd)),
        };
        let program = program.arguments(&self.arguments);
        if !self.has_client && *self.manifest == Manifest::default() {
            return Ok((program, None));
        }
        let folder = Scratch::new_blocking(&config.state_dir).map_err(unwritable(&config.state_dir))?;
        let overlay = folder.path().join("config.yml");
        write(&overlay, Data::of(&limits(&self.manifest.options)))?;
        let setup = folder.path().join("bridge.json");
        // For a confined omp, the gateway has the provider.
        let is_confined = sandbox::level_in_force(config)? != SandboxLevel::Off;
        let manifest = if is_confined { &self.manifest.without_provider() } else { &*self.manifest };
        write(&setup, Data::of(&Setup { manifest, has_client: self.has_client }))?;
        let program = program.arguments([Path::new("--config"), &overlay]).variable("LEMON_OMP_BRIDGE_SETUP", setup);
        Ok((program, Some(folder)))
    }
}

fn write(path: &Path, content: Data) -> Result<()> {
    std::fs::write(path, content.json().get()).map_err(unwritable(path))
}

/// In omp's terms. It reads some of them only once, as it starts.
fn limits(options: &Options) -> BTreeMap<&str, BTreeMap<&str, f64>> {
    let number = |limit: Option<NonZeroU64>| limit.map(|limit| limit.get() as f64);
    let output = number(options.output_limit);
    let half_of_output = output.map(|kilobytes| kilobytes / 2.0);
    let limits = [
        ("read", "defaultLimit", number(options.read_limit)),
        ("tools", "maxTimeout", number(options.bash_timeout)),
        ("tools", "artifactSpillThreshold", output),
        ("tools", "artifactHeadBytes", half_of_output),
        ("tools", "artifactTailBytes", half_of_output),
    ];
    let mut overlay = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (group, name, value) in limits {
        if let Some(value) = value {
            overlay.entry(group).or_default().insert(name, value);
        }
    }
    overlay
}

fn arguments(config: &Config, plan: &Plan, session: &Snapshot, model: Option<&ModelSelector>) -> Result<Vec<OsString>> {
    let mut arguments = Vec::new();
    let mut add = |flag: &str, value: &dyn AsRef<OsStr>| arguments.extend([flag.into(), value.as_ref().to_owned()]);
    add("--mode", &"rpc");
    // Without it, omp leaves a home folder for a temporary one.
    add("--cwd", &session.cwd);
    add("--extension", &bridge::install(&config.state_dir)?);
    add("--lemon-bridge", &if plan.is_mode_chosen { "chosen" } else { "default" });
    if let Some(model) = model {
        add("--model", &&**model);
    }
    if let Some(level) = plan.thinking {
        add("--thinking", &level.as_str());
    }
    if let Some(mode) = session.approval_mode {
        add("--approval-mode", &mode.as_str());
    }
    if !config.extensions {
        arguments.push("--no-extensions".into());
    }
    Ok(arguments)
}
