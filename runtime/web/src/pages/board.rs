//! All tasks and sessions by what they need, and the workers of one batch.

use std::collections::BTreeSet;

use lemon_omp_present::card::{Card, lane_name};
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{Class, Lane, Result, TaskState, Usage};
use maud::{Markup, html};

use super::{Page, PageQuery, Parts, cards};

/// The most sessions that the page of a batch shows.
pub const MAX_BATCH: usize = 8;
/// Of a lane that needs nobody, unless all are asked for.
const SHOWN: usize = 30;

impl Page {
    pub(super) async fn board_page(&self, parts: &mut Parts) -> Result<Markup> {
        let all = self.board.cards();
        let is_empty = all.is_empty();
        let repos: BTreeSet<_> = all.iter().map(|card| card.repo()).collect();
        let repo = self.query.repo.as_deref().unwrap_or_default();
        let search = self.query.search.as_deref().unwrap_or_default();
        let mut cards = all;
        cards.retain(|card| (repo.is_empty() || card.repo() == repo) && card.matches(search));
        let shows_place = (repos.len() > 1 && repo.is_empty()) || cards.iter().any(|card| card.host().is_some());
        let approvals = self.approvals(|id| cards.iter().any(|card| card.id() == id)).await?;
        let usage: Usage = cards.iter().map(|card| card.usage()).sum();
        let (landing, others): (Vec<_>, Vec<_>) =
            cards.iter().partition(|card| card.task().is_some_and(|task| task.state == TaskState::Landing));
        Ok(html! {
            div.heading.spread {
                div { h1 { "Board" } p.muted { (self.slots()) @if !cards.is_empty() { " · " (format::usage(&usage)) } } }
                @if !is_empty { (filter(&repos, repo, search)) }
            }
            div #troubles { (self.troubles()) }
            (approvals)
            (self.questions(cards.iter().filter_map(|card| card.session())))
            (parts.place("merge-queue", merge_queue(&landing, shows_place)))
            @for (number, lane) in Lane::ALL.into_iter().enumerate() {
                @let members: Vec<_> = others.iter().copied().filter(|card: &Card| card.lane() == lane).collect();
                (parts.place(&format!("lane-{number}"), self.lane(lane, &members, shows_place)))
            }
            @if is_empty {
                div.empty {
                    h2 { "No tasks yet" }
                    p { "Give a worker a prompt and a repository. Whatever needs you will show up here first." }
                    a.button.primary href="/omp/new" { "Add the first one" }
                }
            } @else if cards.is_empty() {
                div.empty { h2 { "Nothing matches" } a href="/omp" { "Show all" } }
            }
        })
    }

    fn slots(&self) -> Markup {
        html! {
            @if let Some(host) = &self.board.host {
                (host.live) " of " (host.max_sessions) " slots in use" @if host.draining { " · draining" }
            }
        }
    }

    fn troubles(&self) -> Markup {
        html! {
            @if let Some(host) = &self.board.host {
                @for problem in host.problem.iter().chain(&host.ledger.problem) { p.note.bad { (problem) } }
                @for hold in &host.holds {
                    p.note.warn {
                        b { "Held" }
                        @if let Some(until) = hold.until { " for another " (format::time_until(until)) }
                        ": " (phrases::hold(hold)) ". " code { "lemon-omp unpause" } " lets the queue go on now."
                    }
                }
            }
            @if !self.board.unreachable.is_empty() { p.note.bad { (phrases::unreachable(&self.board.unreachable)) } }
        }
    }

    fn lane(&self, lane: Lane, members: &[Card], shows_place: bool) -> Markup {
        let is_whole = self.query.is_whole() || !matches!(lane, Lane::Waiting | Lane::Done);
        let shown = if is_whole { members.len() } else { members.len().min(SHOWN) };
        let can_land = members.iter().any(|card| card.task().is_some_and(|task| task.state.can_land()));
        html! {
            @if !members.is_empty() {
                section.lane.needy[lane == Lane::You] aria-label=(lane_name(lane)) {
                    div.spread {
                        h2 { (lane_name(lane)) " " span.muted { (members.len()) } }
                        @if can_land { (landing_form()) }
                    }
                    ul.card.entries { @for card in &members[..shown] { (cards::card(*card, shows_place)) } }
                    @if shown < members.len() {
                        a.more href=(PageQuery { whole: Some(true), ..self.query.clone() }.on("/omp")) {
                            "Show all " (format::grouped(members.len() as u64))
                        }
                    }
                }
            }
        }
    }

    pub(super) async fn batch(&self) -> Result<Markup> {
        let mut sessions = Vec::new();
        for id in self.query.ids.iter().flat_map(|ids| ids.split(',')).take(MAX_BATCH) {
            let id = id.parse().map_err(|rule| Class::InvalidParams.error(format!("an id {rule}")))?;
            sessions.push(self.omp.call(Get { id }).await?.session);
        }
        let usage: Usage = sessions.iter().map(|session| session.usage).sum();
        let approvals = self.approvals(|id| sessions.iter().any(|session| session.id == *id)).await?;
        Ok(html! {
            div.heading { h1 { "Parallel workers" } p.muted { "Together: " (format::usage(&usage)) } }
            (approvals)
            (self.questions(sessions.iter().map(|session| &**session)))
            ul.card.entries #workers { @for session in &sessions { (cards::card(Card::Session(session), false)) } }
        })
    }
}

/// The script sends it at each change, and the page stays.
fn filter(repos: &BTreeSet<&str>, repo: &str, search: &str) -> Markup {
    html! {
        form.fields #filter role="search" method="get" action="/omp" {
            input type="search" name="search" value=(search) placeholder="Search" aria-label="Search";
            select name="repo" aria-label="Repository" {
                option value="" { "All repositories" }
                @for known in repos { option id={ "repo-" (known) } value=(known) selected[*known == repo] { (format::path(known)) } }
            }
        }
    }
}

/// The tasks' checkboxes belong to it.
fn landing_form() -> Markup {
    html! {
        form.buttons #land method="post" action="/omp/do/land" {
            button.quiet #select-all type="button" { "Select all" }
            button.primary data-guarded { "Land " span #selected data-part {} " selected" }
        }
    }
}

fn merge_queue(landing: &[Card], shows_place: bool) -> Markup {
    html! {
        @if !landing.is_empty() {
            section.lane aria-label="Merge queue" {
                div.spread { h2 { "Merge queue " span.muted { (landing.len()) } } progress aria-label="Landing" {} }
                ul.card.entries { @for card in landing { (cards::card(*card, shows_place)) } }
            }
        }
    }
}
