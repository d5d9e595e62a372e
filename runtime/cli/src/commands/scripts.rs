//! `reload` and `settings`.

use std::path::PathBuf;

use lemon_omp_protocol::api::params;
use lemon_omp_protocol::api::script::Setting;

use crate::format;
use crate::input::folder;
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult};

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
