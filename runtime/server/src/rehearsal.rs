//! Before a restart parks anything, the new program is run once to say whether it could take over.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use lemon_omp_actors::Supervisor;
use lemon_omp_http::HttpListener;
use lemon_omp_protocol::api::{Code, Result, failure};
use lemon_omp_settings::{Flags, Inputs, NetworkSettings};
use serde::{Deserialize, Serialize};

use crate::fleet;
use crate::socket::UnixSocket;

/// It may have to give up on a fleet's servers.
const TIMEOUT: Duration = Duration::from_secs(30);

/// What the new program finds taken, and will be free for it.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunningDaemon {
    pub state_dir: PathBuf,
    pub socket: PathBuf,
    pub ports: Vec<u16>,
}

impl std::str::FromStr for RunningDaemon {
    type Err = serde_json::Error;

    fn from_str(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }
}

/// In the running daemon. `command` is how the new program would be started.
pub async fn run(mut command: Command, running: &RunningDaemon) -> Result<()> {
    let program = Path::new(command.get_program()).display().to_string();
    command.arg(format!("--rehearse={}", serde_json::to_string(running).map_err(failure)?));
    let verdict = match output_of(command).await {
        Ok(output) => serde_json::from_slice(&output.stdout).map_err(|_| last_words(&output)),
        Err(error) => Err(error.to_string()),
    };
    let verdict: Result<()> = verdict.unwrap_or_else(|cause| {
        Err(failure(format!("{program} does not run as a daemon: {cause}")).hint("install lemon-omp there again"))
    });
    verdict.map_err(|cause| {
        let refusal = Code::RestartRefused.error(format!("the daemon goes on as it was, because {cause}"));
        refusal.hint(cause.details.hint.as_deref().unwrap_or("mend that, and restart again"))
    })
}

async fn output_of(command: Command) -> io::Result<Output> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let child = crate::blocking(move || command.spawn()).await?;
    tokio::time::timeout(TIMEOUT, child.wait_with_output()).await?
}

fn last_words(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    stderr.lines().next().map_or_else(|| output.status.to_string(), str::to_owned)
}

/// In the new program. The verdict goes to stdout.
pub async fn perform(state_dir: &Path, flags: &Flags, running: &RunningDaemon) -> Result<()> {
    let verdict = try_settings(state_dir, flags, running).await;
    let json = serde_json::to_vec(&verdict).map_err(failure)?;
    io::stdout().write_all(&json).map_err(failure)
}

async fn try_settings(state_dir: &Path, flags: &Flags, running: &RunningDaemon) -> Result<()> {
    if state_dir != running.state_dir {
        return Err(failure(format!("the new daemon would use {} as its state folder", state_dir.display()))
            .hint("the folder that it was started in is gone; stop it, and start it with absolute paths"));
    }
    let settings = Inputs::read(state_dir, flags)?.settings()?;
    Supervisor::check_ledger(state_dir).map_err(failure)?;
    try_listeners(&settings.network, running)?;
    if let Some(path) = settings.group_socket.filter(|path| *path != running.socket) {
        UnixSocket::listen(path, true, None).await?;
    }
    fleet::FleetConnection::try_settings(&settings.fleet, settings.config.host_name).await
}

fn try_listeners(network: &NetworkSettings, running: &RunningDaemon) -> Result<()> {
    let free = |address: SocketAddr| {
        if running.ports.contains(&address.port()) { SocketAddr::new(address.ip(), 0) } else { address }
    };
    if network.listen.is_some_and(|address| address.port() != 0) && network.listen == network.metrics_listen {
        return Err(failure("listen and metrics_listen are the same address"));
    }
    if let Some(address) = network.listen {
        HttpListener::for_api(free(address), network)?;
    }
    if let Some(address) = network.metrics_listen {
        HttpListener::plain(free(address))?;
    }
    Ok(())
}
