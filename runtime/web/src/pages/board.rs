//! All sessions at a glance, and the grid of one batch.

use lemon_omp_present::board::{Group, RECENT};
use lemon_omp_present::queue::QueueOrder;
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::params::{Get, GetStatus};
use lemon_omp_protocol::api::{Class, Result, Snapshot, Usage, counted};
use maud::{Markup, html};

use super::{Page, parts, session_url};

/// The most sessions that the page of a batch shows.
pub const MAX_BATCH: usize = 8;

impl Page<'_> {
    pub(super) async fn all_sessions(&mut self) -> Result<Markup> {
        if self.board.count(Group::Queued) > 1 {
            self.board.queue = QueueOrder::load(self.omp).await?;
        }
        let host = self.omp.call(GetStatus {}).await?;
        let approvals = self.approvals(|_| true).await?;
        let sessions = self.board.ordered();
        let usage: Usage = sessions.iter().map(|session| session.usage).sum();
        Ok(html! {
            div.heading {
                h1 { "Sessions" }
                p.muted {
                    (host.live) " of " (host.max_sessions) " slots in use"
                    @if host.draining { " · draining" }
                    @if !sessions.is_empty() {
                        " · " (counted(sessions.len() as u64, "session")) " shown: " (format::usage(&usage))
                    }
                }
            }
            @if let Some(problem) = &host.problem { p.note.bad { (problem) } }
            @if !self.board.unreachable.is_empty() { p.note.bad { (phrases::unreachable(&self.board.unreachable)) } }
            (approvals)
            (self.questions(sessions.iter().map(|session| &***session)))
            @for members in sessions.chunk_by(|one, other| section(one) == section(other)) {
                @let name = section(members[0]);
                section id=(name) {
                    h2.group { (name) " " span.muted { (members.len()) } }
                    @if Group::of(members[0]) <= Group::Idle {
                        div.grid { @for session in members { (card(session)) } }
                    } @else {
                        ul.card.rows { @for session in members { (self.row(session)) } }
                    }
                }
            }
            @if sessions.len() >= RECENT { p.muted { "Older sessions are in " code { "lemon-omp list --all" } "." } }
            @if sessions.is_empty() {
                div.empty {
                    h2 { "No sessions yet" }
                    p { "Give a worker a task and a folder. Whatever needs you will show up here first." }
                    a.button.primary href="/omp/new" { "Start the first one" }
                }
            }
        })
    }

    pub(super) async fn batch(&self) -> Result<Markup> {
        let mut sessions = Vec::new();
        for id in self.query.ids.iter().flat_map(|ids| ids.split(',')).take(MAX_BATCH) {
            let id = id.parse().map_err(|rule| Class::InvalidParams.error(format!("an id {rule}")))?;
            let found = self.omp.call(Get { id }).await?;
            sessions.push(found.session);
        }
        let usage: Usage = sessions.iter().map(|session| session.usage).sum();
        let approvals = self.approvals(|request| sessions.iter().any(|session| session.id == request.run_id)).await?;
        Ok(html! {
            div.heading { h1 { "Parallel workers" } p.muted { "Together: " (format::usage(&usage)) } }
            (approvals)
            (self.questions(sessions.iter().map(|session| &**session)))
            div.grid #workers { @for session in &sessions { (card(session)) } }
        })
    }

    fn row(&self, session: &Snapshot) -> Markup {
        html! {
            li id=(session.id) {
                span { (parts::state(session)) }
                span.main {
                    a.clipped href=(session_url(&session.id)) { (parts::title(session)) }
                    @if let Some(latest) = session.error.as_ref().or(session.activity.as_ref()) {
                        small.clipped { (latest.line(200)) }
                    }
                }
                span.id { (session.id) }
                span.figure { (session.usage.price()) }
                div.end {
                    @if !session.status.has_ended() {
                        (self.form("cancel", &session.id, html! { button.quiet { "Cancel" } }))
                    } @else if session.worktree.as_ref().is_some_and(|worktree| worktree.kept == Some(true)) {
                        a href={ (session_url(&session.id)) "/diff" } { "Review" }
                    }
                }
            }
        }
    }
}

fn section(session: &Snapshot) -> &'static str {
    match Group::of(session) {
        Group::NeedsYou | Group::Working | Group::Idle => "Open",
        Group::Queued => "Queued",
        Group::Ended => "Ended",
    }
}

fn card(session: &Snapshot) -> Markup {
    let done = session.todos.iter().filter(|todo| &*todo.status == "completed").count();
    html! {
        article.card.worker.needy[session.needs_person().is_some()] id=(session.id) {
            div.spread { (parts::state(session)) span.id { (session.id) } }
            a.task href=(session_url(&session.id)) { (parts::title(session)) }
            p.news { (format::gist(session).line(240)) }
            @if !session.todos.is_empty() { progress value=(done) max=(session.todos.len()) aria-label="Todos done" {} }
            small.clipped { (phrases::place(session)) @if let Some(model) = &session.model { " · " (model) } }
            div.spread { small { (phrases::elapsed(session)) } small { (format::usage(&session.usage)) } }
        }
    }
}
