//! Tool calls that wait for a person.

use lemon_omp_present::board::pending_approvals;
use lemon_omp_present::format;
use lemon_omp_present::patch::{self, LineKind};
use lemon_omp_protocol::api::{ApprovalRequest, Result, SessionId};
use maud::{Markup, html};

use super::{Page, task_url};

pub fn line_class(kind: LineKind) -> &'static str {
    match kind {
        LineKind::Header => "header",
        LineKind::Hunk => "hunk",
        LineKind::Added => "added",
        LineKind::Removed => "removed",
        LineKind::Context => "context",
    }
}

impl Page {
    /// Those of the sessions that are `wanted`, oldest first.
    pub(super) async fn approvals(&self, wanted: impl Fn(&SessionId) -> bool) -> Result<Markup> {
        let pending = pending_approvals(&self.omp).await?;
        let requests = pending.iter().map(|row| &row.request).filter(|request| wanted(&request.run_id));
        Ok(html! { div #approvals { @for request in requests { (self.approval(request)) } } })
    }

    /// A link to whoever asks.
    pub(super) fn asker(&self, id: &SessionId) -> Markup {
        let card = self.board.card(id);
        html! {
            a href=(task_url(id)) { (card.and_then(|card| card.name()).unwrap_or(id)) }
            @if let Some(card) = card { " · " (card.title()) }
        }
    }

    fn approval(&self, request: &ApprovalRequest) -> Markup {
        html! {
            article.card.approval id=(request.approval_id) {
                h2 { "Allow " code { (request.action.tool) } "?" }
                p.muted {
                    @if let Some(child) = &request.agent_id { "Subagent " (child) " of " }
                    (self.asker(&request.run_id))
                    @if let Some(reason) = &request.rationale { " · " (reason) }
                }
                pre.patch {
                    @for (kind, line) in patch::lines_of_approval(&request.action.details) {
                        span.(line_class(kind)) { (line) "\n" }
                    }
                }
                form.buttons method="post" action="/omp/do/decide" {
                    input type="hidden" name="id" value=(request.run_id);
                    input type="hidden" name="approval" value=(request.approval_id);
                    button.primary data-guarded name="decision" value="approve_once" { "Approve" }
                    button data-guarded name="decision" value="deny" { "Deny" }
                    small { "Denied by itself in " (format::time_until(request.expires_at_ms)) }
                }
            }
        }
    }
}
