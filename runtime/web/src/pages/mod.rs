//! Which page an address names, and the frame around every page. maud escapes all that is spliced in.

mod board;
mod changes;
mod cost;
mod history;
mod models;
mod parts;
mod session;
mod start;

use axum::http::Uri;
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::{Class, Error, Result, SessionId};
use maud::{DOCTYPE, Markup, html};
pub use parts::failure;
use serde::{Deserialize, Serialize};
pub use start::task_receipts;

use super::receipts::Receipt;
use lemon_omp_present::board::{Board, Group, RECENT};
use lemon_omp_present::tail::Tail;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Query {
    #[serde(skip_serializing)]
    receipt: String,
    ids: Option<String>,
    cwd: Option<String>,
    offset: Option<usize>,
    model: Option<String>,
    search: Option<String>,
    free: Option<bool>,
    session: Option<SessionId>,
    child: Option<String>,
    whole: Option<bool>,
}

impl Query {
    fn on(&self, path: &str) -> String {
        format!("{path}?{}", serde_urlencoded::to_string(self).unwrap_or_default()).trim_end_matches('?').to_owned()
    }
}

enum View {
    Board,
    Batch,
    New,
    Models,
    History,
    Cost,
    Session(SessionId),
    Subagent(SessionId),
    Diff(SessionId),
    Discard(SessionId),
}

pub struct Page<'a> {
    omp: &'a Handle,
    view: View,
    query: Query,
    address: String,
    /// Tells this visit's forms from another's.
    nonce: String,
    pub board: Board,
    tail: Tail,
}

pub fn session_url(id: &SessionId) -> String {
    format!("/omp/sessions/{id}")
}

impl<'a> Page<'a> {
    pub async fn open(omp: &'a Handle, uri: &Uri) -> Result<Self> {
        let missing = || Class::NotFound.error("there is no such page");
        let id = |text: &str| text.parse().map_err(|_| missing());
        let view = match uri.path().split('/').skip(2).collect::<Vec<_>>()[..] {
            [] => View::Board,
            ["batch"] => View::Batch,
            ["new"] => View::New,
            ["models"] => View::Models,
            ["history"] => View::History,
            ["cost"] => View::Cost,
            ["sessions", session] => View::Session(id(session)?),
            ["sessions", session, "subagent"] => View::Subagent(id(session)?),
            ["sessions", session, "diff"] => View::Diff(id(session)?),
            ["sessions", session, "discard"] => View::Discard(id(session)?),
            _ => return Err(missing()),
        };
        let query: Query = serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(|_| missing())?;
        let recent = match view {
            View::Board => RECENT,
            View::New | View::History => 1,
            _ => 0,
        };
        let (address, nonce) = (query.on(uri.path()), ids::named("form", 12)?.to_string());
        Ok(Self { omp, view, query, address, nonce, board: Board::load(omp, recent).await?, tail: Tail::default() })
    }

    pub fn receipt(&self) -> &str {
        &self.query.receipt
    }

    pub fn is_live(&self) -> bool {
        matches!(self.view, View::Board | View::Batch | View::Cost | View::Session(_)) && self.query.whole.is_none()
    }

    pub async fn content(&mut self) -> Result<Markup> {
        match &self.view {
            View::Board => self.all_sessions().await,
            View::Batch => self.batch().await,
            View::New => Ok(self.new_session()),
            View::Models => self.models().await,
            View::History => Ok(self.history().await),
            View::Cost => self.cost().await,
            View::Session(id) => self.session(&id.clone()).await,
            View::Subagent(id) => self.subagent(id).await,
            View::Diff(id) => self.diff(id).await,
            View::Discard(id) => self.discard(id).await,
        }
    }

    fn title(&self) -> String {
        let name = match &self.view {
            View::Board => "Sessions",
            View::Batch => "Parallel workers",
            View::New => "New session",
            View::Models => "Models",
            View::History => "Resume",
            View::Cost => "Cost",
            View::Session(id) | View::Subagent(id) | View::Diff(id) | View::Discard(id) => id,
        };
        match self.board.count(Group::NeedsYou) {
            0 => format!("{name} · lemon-omp"),
            needy => format!("({needy}) Needs you · {name} · lemon-omp"),
        }
    }

    fn navigation(&self) -> Markup {
        let needy = self.board.count(Group::NeedsYou);
        let links =
            [("/omp", "Sessions"), ("/omp/history", "Resume"), ("/omp/models", "Models"), ("/omp/cost", "Cost")];
        html! {
            nav #navigation data-live aria-label="Pages" {
                @for (path, label) in links {
                    a href=(path) aria-current=[(self.address.split('?').next() == Some(path)).then_some("page")] {
                        (label)
                        @if path == "/omp" && needy > 0 { " " span.count { (needy) span.unseen { " need you" } } }
                    }
                }
            }
        }
    }

    pub fn whole(&self, content: Markup, receipt: Option<&Receipt>) -> Markup {
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            header.bar {
                a.brand href="/omp" { img src="/omp/icon.svg" alt="" width="22" height="22"; "lemon-omp" }
                (self.navigation())
                a.button.primary href="/omp/new" { "New session" }
            }
            div #offline role="alert" hidden { "The daemon does not answer, so this page is out of date. Trying again…" }
            main #content data-live { (content) }
            aside #receipt aria-live="polite" aria-label="Receipt" {
                @if let Some(receipt) = receipt {
                    div.receipt.failed[!receipt.is_done] { div { (receipt.message) } a.dismiss href=(self.address) { "Dismiss" } }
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

    fn form(&self, operation: &str, session: &str, fields: Markup) -> Markup {
        html! {
            form method="post" action="/omp/do" {
                @for (name, value) in [("operation", operation), ("session", session), ("back", &self.address), ("nonce", &self.nonce)] {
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

pub fn trouble(error: &Error) -> Markup {
    let is_stranger = error.class == Class::Unauthorized;
    html! {
        div.empty {
            h1 { (if is_stranger { "Log in from the terminal" } else { "That did not work" }) }
            div.sentences { (failure(error)) }
            @if !is_stranger { a.button href="/omp" { "All sessions" } }
        }
    }
}

pub fn refusal(error: &Error) -> Markup {
    document("lemon-omp", html! { main { (trouble(error)) } })
}
