use std::path::Path;

use lemon_omp_actors::SessionDir;
use lemon_omp_client::Client;
use lemon_omp_protocol::api::params::{CheckBridge, CheckSandbox, GetStatus, Models};
use lemon_omp_protocol::api::results::{HostStatus, ModelList, SandboxReport};
use lemon_omp_protocol::api::{Error, Limit, Result, SandboxLevel, counted, failure};
use lemon_omp_protocol::text::Untrusted;
use lemon_omp_settings::{Flags, Inputs};
use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use crate::format::{self, BAD, GOOD, paint};
use crate::hints;
use crate::{CommandContext, CommandResult, ExitStatus};

/// For `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];

#[derive(clap::Args)]
pub struct DoctorArgs {}

#[derive(Default, Serialize)]
struct DoctorReport {
    ok: bool,
    checks: Vec<DoctorCheck>,
}

#[derive(Serialize)]
struct DoctorCheck {
    name: &'static str,
    ok: bool,
    detail: Untrusted,
    cure: Option<Untrusted>,
}

impl DoctorReport {
    fn add(&mut self, name: &'static str, result: Result<String>) {
        self.checks.push(match result {
            Ok(detail) => DoctorCheck { name, ok: true, detail: detail.into(), cure: None },
            Err(error) => {
                DoctorCheck { name, ok: false, cure: hints::reworded(&error).details.hint, detail: error.message }
            }
        });
        self.ok = self.checks.iter().all(|check| check.ok);
    }
}

fn problem(what: impl std::fmt::Display, cure: &str) -> Error {
    failure(what).hint(cure)
}

impl DoctorArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut report = DoctorReport::default();
        if context.target().is_ok_and(|target| target.state_dir().is_some()) {
            check_host(&mut report, &context.state_dir.path);
        }
        match context.connect().await {
            Ok(client) => check_daemon(&mut report, &client).await?,
            Err(error) => report.add("daemon", Err(error)),
        }
        let exit = if report.ok { ExitStatus::Done } else { ExitStatus::Failed };
        context
            .screen
            .verdict(exit, &report, |report| report.checks.iter().map(describe).collect::<Vec<_>>().join("\n"))
    }
}

fn describe(check: &DoctorCheck) -> String {
    let margin = " ".repeat(21);
    let mark = if check.ok { paint(GOOD, "ok  ") } else { paint(BAD, "FAIL") };
    let detail = check.detail.replace('\n', &format!("\n{margin}"));
    let mut text = format!("{mark}  {:15}{detail}", check.name);
    if let Some(cure) = &check.cure {
        text += &format!("\n{margin}cure: {cure}");
    }
    text
}

fn check_host(report: &mut DoctorReport, state_dir: &Path) {
    report.add("state folder", writable(state_dir, "LEMON_OMP_STATE_DIR"));
    match Inputs::read(state_dir, &Flags::default()).and_then(|inputs| inputs.settings()) {
        Ok(settings) => {
            report.add("settings", no_warnings(&settings.warnings));
            if let SessionDir::Private(folder) = &settings.config.session_dir {
                report.add("session folder", writable(folder, "LEMON_OMP_SESSION_DIR"));
            }
        }
        Err(error) if error.details.hint.is_some() => report.add("settings", Err(error)),
        Err(error) => report.add("settings", Err(error.hint("mend that value, or take it out"))),
    }
    report.add("git", git());
}

async fn check_daemon(report: &mut DoctorReport, client: &Client) -> Result<()> {
    let status = client.call(GetStatus {}).await?;
    report.add("daemon", Ok(format!("pid {}, {} of {} sessions open", status.pid, status.live, status.max_sessions)));
    report.add("ledger", super::status::ledger(&status.ledger).map(|()| "sound".to_owned()));
    report.add("sandbox", client.call(CheckSandbox {}).await.map(|found| sandbox(&found)));
    report.add("omp", omp(&status));
    if !status.available {
        return Ok(());
    }
    let list = client.call(Models { limit: Some(Limit::MOST), ..Models::default() }).await;
    let models = list.and_then(|list| usable_models(&list));
    // omp does not start without a model.
    let can_start = models.is_ok();
    report.add("models", models);
    if can_start {
        report.add("bridge", bridge(client).await);
    }
    Ok(())
}

