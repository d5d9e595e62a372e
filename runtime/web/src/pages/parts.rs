//! Pieces that several pages have.

use lemon_omp_present::board::{Group, pending_approvals};
use lemon_omp_present::patch::{self, LineKind};
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::{ApprovalRequest, Error, Result, Snapshot, Status, TurnOutcome};
use maud::{Markup, html};

use super::{Page, session_url};

pub fn error_sentences(error: &Error) -> Markup {
    html! { @for line in phrases::error_lines(error) { p { (with_code(line.trim_end_matches('.'))) "." } } }
}

/// What stands between backticks becomes code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn state(session: &Snapshot) -> Markup {
    let tone = match (Group::of(session), session.outcome()) {
        _ if session.status == Status::Failed => "bad",
        (Group::Working, _) => "busy",
        (_, Some(TurnOutcome::Error)) if !session.status.is_busy() => "bad",
        (Group::NeedsYou, _) => "warn",
        (Group::Idle | Group::Ended, Some(TurnOutcome::Completed)) => "good",
        _ => "plain",
    };
    html! { span.pill.(tone) { (phrases::list_state(session)) } }
}

pub fn title(session: &Snapshot) -> &str {
    session.title.as_deref().unwrap_or("Untitled")
}

/// A labelled menu whose first choice leaves the field blank.
pub fn menu(label: &str, name: &str, blank: &str, words: &[&str]) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { (blank) }
                @for word in words { option { (word) } }
            }
        }
    }
}

pub fn switch(label: &str, name: &str, is_on: bool, help: &str) -> Markup {
    html! {
        label.switch {
            input type="checkbox" name=(name) value="true" checked[is_on]; span { (label) " " small { (help) } }
        }
    }
}

pub fn patch(lines: impl Iterator<Item = (LineKind, String)>) -> Markup {
    let class = |kind| match kind {
        LineKind::Header => "header",
        LineKind::Hunk => "hunk",
        LineKind::Added => "added",
        LineKind::Removed => "removed",
        LineKind::Context => "context",
    };
    html! { pre.patch { @for (kind, line) in lines { span.(class(kind)) { (line) "\n" } } } }
}

impl Page<'_> {
    /// The pending approvals of the sessions that are `wanted`, oldest first.
    pub(super) async fn approvals(&self, wanted: impl Fn(&ApprovalRequest) -> bool) -> Result<Markup> {
        let pending = pending_approvals(self.omp).await?;
        let requests = pending.iter().map(|row| &row.request).filter(|request| wanted(request));
        Ok(html! { div #approvals { @for request in requests { (self.approval(request)) } } })
    }

    fn approval(&self, request: &ApprovalRequest) -> Markup {
        let buttons = html! {
            input type="hidden" name="approval" value=(request.approval_id);
            div.buttons {
                button.primary name="decision" value="approve_once" { "Approve" }
                button name="decision" value="deny" { "Deny" }
                small { "Denied by itself in " (format::time_until(request.expires_at_ms)) }
            }
        };
        html! {
            article.card.approval id=(request.approval_id) {
                h2 { "Run " code { (request.action.tool) } "?" }
                p.muted {
                    @if let Some(child) = &request.agent_id { "Subagent " (child) " of " }
                    a.id href=(session_url(&request.run_id)) { (request.run_id) }
                    @if let Some(session) = self.board.get(&request.run_id) { " · " (title(session)) }
                    @if let Some(reason) = &request.rationale { " · " (reason) }
                }
                (patch(patch::lines_of_approval(&request.action.details)))
                (self.form("decide", &request.run_id, buttons))
            }
        }
    }
}
