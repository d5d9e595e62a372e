//! `trust`.

use std::path::PathBuf;

use lemon_omp_protocol::api::params;
use lemon_omp_protocol::api::results::Trusted;
use lemon_omp_protocol::text::reveal;

use crate::format::{self, BOLD, paint};
use crate::input::{confirm, folder};
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct TrustArgs {
    /// Any folder of the project
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Forget both files instead
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl TrustArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let cwd = folder(&self.cwd)?;
        let client = context.connect().await?;
        let screen = context.screen;
        if self.revoke {
            let revoked = client.call(params::Distrust { cwd }).await?;
            return screen.result(&revoked, |_| "the project's files are no longer in force".to_owned());
        }
        let request = params::Trust { cwd, confirm: None, only_settings: None };
        let shown = client.call(request.clone()).await?;
        if !self.yes {
            screen.result(&shown, |shown| for_each_file(shown, quoted_file))?;
            confirm(screen, "This will run with all your rights. Trust it?", "it was not trusted")?;
        }
        let trusted = client.call(params::Trust { confirm: Some(shown.confirm), ..request }).await?;
        screen.result(&trusted, |trusted| {
            for_each_file(trusted, |path, _| format!("trusted and loaded {}", format::path(path)))
        })
    }
}

/// Under its path, with nothing hidden.
pub fn quoted_file(path: &str, text: &str) -> String {
    format::block(paint(BOLD, format::path(path)), "│ ", &reveal(text))
}

/// `show` gets a path and a text.
fn for_each_file(files: &Trusted, show: impl Fn(&str, &str) -> String) -> String {
    let settings = files.settings.as_ref().map(|file| show(&file.path, &file.text));
    let script = files.path.as_ref().zip(files.text.as_ref()).map(|(path, text)| show(path, text));
    settings.into_iter().chain(script).collect::<Vec<_>>().join("\n")
}
