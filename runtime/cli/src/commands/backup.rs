use std::path::PathBuf;

use lemon_omp_protocol::api::{Class, Folder, params};

use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct BackupArgs {
    /// On the daemon's host; it must not exist yet
    file: PathBuf,
}

impl BackupArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let refusal = |cause: String| Class::InvalidParams.error(format!("{}: {cause}", self.file.display()));
        let path = std::path::absolute(&self.file).map_err(|error| refusal(error.to_string()))?;
        let text = path.to_str().ok_or_else(|| refusal("the path is not UTF-8".to_owned()))?;
        let file = text.parse::<Folder>().map_err(|rule| refusal(rule.to_string()))?;
        let done = context.call(params::Backup { file }).await?;
        context.screen.result(&done, |done| format!("copied the ledger to {}", format::path(&done.file)))
    }
}
