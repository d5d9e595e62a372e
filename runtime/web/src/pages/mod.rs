//! The pages, one to a file or folder. maud escapes all that is spliced in.

mod address;
mod approvals;
mod board;
mod cards;
mod conversation;
mod cost;
mod discard;
mod frame;
mod history;
mod markdown;
mod models;
mod parts;
mod questions;
mod start;
mod subagent;
mod task;
mod widgets;

pub use address::task_url;
use address::{PageKind, PageQuery};
pub use board::MAX_BATCH;
pub use frame::{error_document, shell};
use lemon_omp_actors::Handle;
use lemon_omp_present::board::{Backlog, Board, RECENT};
use lemon_omp_protocol::api::{Class, Event, Result};
use maud::Markup;
pub use parts::Update;
use parts::{Parts, Shown};
pub use start::task_receipts;
use task::Subject;
pub use widgets::{error_sentences, outside_link};

/// One page, for as long as a browser has it open.
pub struct Page {
    omp: Handle,
    kind: PageKind,
    query: PageQuery,
    pub board: Board,
    /// What a task's page has loaded.
    subject: Subject,
    /// Of a page that is not live.
    settled: Option<Markup>,
    shown: Shown,
    has_content: bool,
}

impl Page {
    pub fn open(omp: Handle, address: &str, has_content: bool) -> Result<Self> {
        let (kind, query) = address::parse(address)?;
        let (board, subject, shown) = Default::default();
        Ok(Self { omp, kind, query, board, subject, settled: None, shown, has_content })
    }

    pub async fn load_sessions(&mut self) -> Result<()> {
        let recent = match self.kind {
            PageKind::Board => RECENT,
            PageKind::New | PageKind::History => 1,
            _ => 0,
        };
        self.board = Board::load(&self.omp, recent).await?;
        Ok(())
    }

    pub fn set_backlog(&mut self, backlog: Backlog) {
        self.board.set_backlog(backlog);
        self.subject.forget_report();
    }

    /// A task's page is not rendered again for each word of every other worker.
    pub fn shows(&self, event: &Event) -> bool {
        match (&self.kind, event) {
            (PageKind::Task(_), Event::Session(event)) => self.subject.has_session(&event.session.id),
            _ => true,
        }
    }

    /// Only the query of the address counts.
    pub fn refresh(&mut self, address: &str) -> Result<()> {
        self.query = address::parse(address)?.1;
        self.settled = None;
        Ok(())
    }

    /// The parts that have changed, if any have.
    pub async fn render(&mut self) -> Result<Option<Update>> {
        let mut parts = Parts::default();
        let content = match self.content(&mut parts).await {
            Ok(content) => content,
            // What is on the screen may hold a draft. The page says that it is out of date, and connects again.
            Err(error) if self.has_content && error.class == Class::Unavailable => return Err(error),
            Err(error) => {
                self.subject = Subject::default();
                frame::error_content(&error)
            }
        };
        parts.add("content", content);
        self.has_content = true;
        self.add_frame(&mut parts);
        Ok(self.shown.replace(parts))
    }

    async fn content(&mut self, parts: &mut Parts) -> Result<Markup> {
        if let Some(content) = &self.settled {
            return Ok(content.clone());
        }
        let content = match self.kind.clone() {
            PageKind::Board => return self.board_page(parts).await,
            PageKind::Batch => return self.batch().await,
            PageKind::Cost => return self.cost().await,
            PageKind::Task(id) => return self.task(&id, parts).await,
            PageKind::Subagent(id) => return self.subagent(&id).await,
            PageKind::New => self.new_work().await?,
            PageKind::Models => self.models().await?,
            PageKind::History => self.history().await,
            PageKind::Discard(id) => self.discard(&id).await?,
        };
        Ok(self.settled.insert(content).clone())
    }
}
