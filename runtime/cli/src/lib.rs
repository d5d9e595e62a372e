//! The command line. Each command turns arguments into operations, and results into text.

mod approver;
mod attach;
mod commands;
mod exit;
mod hints;
mod input;
mod local_repository;
mod progress;
mod review;
mod sandbox;
mod screen;
mod several;
mod table;
#[cfg(test)]
mod tests;
mod turn;

use std::collections::BTreeMap;
use std::ffi::OsString;

use commands::*;
pub use exit::{CommandResult, EXIT_STATUSES, ExitStatus};
use lemon_omp_client::{Client, EventReceiver, Target};
use lemon_omp_present::{format, transcript};
use lemon_omp_protocol::api::{Operation, Result};
use lemon_omp_settings::StateDir;
pub use screen::{Screen, refuse_usage};
use tokio::sync::mpsc;

macro_rules! commands {
    ($($(#[$doc:meta])* $variant:ident($arguments:ty),)*) => {
        #[derive(clap::Subcommand)]
        pub enum ClientCommand {
            $($(#[$doc])* $variant($arguments),)*
        }

        impl ClientCommand {
            pub async fn run(self, context: &CommandContext) -> CommandResult {
                match self {
                    $(Self::$variant(arguments) => Box::pin(arguments.run(context)).await,)*
                }
            }
        }
    };
}

commands! {
    /// Queue tasks, each in a worktree of its own, and check their work
    Add(add::AddArgs),
    /// Show how each task stands, and what to run next
    Review(commands::review::ReviewArgs),
    /// Land tasks on their branch, through the merge queue
    Land(land::LandArgs),
    /// Start tasks again
    Retry(retry::RetryArgs),
    /// Run one turn, show its progress, and print the answer
    Run(run::RunArgs),
    /// Start a session, and leave it running
    Start(start::StartArgs),
    /// Start up to 8 sessions at once, or queue more
    StartMany(start_many::StartManyArgs),
    /// List the open sessions
    List(list::ListArgs),
    /// Show all that is known of a session or a task
    Show(show::ShowArgs),
    /// Print a line for each change, until the turn ends
    Watch(watch::WatchArgs),
    /// Wait for turns to end, and for tasks to be checked
    Wait(wait::WaitArgs),
    /// Print a session's transcript
    Log(log::LogArgs),
    /// Steer a turn, queue a follow-up, redirect it, or reply to a task that has finished
    Send(control::SendArgs),
    /// Stop the turn, and keep the session open
    Cancel(control::CancelArgs),
    /// End sessions and every process that they started; a task is dropped
    Close(control::CloseArgs),
    /// Change a session's model or thinking level
    Configure(control::ConfigureArgs),
    /// Show the tool calls that wait for approval, with all their arguments
    Approvals(approvals::ApprovalsArgs),
    /// Let a tool call run
    Approve(approvals::ApproveArgs),
    /// Refuse a tool call
    Deny(approvals::DenyArgs),
    /// Answer the model's question, or show it
    Answer(answer::AnswerArgs),
    /// List or revoke lasting approvals
    Grant(grant::GrantArgs),
    /// Print the last messages of a subagent
    Subagent(subagent::SubagentArgs),
    /// List the stored sessions of a workspace
    Discover(discover::DiscoverArgs),
    /// Reopen a stored session
    Resume(resume::ResumeArgs),
    /// Show what an isolated worker changed
    Diff(diff::DiffArgs),
    /// Print a local URL that leads to a worker's own server, such as its dev server
    Port(port::PortArgs),
    /// Merge an isolated worker's work into its checkout
    Merge(merge::MergeArgs),
    /// Push a branch for each task, and open or update its pull request
    Publish(publish::PublishArgs),
    /// Bring an isolated worker's work into this checkout as a branch, from any host
    Fetch(fetch::FetchArgs),
    /// List the kept worktrees
    Worktrees(worktrees::WorktreesArgs),
    /// Remove kept worktrees and their branches; a task is dropped
    Discard(remove::DiscardArgs),
    /// Remove the kept worktrees that are merged, or hold only ignored files
    Prune(remove::PruneArgs),
    /// Hold the queue, and park its running tasks
    Pause(pause::PauseArgs),
    /// Let the queue go on, also where a provider's fault holds it
    Unpause(pause::UnpauseArgs),
    /// Show what the model calls cost
    Cost(cost::CostArgs),
    /// List the models that omp can use, cheapest first
    Models(models::ModelsArgs),
    /// Show whether omp can run, and how many sessions are open
    Status(status::StatusArgs),
    /// List the hosts of the fleet
    Hosts(hosts::HostsArgs),
    /// Evaluate Lisp in the daemon's scripts
    Repl(repl::ReplArgs),
    /// Load the init files again
    Reload(scripts::ReloadArgs),
    /// Propose a project's .lemon/config.toml, with its set-up and its check
    Init(init::InitArgs),
    /// Put a project's .lemon/config.toml and .lemon/init.scm in force, as they are now
    Trust(trust::TrustArgs),
    /// List the scripts' settings
    Settings(scripts::SettingsArgs),
    /// Print a link that logs a browser in to the web page
    Web(web::WebArgs),
    /// Check omp, its models, git and the folders
    Doctor(doctor::DoctorArgs),
    /// Copy the ledger to a new file, while the daemon runs
    Backup(backup::BackupArgs),
    /// Create, list or revoke tokens for the network
    Token(token::TokenArgs),
    /// Call any operation, with JSON in and out
    Call(call::CallArgs),
    /// Put a new program and new settings in force; the sessions go on
    Restart(restart::RestartArgs),
    /// End the daemon and its sessions
    Stop(stop::StopArgs),
}

impl Default for ClientCommand {
    fn default() -> Self {
        Self::List(list::ListArgs::default())
    }
}

pub struct CommandContext {
    pub screen: Screen,
    pub state_dir: StateDir,
    /// Those that its flags stand for.
    variables: BTreeMap<OsString, OsString>,
}

impl CommandContext {
    pub fn new(screen: Screen, state_dir: StateDir) -> Self {
        Self { screen, state_dir, variables: BTreeMap::new() }
    }

    fn target(&self) -> Result<Target> {
        let mut target = Target::find(&self.state_dir)?;
        target.variables.clone_from(&self.variables);
        Ok(target)
    }

    async fn connect(&self) -> Result<Client> {
        self.target()?.connect_or_start(None, announce_start).await
    }

    /// On a connection of its own.
    async fn call<O: Operation>(&self, params: O) -> Result<O::Output> {
        self.connect().await?.call(params).await
    }

    async fn connect_with_events(&self) -> Result<(Client, EventReceiver)> {
        let (sender, events) = mpsc::unbounded_channel();
        let client = self.target()?.connect_or_start(Some(&sender), announce_start).await?;
        Ok((client, events))
    }
}

fn announce_start(pid: u32) {
    let line = format!("started the lemon-omp daemon (pid {pid}); `lemon-omp stop` ends it");
    screen::print_to_stderr(&format::dim(line));
}