fn no_warnings(warnings: &[String]) -> Result<String> {
    if warnings.is_empty() { Ok("valid".to_owned()) } else { Err(problem(warnings.join("; "), "mend or unset it")) }
}

/// The daemon's text gives a cure after a semicolon, if it knows one.
fn omp(status: &HostStatus) -> Result<String> {
    super::status::omp(status).map_err(|text| match text.rsplit_once("; ") {
        Some((what, cure)) => problem(what, cure),
        None => problem(&text, "reinstall omp"),
    })
}

/// A lesser level is no failure, since the operator's sessions start at any.
fn sandbox(report: &SandboxReport) -> String {
    let mut lines = vec![match report.level {
        SandboxLevel::Full => format!("full: files, processes and the network ({})", report.network),
        SandboxLevel::Files => "files: workers share this host's network and its processes".to_owned(),
        SandboxLevel::Off => "off: workers have all the rights and keys of the daemon's user".to_owned(),
    }];
    if report.level < report.host_level {
        lines.push(format!("the setting `sandbox` asks for that; this host allows {}", report.host_level));
    } else if let Some(obstacle) = &report.obstacle {
        lines.push(obstacle.clone());
        lines.push("docs/security.md shows how to allow `full` on Ubuntu, under systemd and in Docker".to_owned());
    }
    if report.level < report.level_for_owners {
        lines.push("other owners' sessions are refused, unless `sandbox_for_owners` is lowered".to_owned());
    }
    lines.join("\n")
}

fn usable_models(list: &ModelList) -> Result<String> {
    let count = list.models.len();
    if count == 0 {
        let cure = "run `omp` and log in; or export your provider's API key";
        return Err(problem("omp has no model that it can use", cure));
    }
    let bound = if count == usize::from(Limit::<200>::MOST) { "at least " } else { "" };
    Ok(format!("{bound}{} with credentials", counted(count as u64, "model")))
}

async fn bridge(client: &Client) -> Result<String> {
    let report = client.call(CheckBridge {}).await?;
    let can = report.can.iter().map(|what| format!("can {what}"));
    let cannot = report.cannot.iter().map(|what| format!("cannot {what}"));
    let findings = cannot.chain(can).collect::<Vec<_>>().join("\n");
    match report.refusal.zip(report.cure) {
        None => Ok(findings),
        Some((refusal, cure)) => Err(problem(format!("starts are refused: {refusal}\n{findings}"), &cure)),
    }
}

/// One that is not there yet must be possible to make.
fn writable(folder: &Path, variable: &str) -> Result<String> {
    let nearest = folder.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(folder);
    let cause = match access(nearest, AccessFlags::W_OK | AccessFlags::X_OK) {
        _ if !nearest.is_dir() => "is not a folder".to_owned(),
        Err(error) => format!("cannot be written: {}", error.desc()),
        Ok(()) => return Ok(format::path(&folder.to_string_lossy())),
    };
    Err(problem(
        format!("{} {cause}", nearest.display()),
        &format!("mend that, or set {variable} to a folder of yours"),
    ))
}

fn git() -> Result<String> {
    let cure = "install git 2.38 or newer; only isolated workers need it";
    let output = std::process::Command::new("git")
        .arg("--version")
        .output()
        .map_err(|error| problem(format!("git cannot be run: {error}"), cure))?;
    let version = String::from_utf8_lossy(&output.stdout).trim().trim_start_matches("git version ").to_owned();
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers[..] >= OLDEST_GIT[..] { Ok(version) } else { Err(problem(format!("git {version} is too old"), cure)) }
}
