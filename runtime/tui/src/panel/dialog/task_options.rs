//! The options of a new task. They are those of `lemon-omp add`, and are read by the same parser.

use std::path::Path;

use clap::{ArgAction, CommandFactory, Parser};
use lemon_omp_protocol::api::params::NewTask;
use lemon_omp_protocol::api::{Folder, Prompt};
use lemon_omp_protocol::text::Untrusted;
use lemon_omp_settings::options::{PlacementArgs, SessionArgs, TaskArgs, absolute_folder};

pub const APPROVAL_MODE: &str = "approval-mode";

#[derive(Parser)]
#[command(no_binary_name = true)]
struct AddOptions {
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    placement: PlacementArgs,
}

pub struct TaskOption {
    pub name: String,
    pub help: String,
    takes_several: bool,
}

/// Those that take a value. The one switch, for isolation, means nothing to a task.
pub fn all() -> Vec<TaskOption> {
    let describe = |option: &clap::Arg| {
        let takes_several = matches!(option.get_action(), ArgAction::Append);
        let mut help = option.get_help()?.to_string().replace("give it once for each", "several with blanks between");
        let words: Vec<_> = option.get_possible_values().iter().map(|word| word.get_name().to_owned()).collect();
        if !words.is_empty() {
            help += &format!(": {}", words.join(", "));
        }
        Some(TaskOption { name: option.get_long()?.to_owned(), help, takes_several })
    };
    AddOptions::command()
        .get_arguments()
        .filter(|option| option.get_action().takes_values())
        .filter_map(describe)
        .collect()
}

impl TaskOption {
    /// What was typed for it, as a command line would have it.
    pub fn arguments(&self, typed: &str) -> Vec<String> {
        let values = if self.takes_several { typed.split([' ', ',']).collect() } else { vec![typed.trim()] };
        values.into_iter().filter(|value| !value.is_empty()).map(|value| format!("--{}={value}", self.name)).collect()
    }
}

/// The error says which option is at fault.
pub fn task(arguments: Vec<String>, prompt: Prompt, panels_folder: &Folder) -> Result<NewTask, String> {
    let AddOptions { task, session, placement } =
        AddOptions::try_parse_from(arguments).map_err(|error| cause(&error))?;
    let cwd = match placement.workspace {
        Some(_) => None,
        None if session.cwd == Path::new(".") => Some(panels_folder.clone()),
        None => Some(absolute_folder(&session.cwd).map_err(|error| error.to_string())?),
    };
    Ok(NewTask {
        cwd,
        prompt,
        labels: placement.labels(),
        workspace: placement.workspace,
        on: placement.on,
        budget: Some(session.budget.to_budget()),
        model: session.model,
        thinking: session.thinking,
        approval_mode: session.approval_mode,
        base: session.base,
        fallback_model: session.fallback_model,
        name: task.name,
        check: task.check,
        repairs: task.repairs,
        after: Some(task.after),
    })
}

/// Without the usage and the advice that follow it on a command line.
fn cause(error: &clap::Error) -> String {
    let whole = error.to_string();
    let first_paragraph = whole.split("\n\n").next().unwrap_or_default();
    Untrusted::new(first_paragraph.trim_start_matches("error: ")).line(400).replace("'--", "'").replace(" --", " ")
}
