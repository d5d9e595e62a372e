//! Puts the bridge's sources where omp can load them, and tries them out.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lemon_omp_protocol::omp::bridge::{Ability, FromBridge, Hello};
use lemon_omp_protocol::omp::{Decoder, Frame, install_command};

use super::{Installed, unwritable};
use crate::api::results::BridgeReport;
use crate::api::{ApprovalMode, Code, Result};
use crate::host::{Config, blocking, folders};

const CHECK_TIMEOUT: Duration = Duration::from_secs(25);
/// An omp that can hold this mode can hold each.
const STRICTEST: ApprovalMode = ApprovalMode::AlwaysAsk;

macro_rules! sources {
    ($($name:literal)*) => { [$((concat!($name, ".ts"), include_str!(concat!($name, ".ts")))),*] };
}

/// Checked at each start, because a worker could have changed or removed a file. It blocks.
pub fn install(state_dir: &Path) -> Result<PathBuf> {
    let folder = folder(state_dir);
    let sources = sources!("approvals" "capabilities" "channel" "client" "context" "directives" "discovery" "gateway/client" "gateway/main" "gateway/models" "gateway/relay" "gateway/screen" "gateway/tally" "gateway/wire" "index" "messages" "models" "notes" "parking" "provider" "questions" "registry" "settings" "tools" "transcript" "types" "usage" "workspace");
    for (name, source) in sources {
        let path = folder.join(name);
        let is_current = std::fs::read_to_string(&path).is_ok_and(|installed| installed == source);
        if !is_current {
            replace(&path, source).map_err(unwritable(&path))?;
        }
    }
    Ok(folder.join("index.ts"))
}

pub fn folder(state_dir: &Path) -> PathBuf {
    folders::run_dir(state_dir).join("bridge")
}

/// In one step, since another omp may be loading it.
fn replace(path: &Path, source: &str) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    folders::make_private(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    std::fs::write(&file, source)?;
    file.persist(path)?;
    Ok(())
}

/// Runs omp with no input, so that it ends as soon as the bridge has said hello.
pub async fn check(config: &Config, omp: &Installed) -> Result<BridgeReport> {
    let state_dir = config.state_dir.clone();
    let extension = blocking(move || install(&state_dir)).await?;
    let program = omp
        .outside_any_workspace(config)
        .await
        .arguments([
            "--mode",
            "rpc",
            "--no-session",
            "--lemon-bridge",
            "default",
            "--approval-mode",
            STRICTEST.as_str(),
        ])
        .arguments(["--extension".into(), extension])
        .arguments((!config.extensions).then_some("--no-extensions"));
    let output = program.run(&[], CHECK_TIMEOUT).await.map_err(|error| error.to_string());
    let stdout = output.and_then(|output| output.success()).map_err(|cause| {
        Code::StartupFailed.error(format!("omp did not start with the bridge: {cause}")).hint(cure())
    })?;

    let hello = hello_in(&stdout).unwrap_or_default();
    let findings = findings(&hello);
    let listed =
        |wanted| findings.iter().filter(|(_, works)| *works == wanted).map(|(what, _)| what.to_string()).collect();
    let gap = hello.why_not_binding(Some(STRICTEST));
    Ok(BridgeReport {
        can: listed(true),
        cannot: listed(false),
        refusal: gap.map(str::to_owned),
        cure: gap.map(|_| cure()),
    })
}

fn cure() -> String {
    format!("mend omp's settings or extensions, or install the tested omp: {}", install_command())
}

/// All that the bridge tries to do, in words, and whether it can.
fn findings(hello: &Hello) -> Vec<(&'static str, bool)> {
    let guards = [
        ("hold the approval mode", hello.mode.is_some()),
        ("take out a workspace's allow rules", hello.filters_rules),
        ("make subagents ask", hello.gates_subagents),
        ("count every model call", hello.counts_calls),
        ("stop a call at a limit", hello.gates_calls),
    ];
    let abilities = [Ability::Transcript, Ability::Tools, Ability::Completions, Ability::ModelHooks, Ability::Settings];
    let abilities = abilities.map(|ability| (ability.in_words(), hello.abilities.contains(&ability)));
    [guards, abilities].concat()
}

fn hello_in(stdout: &[u8]) -> Option<Hello> {
    let mut frames = Vec::new();
    Decoder::default().feed(stdout, &mut frames);
    frames.into_iter().find_map(|frame| match frame {
        Frame::Bridge(_, FromBridge::Hello(hello)) => Some(hello),
        _ => None,
    })
}
