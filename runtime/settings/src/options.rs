//! The options of a new session, as every front end's command line takes them.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use lemon_omp_protocol::api::{
    ApprovalMode, Area, BadValue, Budget, Class, Dollars, Folder, Labels, ModelSelector, Result, Revision, SessionRef,
    ShellCommand, Slug, Thinking,
};

use crate::value;

/// Lets help and completion list the choices.
pub fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = BadValue> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words.iter().copied()).try_map(|word| word.parse::<T>())
}

#[derive(clap::Args)]
pub struct SessionArgs {
    /// The folder to work in
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub cwd: PathBuf,
    /// A selector from `lemon-omp models`
    #[arg(long)]
    pub model: Option<ModelSelector>,
    /// How hard the model thinks
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = one_of::<Thinking>(Thinking::WORDS))]
    pub thinking: Option<Thinking>,
    /// Which tool calls need approval
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = one_of::<ApprovalMode>(ApprovalMode::WORDS))]
    pub approval_mode: Option<ApprovalMode>,
    /// Work in a new Git worktree, on a branch of its own
    #[arg(long)]
    pub isolate: bool,
    /// Isolate it, from this branch, tag or commit; a local branch is also the one to merge into
    #[arg(long, value_name = "REF")]
    pub base: Option<Revision>,
    /// A provider/id to move to if the model is withdrawn or keeps failing
    #[arg(long, value_name = "MODEL")]
    pub fallback_model: Option<ModelSelector>,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

impl SessionArgs {
    /// `--base` implies `--isolate`.
    pub fn is_isolated(&self) -> bool {
        self.isolate || self.base.is_some()
    }
}

#[derive(clap::Args)]
pub struct TaskArgs {
    /// A name that works wherever its id does
    #[arg(long)]
    pub name: Option<Slug>,
    /// A shell command that must succeed on its work [default: the project's check]
    #[arg(long, value_name = "CMD")]
    pub check: Option<ShellCommand>,
    /// How often a failed check or a conflict goes back to the worker [default: the project's, or 2]
    #[arg(long, value_name = "N")]
    pub repairs: Option<u32>,
    /// Begin with this task's work once that is ready, and land after it; give it once for each
    #[arg(long, value_name = "TASK")]
    pub after: Vec<SessionRef>,
}

#[derive(clap::Args)]
pub struct PlacementArgs {
    /// Work in this workspace from `lemon-omp hosts`, on a host that has room
    #[arg(long, value_name = "NAME", conflicts_with = "cwd")]
    pub workspace: Option<Slug>,
    /// Only on this host
    #[arg(long, value_name = "HOST", requires = "workspace")]
    pub on: Option<Slug>,
    /// Only on a host with this label; give it once for each
    #[arg(long, value_name = "KEY=VALUE", requires = "workspace", value_parser = value::pair::<Slug, Slug>)]
    pub label: Vec<(Slug, Slug)>,
}

impl PlacementArgs {
    pub fn labels(&self) -> Option<Labels> {
        (!self.label.is_empty()).then(|| self.label.iter().cloned().collect())
    }
}

#[derive(clap::Args)]
pub struct BudgetArgs {
    /// Make no model call once the session has cost this much
    #[arg(long, value_name = "DOLLARS")]
    pub max_cost: Option<Dollars>,
    /// Make none once it has used this many tokens
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<NonZeroU64>,
    /// Make at most this many for each prompt
    #[arg(long, value_name = "N")]
    pub max_turns: Option<NonZeroU64>,
    /// Stop it after this long, such as 30m
    #[arg(long, value_name = "TIME", value_parser = value::milliseconds)]
    pub max_time: Option<NonZeroU64>,
    /// End it if its processes take more memory, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = value::memory)]
    pub max_memory: Option<NonZeroU64>,
}

impl BudgetArgs {
    pub fn to_budget(&self) -> Budget {
        Budget {
            max_cost: self.max_cost,
            max_tokens: self.max_tokens,
            max_turns: self.max_turns,
            max_time_ms: self.max_time,
            max_memory_bytes: self.max_memory,
        }
    }
}

// Where a token or an owner may work. A doc comment would become the help of the commands that take these.
#[derive(clap::Args)]
pub struct AreaOptions {
    /// Let it work only in this folder; repeat it for more [default: this project, and the host's workspaces]
    #[arg(long, value_name = "DIR")]
    folder: Vec<PathBuf>,
    /// Likewise, in this workspace on any host
    #[arg(long, value_name = "NAME")]
    workspace: Vec<Slug>,
    /// Let it work in any folder, the home folder too
    #[arg(long, conflicts_with_all = ["folder", "workspace"])]
    anywhere: bool,
}

impl AreaOptions {
    /// `None` leaves the choice to the daemon.
    pub fn areas(&self) -> Result<Option<Vec<Area>>> {
        if self.anywhere {
            return Ok(Some(vec![Area::anywhere()]));
        }
        let mut areas = Vec::new();
        for folder in &self.folder {
            areas.push(absolute_folder(folder)?.into());
        }
        areas.extend(self.workspace.iter().cloned().map(Area::from));
        Ok((!areas.is_empty()).then_some(areas))
    }
}

/// `path` as the daemon needs it, with `~` expanded.
pub fn absolute_folder(path: &Path) -> Result<Folder> {
    let refusal =
        |cause: &str| Class::InvalidParams.error(format!("cannot use the folder {}: {cause}", path.display()));
    let absolute = value::absolute(path, Path::new(".")).map_err(|cause| refusal(&cause))?;
    let text = absolute.to_str().ok_or_else(|| refusal("it is not UTF-8"))?;
    Folder::try_from(text.to_owned()).map_err(|rule| refusal(&format!("it {rule}")))
}
