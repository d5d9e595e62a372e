//! A worker's diff, and the two ways to be done with it.

use lemon_omp_present::{format, patch, phrases};
use lemon_omp_protocol::api::params::{Diff, Discard};
use lemon_omp_protocol::api::{Loss, Result, SessionId};
use maud::{Markup, html};

use super::{Page, parts, session_url};

impl Page<'_> {
    pub(super) async fn diff(&self, id: &SessionId) -> Result<Markup> {
        let changes = self.omp.call(Diff { id: id.clone().into(), stat: None }).await?;
        let text = changes.patch.as_deref().unwrap_or_default();
        let fields = html! {
            input type="hidden" name="state" value=(changes.state);
            label { "Commit message" input name="text" placeholder="made from the session's title"; }
            div.buttons { button.primary { "Merge" } a.button href={ (session_url(id)) "/discard" } { "Discard…" } }
        };
        Ok(html! {
            div.heading {
                h1 { "Changes" }
                p.muted {
                    a.id href=(session_url(id)) { (id) }
                    " · " (format::totals(&changes.files)) " against " code { (format!("{:.12}", changes.base)) }
                }
            }
            @for folder in &changes.left_out {
                p.note.warn { "Left out: the files in " (format::path(folder)) ", which is another repository." }
            }
            @if let Some(conflicts) = phrases::conflicts(&changes) { p.note.warn { "As it stands, " (conflicts) "." } }
            div.card #merge { (self.form("merge", id, fields)) }
            @if let Some(cut) = phrases::cut_patch(text, id) { p.note.warn { (cut) } }
            @if changes.files.is_empty() {
                div.empty { h2 { "No changes" } }
            } @else {
                (parts::patch(patch::lines(text).take(patch::SHOWN_LINES)))
            }
        })
    }

    pub(super) async fn discard(&self, id: &SessionId) -> Result<Markup> {
        let listed = self.omp.call(Discard { id: id.clone().into(), confirm: None }).await?;
        let buttons = html! {
            input type="hidden" name="confirm" value=(listed.confirm);
            div.buttons {
                button.danger { "Discard for good" } a.button href={ (session_url(id)) "/diff" } { "Keep it" }
            }
        };
        Ok(html! {
            div.narrow {
                div.heading { h1 { "Discard this work?" } }
                div.card {
                    @for loss in &listed.worktrees { (describe_loss(loss)) }
                    (self.form("discard", id, buttons))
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
