use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{CommitMessage, Name, SessionRef, params};

use crate::{CommandContext, CommandResult, format};

#[derive(clap::Args)]
pub struct MergeArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// The commit message [default: from the session's title]
    #[arg(long, short, allow_hyphen_values = true)]
    message: Option<CommitMessage>,
    /// Merge only if the work is still as `diff` showed it under this name
    #[arg(long, value_name = "NAME")]
    state: Option<Name>,
}

impl MergeArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let merged = context.call(params::Merge { id: self.id, message: self.message, state: self.state }).await?;
        let exit = context.screen.result(&merged, |merged| match &merged.commit {
            Some(_) => format!("{}\n{}", phrases::merged(merged), super::diff::stat(&merged.files)),
            None => phrases::merged(merged),
        });
        context.screen.note(&format::left_out(&merged.left_out));
        for note in &merged.notes {
            context.screen.warn(note);
        }
        exit
    }
}
