//! A task or a session on the board.

use lemon_omp_present::card::Card;
use lemon_omp_protocol::api::{DiffSize, Lane, Task, counted};
use maud::{Markup, html};

use super::task_url;
use super::widgets::{form, pill};

/// What a form sends to land exactly the work that is shown.
pub fn landing_ticket(task: &Task) -> String {
    format!("{} {}", task.id, task.work.as_deref().unwrap_or("none"))
}

pub fn diff_size(size: DiffSize) -> Markup {
    html! { span.size { (counted(size.files, "file")) " " ins { "+" (size.added) } " " del { "−" (size.removed) } } }
}

pub fn card(card: Card, shows_place: bool) -> Markup {
    let task = card.task();
    let (tone, state) = card.state();
    let news = card.news().line(160);
    let unread_work = task.filter(|_| card.lane().needs_person()).and_then(|task| task.work.as_ref());
    html! {
        li.entry id=(card.id()) data-work=[unread_work] {
            @if let Some(task) = task.filter(|task| task.state.can_land()) {
                input type="checkbox" form="land" name="task" value=(landing_ticket(task)) id={ "tick-" (task.work.as_deref().unwrap_or_default()) (task.id) } aria-label={ "Select " (card.label()) };
            }
            div.what {
                a href=(task_url(card.id())) { @if let Some(name) = card.name() { b { (name) } " " } (card.title()) }
                small {
                    @if shows_place { (card.place()) " · " }
                    @if *news != *card.title() { (news) }
                }
            }
            div.verdicts {
                (pill(tone, &state))
                @if let Some((tone, check)) = card.check() { (pill(tone, check)) }
                @if task.is_some_and(|task| !task.marked.is_empty() && !task.state.is_over()) { span.pill.warn { "changed its check" } }
            }
            @if let Some(size) = task.and_then(|task| task.diff) { (diff_size(size)) }
            @if card.lane() == Lane::Waiting {
                (form("close", card.id(), html! { button.quiet data-guarded aria-label={ "Cancel " (card.label()) } { "Cancel" } }))
            }
            span.cost { (card.usage().price()) }
        }
    }
}
