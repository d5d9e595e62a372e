//! Running code that a worker could have written: a check, a set-up command, a hook, or the settings of a repository
//! inside its worktree. It gets a sandbox like the worker's, but no model.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lemon_omp_protocol::sandbox::Access;

use super::command::Enclosure;
use super::private::PrivateGit;
use super::settings::Settings;
use super::workspace::{Workspace, furnish_home};
use crate::api::{Code, Network, Result, SandboxLevel};
use crate::host::keeper::Program;
use crate::host::sandbox::proxy::Unattended;
use crate::host::sandbox::{Confined, Doubted, Sandbox};
use crate::host::{Config, blocking};

pub struct Ran<T> {
    pub outcome: T,
    /// A line for each connection that was refused, with the setting that opens it.
    pub refusals: String,
}

impl<T> Ran<T> {
    /// What the command said as it failed, and then the refusals.
    pub fn explain(&self, said: impl std::fmt::Display) -> String {
        format!("{said}\n{}", self.refusals).trim_end().to_owned()
    }
}

impl Workspace {
    /// `run` gets the confined program, and must see it end. It has the network that the settings allow unasked.
    pub async fn run<F: Future>(
        &self,
        config: &Config,
        program: Program,
        run: impl FnOnce(Program) -> F,
    ) -> Result<Ran<F::Output>> {
        if self.is_unconfined() {
            return Ok(Ran { outcome: run(program).await, refusals: String::new() });
        }
        let (workspace, config) = (self.clone(), config.clone());
        let confine = move || {
            let lost = || Code::StartupFailed.error("the host no longer allows a sandbox");
            let mut sandbox = Sandbox::new(&config)?.ok_or_else(lost)?;
            let held = workspace.give_to(&mut sandbox, &config)?;
            sandbox.confine(program).map(|(program, confined)| (program, confined, held))
        };
        let (program, confined, held) = blocking(confine).await?;
        let watcher = Arc::new(Unattended::default());
        let outcome = tokio::select! {
            outcome = run(program) => outcome,
            never = serve_network(&confined, watcher.clone()) => match never {},
        };
        held.release().await;
        Ok(Ran { outcome, refusals: watcher.refusals() })
    }
}

/// If the sandbox could not be set up, the program's own output says why.
async fn serve_network(confined: &Confined, watcher: Arc<Unattended>) -> std::convert::Infallible {
    drop(confined.models_door().await);
    if let Ok(Some(proxy)) = confined.proxy().await {
        proxy.serve(watcher).await;
    }
    std::future::pending().await
}

impl Enclosure for PrivateGit {
    fn confine<'a>(&'a self, config: &'a Config, git: Program) -> BoxFuture<'a, Result<(Program, Option<Confined>)>> {
        for_nested_git(config, self, git).boxed()
    }
}

/// For our git in a repository inside this worktree. Once a worker has been confined there, so is that git, whatever
/// level is set now. Nobody serves its proxy.
async fn for_nested_git(
    config: &Config,
    private: &PrivateGit,
    program: Program,
) -> Result<(Program, Option<Confined>)> {
    if !private.exists().await {
        return Ok((program, None));
    }
    let settings = Settings::read(config, private.site.repository.git(config)).await?;
    let mut config = config.clone();
    config.sandbox.level.take_if(|level| *level == SandboxLevel::Off);
    config.sandbox.network = Network::Public;
    let private = private.clone();
    blocking(move || {
        let Some(mut sandbox) = Sandbox::new(&config)? else {
            return Err(Code::WorktreeFailed
                .error(format!("a confined worker has configured the repositories in {}", private.site.path))
                .hint("run `lemon-omp doctor` to see why this host no longer allows a sandbox for them"));
        };
        furnish_home(&mut sandbox, &config, &settings).map_err(|error| Code::WorktreeFailed.error(error))?;
        // Which folder is the checkout is not known here, and these paths were real when they were noted.
        let doubted = Doubted { folders: vec!["/".into()], except: Vec::new() };
        for path in private.linked_paths() {
            sandbox.lend(path, &doubted);
        }
        // A filter may write, as LFS does.
        sandbox.grant(&private.site.path, Access::Write);
        sandbox.grant(private.modules(), Access::Write);
        sandbox.grant(private.git_file(), Access::Read);
        sandbox.confine(program).map(|(program, confined)| (program, Some(confined)))
    })
    .await
}
