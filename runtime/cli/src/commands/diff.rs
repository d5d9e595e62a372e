use std::io::IsTerminal;

use lemon_omp_present::{patch, phrases};
use lemon_omp_protocol::api::{ChangedFile, SessionRef, params};

use crate::format::{self, BAD, GOOD};
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, ExitStatus};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// Only the files, and how many lines changed
    #[arg(long)]
    stat: bool,
}

impl DiffArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let screen = context.screen;
        let changes = context.call(params::Diff { id: self.id.clone(), stat: Some(self.stat) }).await?;
        match &changes.patch {
            _ if changes.files.is_empty() && !screen.json => screen.note("no changes to merge"),
            // For `git apply`, which needs every byte.
            Some(patch) if !screen.json && !std::io::stdout().is_terminal() => screen.write_raw(patch)?,
            Some(patch) => {
                screen.result(&changes, |_| patch::colour(patch::lines(patch)))?;
            }
            None => {
                screen.result(&changes, |changes| stat(&changes.files))?;
            }
        }
        screen.note(&format::left_out(&changes.left_out));
        if let Some(conflicts) = phrases::conflicts(&changes) {
            screen.warn(conflicts);
        } else if !changes.files.is_empty() {
            screen.remark(format!("to merge exactly this: lemon-omp merge {} --state {}", self.id, changes.state));
        }
        Ok(ExitStatus::Done)
    }
}

pub fn stat(files: &[ChangedFile]) -> String {
    format!("{}\n{}", table(&[], files.iter().map(stat_row)), format::totals(files))
}

fn stat_row(file: &ChangedFile) -> Vec<Cell> {
    let [added, removed] = match file.added.zip(file.removed) {
        Some((added, removed)) => [format!("+{added}"), format!("-{removed}")],
        None => ["binary".to_owned(), String::new()],
    };
    vec![Cell::number(added).style(GOOD), Cell::number(removed).style(BAD), Cell::new(format::path(&file.path))]
}
