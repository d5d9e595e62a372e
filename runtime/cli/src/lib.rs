//! The command line. Each command turns arguments into operations, and results into text.

mod approver;
mod attach;
mod commands;
mod progress;
mod prompt;
mod screen;
mod table;

use commands::*;
use lemon_omp_protocol::api::Result;
pub use screen::{EXIT_STATUSES, Exit, Outcome, Screen, refuse_usage};
use tokio::sync::mpsc;

use lemon_omp_client::{Client, Events, Target};
use lemon_omp_present::{format, transcript};
use lemon_omp_settings::StateDir;

macro_rules! commands {
    ($($(#[$doc:meta])* $variant:ident($arguments:ty),)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$doc])* $variant($arguments),)*
        }

        impl Command {
            pub async fn run(self, context: &Context) -> Outcome {
                match self {
                    $(Self::$variant(arguments) => Box::pin(arguments.run(context)).await,)*
                }
            }
        }
    };
}

commands! {
    /// Run one turn, show its progress, and print the answer
    Run(run::Run),
    /// Start a session, and leave it running
    Start(start::Start),
    /// Start up to 8 sessions at once, or queue more
    StartMany(start_many::StartMany),
    /// List the open sessions
    List(list::List),
    /// Show all that is known of a session
    Show(show::Show),
    /// Print a line for each change, until the turn ends
    Watch(watch::Watch),
    /// Wait for turns to end
    Wait(wait::Wait),
    /// Print a session's transcript
    Log(log::Log),
    /// Steer a turn, queue a follow-up, or redirect it
    Send(control::Send),
    /// Stop the turn, and keep the session open
    Cancel(control::Cancel),
    /// End a session and every process that it started
    Close(control::Close),
    /// Change a session's model or thinking level
    Configure(control::Configure),
    /// Show the tool calls that wait for approval, with all their arguments
    Approvals(approvals::Approvals),
    /// Let a tool call run
    Approve(approvals::Approve),
    /// Refuse a tool call
    Deny(approvals::Deny),
    /// List or revoke lasting approvals
    Grant(approvals::Grant),
    /// Print the last messages of a subagent
    Subagent(subagent::Subagent),
    /// List the stored sessions of a workspace
    Discover(discover::Discover),
    /// Reopen a stored session
    Resume(resume::Resume),
    /// Show what an isolated worker changed
    Diff(diff::Diff),
    /// Merge an isolated worker's work into its checkout
    Merge(merge::Merge),
    /// Bring an isolated worker's work into this checkout as a branch, from any host
    Fetch(fetch::Fetch),
    /// List the kept worktrees
    Worktrees(worktrees::Worktrees),
    /// Remove a kept worktree and its branch
    Discard(remove::Discard),
    /// Remove the kept worktrees that are merged
    Prune(remove::Prune),
    /// Show what the model calls cost
    Cost(cost::Cost),
    /// List the models that omp can use, cheapest first
    Models(models::Models),
    /// Show whether omp can run, and how many sessions are open
    Status(status::Status),
    /// List the hosts of the fleet
    Hosts(hosts::Hosts),
    /// Evaluate Lisp in the daemon's scripts
    Repl(repl::Repl),
    /// Load the init files again
    Reload(scripts::Reload),
    /// Let a project's .lemon/init.scm run, as it is now
    Trust(scripts::Trust),
    /// List the scripts' settings
    Settings(scripts::Settings),
    /// Print a link that logs a browser in to the web page
    Web(web::Web),
    /// Check omp, its models, git and the folders
    Doctor(doctor::Doctor),
    /// Copy the ledger to a new file, while the daemon runs
    Backup(backup::Backup),
    /// Create, list or revoke tokens for the network
    Token(token::Token),
    /// Call any operation, with JSON in and out
    Call(call::Call),
    /// End the daemon and its sessions
    Stop(stop::Stop),
}

impl Default for Command {
    fn default() -> Self {
        Self::List(list::List::default())
    }
}

pub struct Context {
    pub screen: Screen,
    pub state_dir: StateDir,
}

impl Context {
    fn target(&self) -> Result<Target> {
        Target::find(&self.state_dir)
    }

    async fn connect(&self) -> Result<Client> {
        self.target()?.reach(None, announce_start).await
    }

    async fn connect_with_events(&self) -> Result<(Client, Events)> {
        let (sender, events) = mpsc::unbounded_channel();
        Ok((self.target()?.reach(Some(&sender), announce_start).await?, events))
    }
}

fn announce_start(pid: u32) {
    screen::aside(&format::dim(format!("started the lemon-omp daemon (pid {pid}); `lemon-omp stop` ends it")));
}
