use std::collections::BTreeMap;
use std::path::PathBuf;

use futures_util::StreamExt;
use lemon_omp_client::Client;
use lemon_omp_present::task;
use lemon_omp_protocol::api::params::{Land, Review, WatchTasks};
use lemon_omp_protocol::api::{Error, Folder, Result, SessionRef, Task, TaskState, counted, failure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_tokio::Signals;

use crate::format::{self, GOOD, WARN, paint};
use crate::input::folder;
use crate::{CommandContext, CommandResult, ExitStatus, Screen};

const QUEUE_GOES_ON: &str = "the merge queue goes on without this command; `lemon-omp review --all` shows how it went";
/// More tasks than this are counted in a line of progress, and not named.
const MOST_NAMED: usize = 5;

#[derive(clap::Args)]
pub struct LandArgs {
    /// Tasks' names or ids
    #[arg(value_name = "TASK", required_unless_present = "ready", conflicts_with_all = ["ready", "cwd"])]
    ids: Vec<SessionRef>,
    /// Every task that is ready
    #[arg(long)]
    ready: bool,
    /// With --ready: only those of the repository that holds this folder
    #[arg(long, value_name = "REPO")]
    cwd: Option<PathBuf>,
}

impl LandArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let screen = context.screen;
        let cwd = self.cwd.as_deref().map(folder).transpose()?;
        let client = context.connect().await?;
        let mut list =
            client.call(Land { ids: Some(self.ids), ready: Some(self.ready), cwd: cwd.clone(), work: None }).await?;
        screen.note_unreachable(&list.unreachable);

        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        tokio::select! {
            followed = follow(screen, &client, &mut list.tasks) => followed.map_err(|error| error.hint(QUEUE_GOES_ON))?,
            _ = signals.next() => return Err(failure("stopped waiting").hint(QUEUE_GOES_ON).into()),
        }

        let have_landed = list.unreachable.is_empty() && list.tasks.iter().all(|task| task.state == TaskState::Landed);
        let exit = if have_landed { ExitStatus::Done } else { ExitStatus::Failed };
        let printed = screen.verdict(exit, &list, |list| match &list.tasks[..] {
            [] => "no task is ready to land".to_owned(),
            tasks => tasks.iter().map(outcome).collect::<Vec<_>>().join("\n"),
        });
        if self.ready && !screen.json {
            tell_of_those_held_back(screen, &client, cwd, &list.tasks).await;
        }
        let kept = list.tasks.iter().filter(|task| task.worktree_kept).count() as u64;
        if kept > 0 {
            let worktrees = counted(kept, "worktree");
            screen.note(&format!(
                "kept {worktrees} with more than the work: `lemon-omp prune` removes those with only ignored files, and \
                 `lemon-omp discard TASK` shows the rest, such as a stash, and asks"
            ));
        }
        printed
    }
}

/// Keeps each task current until it has left the merge queue, so that it still says why it left.
async fn follow(screen: Screen, client: &Client, tasks: &mut [Task]) -> Result<()> {
    let ids: Vec<SessionRef> = tasks.iter().map(|task| task.id.clone().into()).collect();
    let mut seen = None;
    let mut before = Vec::new();
    while tasks.iter().any(|task| task.state == TaskState::Landing) {
        for line in progress(&before, tasks) {
            screen.remark(line);
        }
        let watched = client.call(WatchTasks { ids: ids.clone(), seen }).await?;
        watched.require_all_hosts()?;
        seen = Some(watched.seen);
        before = tasks.to_vec();
        let mut now: BTreeMap<_, _> = watched.tasks.into_iter().map(|task| (task.id.clone(), task)).collect();
        for task in tasks.iter_mut().filter(|task| task.state == TaskState::Landing) {
            *task = now.remove(&task.id).ok_or_else(|| Error::no_session(&task.id))?;
        }
    }
    Ok(())
}

/// A line for each thing that has happened in the queue, with the tasks that it has happened to.
fn progress(before: &[Task], now: &[Task]) -> Vec<String> {
    let before: BTreeMap<_, _> = before.iter().map(|task| (&task.id, task)).collect();
    let mut by_news = BTreeMap::<&str, Vec<&str>>::new();
    for task in now {
        let is_news = before.get(&task.id).is_none_or(|earlier| {
            earlier.state == TaskState::Landing && (earlier.state, &earlier.reason) != (task.state, &task.reason)
        });
        if is_news {
            by_news.entry(task.reason.as_deref().unwrap_or(task.state.as_str())).or_default().push(task.label());
        }
    }
    let line = |(news, labels): (&str, Vec<&str>)| match labels.len() {
        ..=MOST_NAMED => format!("{}: {news}", labels.join(", ")),
        count => format!("{count} tasks: {news}"),
    };
    by_news.into_iter().map(line).collect()
}

fn outcome(task: &Task) -> String {
    let name = task.label();
    let reason = task.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    match task.state {
        TaskState::Landed => {
            let target = task.into.as_deref().map_or("HEAD".to_owned(), format::path);
            let commit = task.commit.as_ref().map(|commit| format!(" as {commit:.12}")).unwrap_or_default();
            format!("{name} {} on {target}{commit}{reason}", paint(GOOD, "landed"))
        }
        TaskState::Queued | TaskState::Working | TaskState::Checking | TaskState::Paused => {
            let sent_back = paint(WARN, "was sent back to its worker");
            format!("{name} {sent_back}{reason}; once mended it returns to ready, for you to land again")
        }
        _ => format!("{name} did not land, and is now: {}", task::state(task)),
    }
}

/// `--ready` passes over a task that comes after one that is not ready. The landing stands even if this fails.
async fn tell_of_those_held_back(screen: Screen, client: &Client, cwd: Option<Folder>, taken: &[Task]) {
    let Ok(rest) = client.call(Review { all: None, cwd }).await else { return };
    let is_left = |task: &&Task| task.state == TaskState::Ready && !taken.iter().any(|other| other.id == task.id);
    for task in rest.tasks.iter().filter(is_left) {
        if let Some(earlier) = rest.tasks.iter().find(|earlier| task.after.contains(&earlier.id)) {
            screen.warn(format!("{} is ready, but must wait until {} lands", task.label(), earlier.label()));
        }
    }
}
