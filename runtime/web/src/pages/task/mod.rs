//! The page of one task, across all its sessions. A session that is no task has the same, less what only tasks have.

mod actions;
mod changes;
mod facts;
mod reply;
mod subject;
mod transcript;

use lemon_omp_present::card::Card;
use lemon_omp_present::format;
use lemon_omp_present::tone::Tone;
use lemon_omp_protocol::api::results::TaskReport;
use lemon_omp_protocol::api::{CheckVerdict, Result, SessionRef, Snapshot, Status};
use maud::{Markup, html};
pub use subject::Subject;

use super::widgets::pill;
use super::{Page, Parts, Update, cards};

impl Page {
    pub(super) async fn task(&mut self, id: &SessionRef, parts: &mut Parts) -> Result<Markup> {
        let session = self.subject.load(&self.omp, id, self.query.is_whole()).await?;
        let subject = &self.subject;
        let report = subject.report.as_ref();
        let open = Some(&*session).filter(|session| !session.status.has_ended());
        let card = report.map_or(Card::Session(&session), |report| Card::Task(&report.task, open));
        let approvals = self.approvals(|id| subject.has_session(id)).await?;
        let visitors = subject.tails.keys().filter(|id| **id != session.id).filter_map(|id| self.board.get(id));
        let prompt = subject.prompt();
        Ok(html! {
            (heading(card))
            div.buttons #actions { (self.actions(card, &session)) }
            div #notes { (self.notes(card, &session)) }
            (approvals)
            (self.questions(visitors.chain([&session]).map(|session| &**session)))
            div.columns #columns {
                div {
                    @if let Some(prompt) = prompt {
                        section.card #prompt { h2 { "Prompt" } (parts.place("prompt-text", html! { p.verbatim.bounded tabindex="0" { (prompt) } })) }
                    }
                    (self.transcript(&session, parts))
                    @if let Some(report) = report { (parts.place("check", check(report))) }
                }
                (facts::all(&session, card.task(), &subject.brief))
            }
            section #changes aria-label="Changes" {
                @if session.status == Status::Running && session.worktree.is_some() {
                    p.note.plain #behind { "It is at work, so the diff may be behind. " a href="" { "Load it again" } }
                }
                div #diff data-part {}
            }
            (reply::dock(card, &session))
        })
    }

    /// Never completes while there is nothing more to send. Safe to use in `select!`.
    pub async fn next_of_diff(&mut self) -> Update {
        self.subject.changes.next().await
    }

    fn notes(&self, card: Card, session: &Snapshot) -> Markup {
        let task = card.task();
        let reason = task.and_then(|task| task.reason.as_deref()).unwrap_or_default();
        let error = session.error.as_ref().filter(|error| !reason.contains(&*error.line(100)));
        let notices = session.notices.iter().map(ToString::to_string);
        let refused: Vec<_> = self.subject.tails.values().flat_map(|tail| &tail.refused).collect();
        html! {
            @if let Some(error) = error { p.note.bad { (error) } }
            @if let Some(task) = task.filter(|task| !task.marked.is_empty()) {
                p.note.warn {
                    "It changed what checks it, so read these first: "
                    @for file in &task.marked { code { (format::path(file)) } " " }
                }
            }
            @for note in session.loose_ends().into_iter().chain(notices) { p.note.warn { (note) } }
            @if !refused.is_empty() {
                p.note.warn #refused {
                    "The sandbox refused " @for host in refused { code { (host) } " " }
                    br; "The setting " code { "network_allow" } " opens a host for the next session."
                }
            }
        }
    }
}

fn heading(card: Card) -> Markup {
    let (tone, state) = card.state();
    let activity = card.session().and_then(|session| session.activity.as_ref());
    html! {
        div.heading #heading data-work=[card.task().and_then(|task| task.work.as_ref())] {
            h1 { (card.name().unwrap_or(card.title())) }
            p.status {
                (pill(tone, &state))
                @if let Some((tone, check)) = card.check() { a href="#check" { (pill(tone, check)) } }
                @if let Some(size) = card.task().and_then(|task| task.diff) { a href="#changes" { (cards::diff_size(size)) } }
                span { (card.usage().price()) }
                span.id { (card.id()) }
            }
            p.muted.reason { (card.task().and_then(|task| task.reason.as_ref()).or(activity).map_or("", |text| text)) }
        }
    }
}

fn check(TaskReport { task, check_output, .. }: &TaskReport) -> Markup {
    html! {
        @if let Some(command) = &task.check_command {
            details.card open[task.check == CheckVerdict::Failed] id={ "check-" (task.check) } {
                summary { h2 { "Check" } " " (pill(Tone::of_check(task), task.check.as_str())) " " code { (command) } }
                @match check_output.as_ref().filter(|output| !output.trim().is_empty()) {
                    Some(output) => pre.output.bounded data-follows tabindex="0" { (output) },
                    None => p.muted { "It has printed nothing." },
                }
            }
        }
    }
}
