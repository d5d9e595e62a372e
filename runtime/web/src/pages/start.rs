//! The form for new sessions, and the receipts of a batch.

use lemon_omp_present::phrases;
use lemon_omp_protocol::api::results::TaskResult;
use lemon_omp_protocol::api::{ApprovalMode, Thinking};
use maud::{Markup, html};

use super::parts::{menu, switch};
use super::{Page, session_url};

impl Page<'_> {
    /// The workspaces of the latest sessions, newest first.
    pub(super) fn workspaces(&self) -> Vec<String> {
        let mut sessions = self.board.ordered();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.started_at));
        let mut folders = Vec::new();
        for session in sessions {
            let folder = phrases::workspace(session);
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    pub(super) fn workspace_field(&self) -> Markup {
        let known = self.workspaces();
        let chosen = self.query.cwd.as_ref().or(known.first());
        html! {
            label.wide {
                "Workspace"
                input name="cwd" required list="workspaces" placeholder="/path/to/a/checkout" value=[chosen];
            }
            datalist #workspaces { @for folder in &known { option value=(folder) {} } }
        }
    }

    pub(super) fn new_session(&self) -> Markup {
        let fields = html! {
            label {
                "Prompt" textarea #prompt name="text" rows="7" required autofocus placeholder="What should it do?" {}
            }
            div.fields { (self.workspace_field()) }
            div.fields {
                label { "Model" input name="model" placeholder="omp default" value=[&self.query.model]; }
                (menu("Thinking", "thinking", "omp default", Thinking::WORDS))
                (menu("Approval mode", "approval_mode", "omp default", ApprovalMode::WORDS))
                label { "Cost limit" input name="max_cost" inputmode="decimal" placeholder="dollars"; }
            }
            p { a href="/omp/models" { "Browse omp models" } }
            (switch("Isolate", "isolate", false, "Work in a Git worktree, on a branch of its own."))
            (switch("Start parallel workers", "parallel", false, "One to eight prompts, with a blank line between them."))
            (switch("Queue", "queue", false, "Wait for a slot, and close after the turn."))
            div.buttons { button.primary { "Start" } }
        };
        html! {
            div.narrow {
                div.heading { h1 { "New session" } }
                div.card #new { (self.form("start", "", fields)) }
            }
        }
    }
}

pub fn task_receipts(results: &[TaskResult]) -> Markup {
    html! {
        @for result in results {
            p {
                "task " (result.number()) ": "
                @if let Some(session) = &result.session { a.id href=(session_url(&session.id)) { (session.id) } }
                @if let Some(error) = &result.error {
                    (error.message)
                    @if let Some(id) = &error.details.id { " (check " a.id href=(session_url(id)) { (id) } ")" }
                }
            }
        }
    }
}
