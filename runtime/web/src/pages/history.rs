//! The stored sessions of a workspace, each with a form to resume it.

use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::params::Discover;
use lemon_omp_protocol::api::{ApprovalMode, Result, StoredSession};
use maud::{Markup, html};

use super::widgets::{form, menu};
use super::{Page, PageQuery, error_sentences, task_url};
use crate::values::folder;

impl Page {
    pub(super) async fn history(&self) -> Markup {
        let found = match self.query.workspace.clone().or_else(|| self.workspaces().into_iter().next()) {
            Some(cwd) => {
                self.stored(&cwd).await.unwrap_or_else(|error| html! { div.note.bad { (error_sentences(&error)) } })
            }
            None => html! { div.empty { h2 { "Choose a workspace" } p { "omp's own sessions are found too." } } },
        };
        html! {
            div.heading { h1 { "Resume" } }
            form.card.fields method="get" action="/omp/history" { (self.workspace_field(&[])) button { "Find sessions" } }
            (found)
        }
    }

    async fn stored(&self, cwd: &str) -> Result<Markup> {
        let folder = folder(cwd.trim()).await?;
        let found = self.omp.call(Discover { cwd: folder, limit: None, offset: self.query.offset }).await?;
        let older = PageQuery { workspace: Some(cwd.to_owned()), offset: found.next, ..PageQuery::default() };
        Ok(html! {
            @for session in &found.sessions { (self.stored_session(cwd, session)) }
            @if found.sessions.is_empty() { div.empty { h2 { "Nothing is stored for this workspace" } } }
            @for path in &found.damaged {
                p.note.warn { "Skipped a damaged or half-written file: " (format::path(path)) }
            }
            @if found.next.is_some() {
                a.button href=(older.on("/omp/history")) { "Older sessions" }
            }
        })
    }

    fn stored_session(&self, cwd: &str, session: &StoredSession) -> Markup {
        let tone = if phrases::was_cut_off(session) { "warn" } else { "plain" };
        html! {
            article.card id={ "stored-" (session.omp_session_id) } {
                h2 { (session.title.as_deref().unwrap_or("Untitled")) }
                p.muted {
                    span.pill.(tone) { (phrases::stored_state(session)) }
                    " from " (session.source) " · " (format::age(session.updated_at)) " ago · "
                    span.id { (session.omp_session_id) }
                    @if let Some(tree) = &session.worktree { " · isolated on " code { (tree.branch) } }
                }
                @match &session.live_id {
                    Some(id) => a.button href=(task_url(id)) { "Open" },
                    None => (resume_form(&session.omp_session_id, cwd, session.interrupted)),
                }
            }
        }
    }
}

/// `id` is omp's own or a session's.
pub fn resume_form(id: &str, workspace: &str, is_interrupted: bool) -> Markup {
    let placeholder = if is_interrupted { "Leave it empty to finish what was cut off" } else { "Optional" };
    let fields = html! {
        input type="hidden" name="workspace" value=(workspace);
        input type="hidden" name="interrupted" value=(is_interrupted);
        div.fields {
            label.wide { "Message" input name="message" data-draft placeholder=(placeholder); }
            (menu("Approval mode", "approval_mode", "as recorded", ApprovalMode::WORDS))
            @if is_interrupted {
                button.primary { span.if-blank { "Continue interrupted work" } span.if-typed { "Resume" } }
            } @else {
                button.primary { "Resume" }
            }
        }
    };
    form("resume", id, fields)
}
