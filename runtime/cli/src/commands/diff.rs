use std::io::IsTerminal;

use lemon_omp_present::{patch, phrases};
use lemon_omp_protocol::api::{ChangedFile, SessionRef, TaskState, params};

use crate::exit::CommandError;
use crate::format::{self, BAD, BOLD, GOOD, WARN};
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, ExitStatus, several};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A task's name, a session id, or a unique prefix; several with --stat
    #[arg(required = true, value_name = "ID")]
    ids: Vec<SessionRef>,
    /// Only the files, and how many lines changed
    #[arg(long)]
    stat: bool,
}

impl DiffArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        match &self.ids[..] {
            [id] => self.show_one(context, id).await,
            ids if self.stat => show_several(context, ids).await,
            _ => Err(CommandError::usage("a patch is of one task; add --stat to see several")),
        }
    }

    async fn show_one(&self, context: &CommandContext, id: &SessionRef) -> CommandResult {
        let screen = context.screen;
        let client = context.connect().await?;
        let changes = client.call(params::Diff { id: id.clone(), stat: Some(self.stat) }).await?;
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
        } else if !changes.files.is_empty() && !screen.json {
            screen.remark(match client.call(params::Get { id: id.clone() }).await?.task {
                Some(task) if task.state == TaskState::Ready => format!("to land it: lemon-omp land {id}"),
                Some(task) => task.summary(),
                None => format!("to merge exactly this: lemon-omp merge {id} --state {}", changes.state),
            });
        }
        Ok(ExitStatus::Done)
    }
}

async fn show_several(context: &CommandContext, ids: &[SessionRef]) -> CommandResult {
    let client = context.connect().await?;
    let mut outcomes = Vec::new();
    for id in ids {
        outcomes.push((id.clone(), client.call(params::Diff { id: id.clone(), stat: Some(true) }).await));
    }
    several::report(context.screen, &outcomes, |id, changes| {
        let mut parts = vec![if changes.files.is_empty() { "no changes".to_owned() } else { stat(&changes.files) }];
        parts.extend(phrases::conflicts(changes).map(|conflicts| format::paint(WARN, conflicts)));
        parts.push(format::left_out(&changes.left_out));
        format::block(format::paint(BOLD, id), "  ", &parts.join("\n"))
    })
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
