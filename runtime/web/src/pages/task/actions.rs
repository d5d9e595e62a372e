//! What a person can do with a task or a session, besides talking to it.

use lemon_omp_present::card::Card;
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::{Forge, Snapshot, Status, Task};
use maud::{Markup, html};

use crate::pages::cards::landing_ticket;
use crate::pages::history::resume_form;
use crate::pages::widgets::{dialog, field, form, menu, switch};
use crate::pages::{Page, task_url};

impl Page {
    pub(super) fn actions(&self, card: Card, session: &Snapshot) -> Markup {
        let has_worktree = session.worktree.as_ref().is_some_and(|worktree| worktree.kept == Some(true));
        let can_discard = has_worktree && card.task().is_none_or(|task| task.state.can_retry() || task.worktree_kept);
        html! {
            @match card.task() {
                Some(task) => {
                    (delivering(card, task, self.subject.changes.is_loading))
                    @if task.state.can_retry() {
                        (dialog("retrying", "Retry…", &format!("Retry {}", card.label()), retrying(task, has_worktree)))
                    }
                },
                None => (of_session(card, session)),
            }
            @if session.status == Status::Running {
                (form("cancel", &session.id, html! { button data-guarded { "Cancel turn" } }))
            }
            @if can_discard {
                a.button #discard href={ (task_url(&session.id)) "/discard" } { "Discard…" }
            }
            @if card.task().is_some_and(|task| task.state.can_drop()) {
                (closing(card, "Drop…", "Drop", "Its worker ends, and any worktree stays. A reply or a retry takes it up again."))
            }
            @match self.board.next_to_review(Some(&session.id)) {
                Some(next) => a.button.next.primary[!card.lane().needs_person()] #next href=(task_url(next.id())) { "Next to review" },
                None => a.button.next #next href="/omp" { "Back to the board" },
            }
        }
    }
}

fn delivering(card: Card, task: &Task, is_diff_loading: bool) -> Markup {
    let target = task.into.as_deref().map_or("HEAD".to_owned(), format::path);
    html! {
        @if task.state.can_land() && is_diff_loading {
            button.primary #loading disabled { "Loading the diff…" }
        } @else if task.state.can_land() {
            // New work makes it a new form, whose button rests.
            form id={ "land-" (task.work.as_deref().unwrap_or_default()) } method="post" action="/omp/do/land" {
                input type="hidden" name="task" value=(landing_ticket(task));
                button.primary data-guarded { "Land on " (target) }
            }
            (dialog("publishing", "Publish…", &format!("Publish {}", card.label()), publishing(task)))
        }
    }
}

fn of_session(card: Card, session: &Snapshot) -> Markup {
    if !session.status.has_ended() {
        return closing(card, "Close…", "Close", "omp ends with all that it started. A reply opens it again.");
    }
    html! {
        @if session.omp_session_id.is_some() {
            @let fields = resume_form(&session.id, &phrases::workspace(session), session.interrupted);
            (dialog("resuming", "Resume…", &format!("Resume {}", card.label()), fields))
        }
    }
}

fn closing(card: Card, label: &str, verb: &str, consequence: &str) -> Markup {
    let fields = html! { p { (consequence) } div.buttons { button.danger data-guarded { (verb) " it" } } };
    dialog("closing", label, &format!("{verb} {}?", card.label()), form("close", card.id(), fields))
}

fn publishing(task: &Task) -> Markup {
    let fields = html! {
        p { "Pushes the work as a branch, and opens a pull request." }
        input type="hidden" name="work" value=[&task.work];
        div.fields {
            (field("Remote", "remote", "the target's"))
            (field("Branch", "branch", &format!("lemon/{}", task.label())))
            (menu("Forge", "forge", "by the remote's name", Forge::WORDS))
        }
        (switch("Draft", "draft", false, ""))
        (switch("Only push", "push_only", false, "Open no pull request."))
        (switch("With the set-up's files", "with_setup_files", false, "Only if the diff holds no secret."))
        div.buttons { button.primary data-guarded { "Publish" } }
    };
    form("publish", &task.id, fields)
}

fn retrying(task: &Task, has_worktree: bool) -> Markup {
    let fields = html! {
        p {
            "It starts over with its whole prompt and a new budget. " @if has_worktree { "This work stays on a branch. " }
            "If a crash or a limit has cut it off, it goes on from there instead."
        }
        div.buttons {
            button.primary data-guarded { "Retry" }
            @if task.state.can_recheck() && has_worktree { button data-guarded name="only_check" value="true" { "Only check it again" } }
        }
    };
    form("retry", &task.id, fields)
}
