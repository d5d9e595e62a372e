//! The `lemon-omp` binary: the daemon, and the front ends that talk to it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use lemon_omp_cli as cli;

/// Starts, watches, steers and cleans up after omp coding agents.
#[derive(Parser)]
#[command(name = "lemon-omp", version, after_help = cli::EXIT_STATUSES)]
struct Arguments {
    /// Print the result as JSON on stdout, or the error as JSON on stderr
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// The daemon's folder [default: $LEMON_OMP_STATE_DIR, or ~/.lemon/omp]
    #[arg(long, global = true, value_name = "DIR", display_order = 901)]
    state_dir: Option<PathBuf>,
    /// `list` unless given
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(cli::Command),
    /// Open the terminal panel
    Tui(lemon_omp_tui::Tui),
    /// Run the daemon in the foreground
    Serve(lemon_omp_server::Serve),
    /// Offer the omp tool to an MCP client on stdio
    Mcp(lemon_omp_mcp::Mcp),
    /// Be an agent for an editor, over ACP on stdio
    Acp(lemon_omp_acp::Acp),
    /// Run the scripts; the daemon starts this
    #[cfg(feature = "lisp")]
    #[command(hide = true)]
    LispHost(lemon_omp_lisp::Host),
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
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return cli::refuse_usage(&error),
    };
    let screen = cli::Screen { json: arguments.json };
    screen.conclude(run(arguments, screen))
}

fn run(arguments: Arguments, screen: cli::Screen) -> cli::Outcome {
    let state_dir = lemon_omp_settings::state_dir(arguments.state_dir)?;
    // One thread is enough for hundreds of workers, and it spares every frame a hand-over between threads.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match arguments.command.unwrap_or(Command::Client(cli::Command::default())) {
        Command::Client(command) => runtime.block_on(command.run(&cli::Context { screen, state_dir })),
        Command::Serve(serve) => {
            runtime.block_on(serve.run(state_dir.path, script_host())).map(|()| cli::Exit::Done).map_err(Into::into)
        }
        Command::Tui(tui) => runtime.block_on(tui.run(&state_dir)).map(|()| cli::Exit::Done).map_err(Into::into),
        Command::Mcp(mcp) => runtime.block_on(mcp.run(&state_dir)).map(|()| cli::Exit::Done).map_err(Into::into),
        Command::Acp(acp) => runtime.block_on(acp.run(&state_dir)).map(|()| cli::Exit::Done).map_err(Into::into),
        #[cfg(feature = "lisp")]
        Command::LispHost(host) => host.run().map(|()| cli::Exit::Done).map_err(Into::into),
        Command::Man { folder } => {
            clap_mangen::generate_to(Arguments::command(), folder).map(|()| cli::Exit::Done).map_err(Into::into)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lemon-omp", &mut script);
            screen.write(&String::from_utf8_lossy(&script)).map(|()| cli::Exit::Done)
        }
    };
    // A blocking thread may be hashing a worktree that nobody waits for any more.
    runtime.shutdown_background();
    outcome
}
