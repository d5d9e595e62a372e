use std::path::Path;

use lemon_omp_actors::SessionDir;
use lemon_omp_protocol::api::params::{CheckBridge, GetStatus, Models};
use lemon_omp_protocol::api::{Class, Error, Limit, Result, counted};
use lemon_omp_protocol::text::Untrusted;
use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use crate::format::{self, BAD, GOOD, paint};
use crate::{Context, Exit, Outcome};
use lemon_omp_client::Client;
use lemon_omp_settings::{Flags, Settings};

/// For `merge-tree --write-tree`.
const OLDEST_GIT: [u32; 2] = [2, 38];

#[derive(clap::Args)]
pub struct Doctor {}

#[derive(Default, Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: Untrusted,
    cure: Option<Untrusted>,
}

impl Report {
    fn add(&mut self, name: &'static str, result: Result<String>) {
        self.checks.push(match result {
            Ok(detail) => Check { name, ok: true, detail: detail.into(), cure: None },
            Err(error) => Check { name, ok: false, detail: error.message, cure: error.details.hint },
        });
        self.ok = self.checks.iter().all(|check| check.ok);
    }
}

fn problem(what: impl std::fmt::Display, cure: &str) -> Error {
    Class::OperationFailed.error(what).hint(cure)
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Outcome {
        let mut report = Report::default();
        if context.target().is_ok_and(|target| target.state_dir().is_some()) {
            check_host(&mut report, &context.state_dir.path);
        }
        match context.connect().await {
            Ok(client) => check_daemon(&mut report, &client).await?,
            Err(error) => report.add("daemon", Err(error)),
        }
        let line = |check: &Check| {
            let mark = if check.ok { paint(GOOD, "ok  ") } else { paint(BAD, "FAIL") };
            let cure = check.cure.as_ref().map(|cure| format!("\n{:21}cure: {cure}", "")).unwrap_or_default();
            let detail = check.detail.replace('\n', &format!("\n{:21}", ""));
            format!("{mark}  {:15}{detail}{cure}", check.name)
        };
        let exit = if report.ok { Exit::Done } else { Exit::Failed };
        context.screen.verdict(exit, &report, |report| report.checks.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

fn check_host(report: &mut Report, state_dir: &Path) {
    report.add("state folder", writable(state_dir, "LEMON_OMP_STATE_DIR"));
    match Settings::load(state_dir, &Flags::default()) {
        Ok(settings) => {
            let warnings = settings.warnings.join("; ");
            report.add(
                "settings",
                if warnings.is_empty() { Ok("valid".to_owned()) } else { Err(problem(warnings, "mend or unset it")) },
            );
            if let SessionDir::Private(folder) = &settings.config.session_dir {
                report.add("session folder", writable(folder, "LEMON_OMP_SESSION_DIR"));
            }
        }
        Err(error) if error.details.hint.is_some() => report.add("settings", Err(error)),
        Err(error) => report.add("settings", Err(error.hint("mend that value, or take it out"))),
    }
    report.add("git", git());
}

async fn check_daemon(report: &mut Report, client: &Client) -> Result<()> {
    let status = client.call(GetStatus {}).await?;
    report.add("daemon", Ok(format!("pid {}, {} of {} sessions open", status.pid, status.live, status.max_sessions)));
    report.add("ledger", super::status::ledger(&status.ledger).map(|()| "sound".to_owned()));
    report.add(
        "omp",
        super::status::omp(&status).map_err(|text| {
            text.rsplit_once("; ").map_or(problem(&text, "reinstall omp"), |(what, cure)| problem(what, cure))
        }),
    );
    if status.available {
        let models = client.call(Models { limit: Some(Limit::MOST), ..Models::default() }).await;
        // omp does not start without a model.
        let can_start = models.as_ref().is_ok_and(|list| !list.models.is_empty());
        report.add(
            "models",
            models.and_then(|list| match list.models.len() {
                0 => Err(problem(
                    "omp has no model that it can use",
                    "run `omp` and log in; or export your provider's API key",
                )),
                count => Ok(format!(
                    "{}{} with credentials",
                    if count == usize::from(Limit::<200>::MOST) { "at least " } else { "" },
                    counted(count as u64, "model")
                )),
            }),
        );
        if can_start {
            report.add("bridge", bridge(client).await);
        }
    }
    Ok(())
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
