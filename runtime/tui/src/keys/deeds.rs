//! The keys that land, merge, publish, retry or end work. Each asks first, and names what it will act on.

use lemon_omp_present::card::Card;
use lemon_omp_present::format::{self, BOLD, WARN, paint};
use lemon_omp_present::{phrases, task};
use lemon_omp_protocol::api::params::{Cancel, Close, Discard, Land, Merge, Publish, Retry};
use lemon_omp_protocol::api::{Lane, Loss, Operation, SessionId, Task, TaskState, counted};

use crate::panel::Panel;
use crate::panel::dialog::{Confirm, Modal};
use crate::view::task::{Tab, TaskView};

impl Panel {
    /// The marked tasks, on a board that has any, and else the subject.
    pub(super) fn ask_to_land(&mut self) {
        let chosen: Vec<_> = if self.view.is_none() && !self.list.marked.is_empty() {
            self.list.marked.clone().into_iter().collect()
        } else {
            let Some(task) = self.task_that("land", TaskState::can_land) else { return };
            vec![(task.id, task.work)]
        };
        let work = chosen.iter().filter_map(|(_, work)| work.clone()).collect();
        let mut tasks: Vec<_> = chosen.iter().filter_map(|(id, _)| self.board.card(id)?.task()).collect();
        tasks.sort_by_key(|task| task.added_at);
        if let Some(task) = tasks.iter().find(|task| self.has_unread_work(task)) {
            return self.complain(&unread(task));
        }
        if let Some(task) = tasks.iter().find(|task| !self.drafts.comments(&task.id).is_empty()) {
            return self.complain(&format!("{} has comments; send or remove them first", task.label()));
        }
        let question = match tasks[..] {
            [only] => format!("Land {}?", self.label(&only.id)),
            _ => format!("Land {}?", counted(tasks.len() as u64, "task")),
        };
        let details: Vec<_> = tasks.iter().map(|task| describe_work(task)).collect();
        let ids = tasks.iter().map(|task| task.id.clone().into()).collect();
        let land = Land { ids: Some(ids), work: Some(work), ..Land::default() };
        let deed = |panel: &mut Self| {
            panel.call(land, |panel, queued| {
                for task in queued.tasks {
                    panel.list.marked.remove(&task.id);
                    panel.sent_to_land.push(task.id);
                }
                panel.reload_backlog();
            });
        };
        let confirm = Confirm::new(&question, &details.join("\n"), deed);
        let confirm = tasks.iter().fold(confirm, |confirm, task| confirm.about(&self.board, &task.id));
        self.open(Modal::Confirm(confirm));
    }

    pub(super) fn ask_to_merge(&mut self, id: SessionId) {
        let view = self.view.as_ref().filter(|view| view.tab == Tab::Diff);
        let Some((diff, Ok(state))) = view.and_then(TaskView::shown_diff).map(|diff| (diff, diff.state.parse())) else {
            return self.complain("M merges the diff that is on the screen, and D shows that");
        };
        let target = self.session().and_then(|session| session.worktree.as_ref()?.into.as_deref());
        let question = format!("Merge {} into {}?", self.label(&id), branch(target));
        let details = format!("{}. It is merged at once, and no check is run.", diff.totals);
        let merge = Merge { state: Some(state), ..Merge::new(id.clone().into()) };
        self.ask(&id, &question, &details, merge, |merged| phrases::merged_with_notes(&merged));
    }

    pub(super) fn ask_to_publish(&mut self, id: SessionId) {
        let Some(task) = self.task_that("be published", TaskState::can_land) else { return };
        if self.has_unread_work(&task) {
            return self.complain(&unread(&task));
        }
        let question = format!("Publish {}?", self.label(&id));
        let details = format!("{}\nIt is pushed to your remote, with a pull request.", describe_work(&task));
        let publish = Publish {
            id: id.clone().into(),
            remote: None,
            branch: None,
            forge: None,
            draft: None,
            push_only: None,
            with_setup_files: None,
            work: Some(task.work.unwrap_or_default()),
        };
        self.ask(&id, &question, &details, publish, |published| {
            let notes = published.notes.iter().map(|note| format!("; {note}"));
            [phrases::published(&published)].into_iter().chain(notes).collect()
        });
    }

    pub(super) fn ask_to_retry(&mut self, id: SessionId) {
        if self.task_that("be retried", TaskState::can_retry).is_none() {
            return;
        }
        let label = self.label(&id);
        let details = "It begins again from its prompt, and its work so far stays on a branch. \
                       If a crash or a limit cut it off, it goes on where it was.";
        let retry = Retry { ids: Some(vec![id.clone().into()]), ..Retry::default() };
        self.ask(&id, &format!("Retry {label}?"), details, retry, move |_| format!("retrying {label}"));
    }

