use std::io::IsTerminal;

use lemon_omp_protocol::api::{ChangedFile, SessionRef, params};

use crate::format::{self, BAD, GOOD};
use crate::table::{Cell, table};
use crate::{Context, Exit, Outcome};
use lemon_omp_present::{patch, phrases};

#[derive(clap::Args)]
pub struct Diff {
    /// A session id, or a unique prefix
    id: SessionRef,
    /// Only the files, and how many lines changed
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub async fn run(self, context: &Context) -> Outcome {
        let screen = context.screen;
        let changes =
            context.connect().await?.call(params::Diff { id: self.id.clone(), stat: Some(self.stat) }).await?;
        match &changes.patch {
            _ if changes.files.is_empty() && !screen.json => screen.note("no changes to merge"),
            // For `git apply`, which needs every byte.
            Some(patch) if !screen.json && !std::io::stdout().is_terminal() => screen.write_raw(patch)?,
            Some(patch) => _ = screen.result(&changes, |_| patch::colour(patch::lines(patch)))?,
            None => _ = screen.result(&changes, |changes| stat(&changes.files))?,
        }
        screen.note(&format::left_out(&changes.left_out));
        if let Some(conflicts) = phrases::conflicts(&changes) {
            screen.note(&format::paint(format::WARN, conflicts));
        } else if !changes.files.is_empty() {
            screen.note(&format::dim(format!(
                "to merge exactly this: lemon-omp merge {} --state {}",
                self.id, changes.state
            )));
        }
        Ok(Exit::Done)
    }
}

pub fn stat(files: &[ChangedFile]) -> String {
    let row = |file: &ChangedFile| {
        let (added, removed) = file
            .added
            .zip(file.removed)
            .map_or(("binary".into(), String::new()), |(added, removed)| (format!("+{added}"), format!("-{removed}")));
        vec![Cell::number(added).style(GOOD), Cell::number(removed).style(BAD), Cell::new(format::path(&file.path))]
    };
    format!("{}\n{}", table(&[], files.iter().map(row)), format::totals(files))
}
