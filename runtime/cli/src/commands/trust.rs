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
    /// Forget all that was trusted there instead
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
            screen.result(&shown, quoted_files)?;
            confirm(screen, "This will run with all your rights. Trust it?", "it was not trusted")?;
        }
        let trusted = client.call(params::Trust { confirm: Some(shown.confirm), ..request }).await?;
        screen.result(&trusted, |trusted| {
            let loaded = own_files(trusted).map(|(path, _)| format!("trusted and loaded {}", format::path(path)));
            let code = trusted.code.iter().map(|file| format!("trusted {}", format::path(&file.path)));
            loaded.chain(code).collect::<Vec<_>>().join("\n")
        })
    }
}

/// Under its path, with nothing hidden.
pub fn quoted_file(path: &str, text: &str) -> String {
    format::block(paint(BOLD, format::path(path)), "│ ", &reveal(text))
}

fn quoted_files(files: &Trusted) -> String {
    let code = files.code.iter().map(|file| (&file.path, &file.text));
    own_files(files).chain(code).map(|(path, text)| quoted_file(path, text)).collect::<Vec<_>>().join("\n")
}

/// The paths and texts of those in `.lemon`.
fn own_files(files: &Trusted) -> impl Iterator<Item = (&String, &String)> {
    let settings = files.settings.iter().map(|file| (&file.path, &file.text));
    settings.chain(files.path.iter().zip(&files.text))
}