    pub(super) fn ask_to_recheck(&mut self, id: SessionId) {
        if self.task_that("be checked again", TaskState::can_recheck).is_none() {
            return;
        }
        let label = self.label(&id);
        let details = "The check runs on its worktree as that is now, with no model call.";
        let retry = Retry { ids: Some(vec![id.clone().into()]), only_check: Some(true), ..Retry::default() };
        self.ask(&id, &format!("Check {label} again?"), details, retry, move |_| format!("checking {label} again"));
    }

    pub(super) fn ask_to_cancel(&mut self, id: SessionId) {
        let label = self.label(&id);
        let (subject, details) = if self.card().is_some_and(|card| card.lane() == Lane::Waiting) {
            (label, "It is taken out of the queue, and dropped.")
        } else {
            (format!("the turn of {label}"), "Its tools, its subagents and the messages that wait are stopped too.")
        };
        let cancel = Cancel { id: id.clone().into() };
        self.ask(&id, &format!("Cancel {subject}?"), details, cancel, move |_| format!("cancelled {subject}"));
    }

    pub(super) fn ask_to_close(&mut self, id: SessionId) {
        let label = self.label(&id);
        let (question, receipt) = match self.card().and_then(Card::task) {
            Some(task) if !task.state.can_drop() => {
                return self.complain(&format!("{label} cannot be dropped in the state {}", task.state));
            }
            Some(_) => (format!("Drop {label}?"), format!("dropped {label}")),
            None => (format!("Close {label}?"), format!("closed {label}")),
        };
        let details = "Its worker ends. A worktree that holds work stays.";
        self.ask(&id, &question, details, Close { id: id.clone().into() }, |_| receipt);
    }

    /// The first call only lists what would be lost.
    pub(super) fn ask_to_discard(&self, id: SessionId) {
        self.call_to_open(Discard { id: id.clone().into(), confirm: None }, move |panel, removal| {
            let label = panel.label(&id);
            let losses: Vec<_> = removal.worktrees.iter().map(describe_loss).collect();
            let details = if losses.is_empty() { "It has no worktree.".to_owned() } else { losses.join("\n") };
            let discard = Discard { id: id.clone().into(), confirm: Some(removal.confirm) };
            panel.ask(&id, &format!("Discard {label}?"), &details, discard, move |_| format!("discarded {label}"));
        });
    }

    /// The subject, if it is a task in a state that allows the deed. Otherwise it says why not.
    fn task_that(&mut self, deed: &str, allows: fn(TaskState) -> bool) -> Option<Task> {
        let card = self.card()?;
        let refusal = match card.task() {
            Some(task) if allows(task.state) => return Some(task.clone()),
            Some(task) => format!("{} cannot {deed} in the state {}", card.label(), task.state),
            None => format!("only a task can {deed}; D shows a session's diff, and there M merges it"),
        };
        self.complain(&refusal);
        None
    }

    fn ask<O: Operation<Output: 'static> + 'static>(
        &mut self,
        id: &SessionId,
        question: &str,
        details: &str,
        params: O,
        receipt: impl FnOnce(O::Output) -> String + Send + 'static,
    ) {
        let deed = |panel: &mut Self| {
            panel.message = format::dim("sending…");
            panel.call(params, |panel, output| {
                panel.say(&receipt(output));
                panel.reload_backlog();
            });
        };
        self.open(Modal::Confirm(Confirm::new(question, details, deed).about(&self.board, id)));
    }
}

fn unread(task: &Task) -> String {
    format!("{} has changed since it was reviewed; D shows it as it is now", task.label())
}

fn branch(name: Option<&str>) -> String {
    name.map_or("its target".to_owned(), format::path)
}

fn describe_work(task: &Task) -> String {
    let mut parts = vec![format!("{} for {}", paint(BOLD, task.label()), branch(task.into.as_deref()))];
    parts.extend(task.diff.map(|size| size.to_string()));
    parts.extend(Card::Task(task, None).check().map(|(tone, words)| paint(tone.style(), words)));
    parts.extend((task.merges == Some(false)).then(|| paint(WARN, "it conflicts")));
    parts.extend(task::mark(task));
    parts.join(" · ")
}

fn describe_loss(loss: &Loss) -> String {
    let mut lines = vec![format!("This removes the branch {} and its worktree.", format::path(&loss.branch))];
    lines.extend(loss.warnings.iter().map(|warning| paint(WARN, warning)));
    let lists =
        [("Commits", &loss.commits), ("Uncommitted files", &loss.uncommitted), ("Ignored files", &loss.ignored)];
    for (kind, items) in lists.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("{kind} that are lost:"));
        lines.extend(items.iter().map(|item| format!("  {}", format::path(item))));
    }
    lines.join("\n")
}
