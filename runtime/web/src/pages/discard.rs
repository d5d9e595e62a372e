//! What discarding a worktree would destroy, and the button that does it.

use lemon_omp_present::format;
use lemon_omp_protocol::api::params::Discard;
use lemon_omp_protocol::api::{Loss, Result, SessionRef};
use maud::{Markup, html};

use super::widgets::form;
use super::{Page, task_url};

impl Page {
    pub(super) async fn discard(&self, id: &SessionRef) -> Result<Markup> {
        let listed = self.omp.call(Discard { id: id.clone(), confirm: None }).await?;
        let card = id.parse().ok().and_then(|id| self.board.card(&id));
        let buttons = html! {
            input type="hidden" name="confirm" value=(listed.confirm);
            div.buttons { button.danger data-guarded { "Discard for good" } a.button href=(task_url(id)) { "Keep it" } }
        };
        Ok(html! {
            div.narrow {
                div.heading { h1 { "Discard the work of " (card.map_or(id.to_string(), |card| card.label())) "?" } }
                div.card {
                    @for loss in &listed.worktrees { (describe_loss(loss)) }
                    (form("discard", id, buttons))
                }
            }
        })
    }
}

fn describe_loss(loss: &Loss) -> Markup {
    let mut lists =
        vec![("Commits", &loss.commits), ("Uncommitted files", &loss.uncommitted), ("Ignored files", &loss.ignored)];
    lists.retain(|(_, items)| !items.is_empty());
    html! {
        p {
            "This removes the branch " code { (loss.branch) }
            " and the folder " code { (format::path(&loss.path)) } "."
        }
        @for (kind, items) in &lists {
            h2 { (kind) " that will be lost" }
            ul { @for item in *items { li { code { (format::path(item)) } } } }
        }
        @if loss.warnings.is_empty() && lists.is_empty() { p { "No work will be lost." } }
        @for warning in &loss.warnings { p.note.warn { (warning) } }
    }
}
