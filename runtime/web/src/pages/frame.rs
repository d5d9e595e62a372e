//! What surrounds every page's content.

use lemon_omp_present::board::Group;
use lemon_omp_protocol::api::{Class, Error};
use maud::{DOCTYPE, Markup, html};

use super::parts::error_sentences;
use super::{Page, PageKind};

/// What became of a form.
pub struct FormReceipt {
    pub is_done: bool,
    pub message: Markup,
    /// The page to show it on.
    pub page: String,
}

impl Page<'_> {
    fn title(&self) -> String {
        let name = match &self.kind {
            PageKind::Board => "Sessions",
            PageKind::Batch => "Parallel workers",
            PageKind::New => "New session",
            PageKind::Models => "Models",
            PageKind::History => "Resume",
            PageKind::Cost => "Cost",
            PageKind::Session(id) | PageKind::Subagent(id) | PageKind::Diff(id) | PageKind::Discard(id) => id,
        };
        match self.board.count(Group::NeedsYou) {
            0 => format!("{name} · lemon-omp"),
            needing_you => format!("({needing_you}) Needs you · {name} · lemon-omp"),
        }
    }

    fn navigation(&self) -> Markup {
        let needing_you = self.board.count(Group::NeedsYou);
        let current_path = self.address.split('?').next();
        let links =
            [("/omp", "Sessions"), ("/omp/history", "Resume"), ("/omp/models", "Models"), ("/omp/cost", "Cost")];
        html! {
            nav #navigation data-live aria-label="Pages" {
                @for (path, label) in links {
                    a href=(path) aria-current=[(current_path == Some(path)).then_some("page")] {
                        (label)
                        @if path == "/omp" && needing_you > 0 {
                            " " span.count { (needing_you) span.unseen { " need you" } }
                        }
                    }
                }
            }
        }
    }

    pub fn whole(&self, content: Markup, receipt: Option<&FormReceipt>) -> Markup {
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            header.bar {
                a.brand href="/omp" { img src="/omp/icon.svg" alt="" width="22" height="22"; "lemon-omp" }
                (self.navigation())
                a.button.primary href="/omp/new" { "New session" }
            }
            div #offline role="alert" hidden {
                "The daemon does not answer, so this page is out of date. Trying again…"
            }
            main #content data-live { (content) }
            aside #receipt aria-live="polite" aria-label="Receipt" {
                @if let Some(receipt) = receipt {
                    div.receipt.failed[!receipt.is_done] {
                        div { (receipt.message) } a.dismiss href=(self.address) { "Dismiss" }
                    }
                }
            }
            footer { form method="post" action="/omp/logout" { button.quiet { "Log out" } } }
            script type="module" src="/omp/page.js" {}
        };
        document(&self.title(), body)
    }

    /// What `page.js` merges into the page.
    pub fn update(&self, content: Option<Markup>) -> Markup {
        html! {
            title { (self.title()) }
            (self.navigation())
            @if let Some(content) = content { main #content data-live { (content) } }
        }
    }

    pub(super) fn form(&self, operation: &str, session: &str, fields: Markup) -> Markup {
        let hidden = [("operation", operation), ("session", session), ("back", &self.address), ("nonce", &self.nonce)];
        html! {
            form method="post" action="/omp/do" {
                @for (name, value) in hidden {
                    input type="hidden" name=(name) value=(value);
                }
                (fields)
            }
        }
    }
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href="/omp/icon.svg";
                link rel="stylesheet" href="/omp/page.css";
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
            div.sentences { (error_sentences(error)) }
            @if !is_stranger { a.button href="/omp" { "All sessions" } }
        }
    }
}

pub fn error_document(error: &Error) -> Markup {
    document("lemon-omp", html! { main { (error_content(error)) } })
}
