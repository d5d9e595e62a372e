//! What surrounds every page's content.

use lemon_omp_protocol::api::{Class, Error, Lane};
use maud::{DOCTYPE, Markup, html};

use super::{Page, PageKind, Parts, error_sentences, task_url};

impl Page {
    pub(super) fn add_frame(&self, parts: &mut Parts) {
        let mut cards = self.board.cards();
        cards.retain(|card| card.lane().needs_person());
        let stuck = cards.iter().filter(|card| card.lane() == Lane::You).count();
        parts.add("title", html! { @if stuck > 0 { "(" (stuck) ") Needs you · " } (self.name()) " · lemon-omp" });
        parts.add("navigation", self.navigation(stuck));
        // What the script may notify of. A task that needs a person anew has a new key.
        let needs = html! {
            @for card in cards {
                @let (_, state) = card.state();
                @let approval = card.session().and_then(|session| session.pending_approvals.first());
                @let cause = approval.map(|approval| &*approval.id).or(card.task().and_then(|task| task.work.as_deref()));
                a href=(task_url(card.id())) data-key={ (card.id()) (card.task().map_or(&*state, |task| task.state.as_str())) (cause.unwrap_or_default()) } {
                    (card.name().unwrap_or(card.title())) ": " (state)
                }
            }
        };
        parts.add("needs", needs);
    }

    fn name(&self) -> &str {
        match &self.kind {
            PageKind::Board => "Board",
            PageKind::Batch => "Parallel workers",
            PageKind::New => "New task",
            PageKind::Models => "Models",
            PageKind::History => "Resume",
            PageKind::Cost => "Cost",
            PageKind::Task(id) | PageKind::Subagent(id) | PageKind::Discard(id) => {
                let card = id.parse().ok().and_then(|id| self.board.card(&id));
                card.map_or(id, |card| card.name().unwrap_or(card.title()))
            }
        }
    }

    fn navigation(&self, stuck: usize) -> Markup {
        let links = [
            (PageKind::Board, "/omp", "Board"),
            (PageKind::History, "/omp/history", "Resume"),
            (PageKind::Models, "/omp/models", "Models"),
            (PageKind::Cost, "/omp/cost", "Cost"),
        ];
        html! {
            @for (kind, path, label) in links {
                a href=(path) aria-current=[(kind == self.kind).then_some("page")] {
                    (label)
                    @if kind == PageKind::Board && stuck > 0 { " " span.count { (stuck) span.unseen { " need you" } } }
                }
            }
        }
    }
}

/// The same for every address and every visitor. Its script logs in, and asks for the content.
pub fn shell(folder: &str, assets: &[&str]) -> Markup {
    let head = html! {
        @for name in assets {
            @if name.ends_with(".css") { link rel="stylesheet" href={ (folder) "/" (name) }; }
            @if name.ends_with(".js") { link rel="modulepreload" href={ (folder) "/" (name) }; }
        }
        script type="module" src={ (folder) "/page.js" } {}
        link rel="icon" href={ (folder) "/icon.svg" };
    };
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header.bar {
            a.brand href="/omp" { img src={ (folder) "/icon.svg" } alt="" width="22" height="22"; "lemon-omp" }
            nav #navigation aria-label="Pages" {}
            a.button.primary href="/omp/new" { "New task" }
        }
        div #offline role="alert" hidden { "The daemon does not answer, so this page is out of date. Trying again…" }
        main #content tabindex="-1" { noscript { "This page needs JavaScript." } }
        aside #receipt aria-live="polite" aria-label="Receipt" {}
        div #needs hidden {}
        footer hidden {
            button.quiet #notify aria-pressed="false" { "Notify me when I am needed" }
            button.quiet #logout { "Log out" }
        }
    };
    document(head, body)
}

fn document(head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title #title { "lemon-omp" }
                (head)
            }
            body { (body) }
        }
    }
}

pub fn error_content(error: &Error) -> Markup {
    let is_stranger = error.class == Class::Unauthorized;
    html! {
        div.empty {
            h1 { (if is_stranger { "Log in from the terminal" } else { "That did not work" }) }
            div { (error_sentences(error)) }
            @if !is_stranger { a.button href="/omp" { "Back to the board" } }
        }
    }
}

/// For a request that gets no asset either.
pub fn error_document(error: &Error) -> Markup {
    document(html! {}, html! { main { (error_sentences(error)) } })
}
