//! The `lemon-omp` binary: the daemon, and the front ends that talk to it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use lemon_omp_cli as cli;
use lemon_omp_settings::StateDir;
use tokio::runtime::Runtime;

/// Starts, watches, steers and cleans up after omp coding agents.
#[derive(Parser)]
#[command(name = "lemon-omp", version, after_help = cli::EXIT_STATUSES)]
struct CommandLine {
    /// Print the result as JSON on stdout, or the error as JSON on stderr
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// The daemon's folder [default: $LEMON_OMP_STATE_DIR, or ~/.lemon/omp]
    #[arg(long, global = true, value_name = "DIR", display_order = 901)]
    state_dir: Option<PathBuf>,
    /// `list` unless given
    #[command(subcommand)]
    command: Option<TopCommand>,
}

#[derive(Subcommand)]
enum TopCommand {
    #[command(flatten)]
    Client(Box<cli::ClientCommand>),
    /// Open the terminal panel
    Tui(lemon_omp_tui::TuiArgs),
    /// Run the daemon in the foreground
    Serve(lemon_omp_server::ServeArgs),
    /// Offer the omp tool to an MCP client on stdio
    Mcp(lemon_omp_mcp::McpArgs),
    /// Be an agent for an editor, over ACP on stdio
    Acp(lemon_omp_acp::AcpArgs),
    /// Run the scripts; the daemon starts this
    #[cfg(feature = "lisp")]
    #[command(hide = true)]
    LispHost(lemon_omp_lisp::LispHostArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
}

/// The program that runs scripts. Its keeper resolves this to the very same build, even after an upgrade.
fn script_host() -> Option<PathBuf> {
    cfg!(feature = "lisp").then(|| "/proc/self/exe".into())
}

fn main() -> ExitCode {
    lemon_omp_actors::keeper::enter();
    let arguments = match CommandLine::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return cli::refuse_usage(&error),
    };
    let screen = cli::Screen { json: arguments.json };
    screen.conclude(run(arguments, screen))
}

fn run(arguments: CommandLine, screen: cli::Screen) -> cli::CommandResult {
    let state_dir = StateDir::find(arguments.state_dir)?;
    // One thread is enough for hundreds of workers, and it spares every frame a hand-over between threads.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let command = arguments.command.unwrap_or(TopCommand::Client(Box::default()));
    let outcome = run_command(command, &runtime, screen, state_dir);
    // A blocking thread may be hashing a worktree that nobody waits for any more.
    runtime.shutdown_background();
    outcome
}

fn run_command(command: TopCommand, runtime: &Runtime, screen: cli::Screen, state_dir: StateDir) -> cli::CommandResult {
    match command {
        TopCommand::Client(command) => {
            return runtime.block_on(command.run(&cli::CommandContext::new(screen, state_dir)));
        }
        TopCommand::Serve(serve) => runtime.block_on(serve.run(state_dir.path, script_host()))?,
        TopCommand::Tui(tui) => runtime.block_on(tui.run(&state_dir))?,
        TopCommand::Mcp(mcp) => runtime.block_on(mcp.run(&state_dir))?,
        TopCommand::Acp(acp) => runtime.block_on(acp.run(&state_dir))?,
        #[cfg(feature = "lisp")]
        TopCommand::LispHost(host) => host.run()?,
        TopCommand::Man { folder } => clap_mangen::generate_to(CommandLine::command(), folder)?,
        TopCommand::Completions { shell } => screen.write(&completions(shell))?,
    }
    Ok(cli::ExitStatus::Done)
}

fn completions(shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "lemon-omp", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
