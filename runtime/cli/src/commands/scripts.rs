//! `trust`, `reload` and `settings`.

use std::path::PathBuf;

use lemon_omp_protocol::api::params;
use lemon_omp_protocol::api::script::Setting;
use lemon_omp_protocol::text::reveal;

use crate::format::{self, BOLD, paint};
use crate::input::{confirm, folder};
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct TrustArgs {
    /// Any folder of the project
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Stop loading it instead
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
            return screen.result(&revoked, |_| "it is no longer loaded".to_owned());
        }
        let shown = client.call(params::Trust { cwd: cwd.clone(), confirm: None }).await?;
        if !self.yes {
            screen.result(&shown, |file| {
                format::block(paint(BOLD, format::path(&file.path)), "│ ", &reveal(&file.text))
            })?;
            confirm(screen, "It will run with all your rights. Trust it?", "it was not trusted")?;
        }
        let trusted = client.call(params::Trust { cwd, confirm: Some(shown.confirm) }).await?;
        screen.result(&trusted, |file| format!("trusted and loaded {}", format::path(&file.path)))
    }
}

#[derive(clap::Args)]
pub struct ReloadArgs {}

impl ReloadArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let reloaded = context.call(params::Reload {}).await?;
        context.screen.result(&reloaded, |reloaded| match &reloaded.files[..] {
            [] => "there is no init file".to_owned(),
            files => files.iter().map(|path| format!("loaded {}", format::path(path))).collect::<Vec<_>>().join("\n"),
        })
    }
}

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// Any folder of the project whose settings are meant
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
}

impl SettingsArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let params = params::GetSettings { cwd: Some(folder(&self.cwd)?) };
        let list = context.call(params).await?;
        context
            .screen
            .result(&list, |list| table(&["SETTING", "VALUE", "MEANING"], list.settings.iter().map(setting_row)))
    }
}

fn setting_row(setting: &Setting) -> Vec<Cell> {
    vec![Cell::new(&setting.name), Cell::prose(&setting.value), Cell::new(&setting.doc)]
}
