//! The pages, one to a file. maud escapes all that is spliced in.

mod address;
mod board;
mod changes;
mod cost;
mod frame;
mod history;
mod models;
mod parts;
mod questions;
mod session;
mod start;
mod subagent;

pub use address::session_url;
use address::{PageKind, PageQuery};
use axum::http::Uri;
pub use board::MAX_BATCH;
pub use frame::{FormReceipt, error_content, error_document};
use lemon_omp_actors::{Handle, ids};
use lemon_omp_present::board::{Board, RECENT};
use lemon_omp_present::tail::Tail;
use lemon_omp_protocol::api::{Class, Result};
use maud::Markup;
pub use parts::error_sentences;
pub use start::task_receipts;

pub struct Page<'a> {
    omp: &'a Handle,
    kind: PageKind,
    query: PageQuery,
    address: String,
    /// Tells this visit's forms from another's.
    nonce: String,
    pub board: Board,
    tail: Tail,
}

impl<'a> Page<'a> {
    pub async fn open(omp: &'a Handle, uri: &Uri) -> Result<Self> {
        let missing = || Class::NotFound.error("there is no such page");
        let kind = PageKind::from_path(uri.path()).ok_or_else(missing)?;
        let query: PageQuery = serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(|_| missing())?;
        let recent = match kind {
            PageKind::Board => RECENT,
            PageKind::New | PageKind::History => 1,
            _ => 0,
        };
        let address = query.on(uri.path());
        let nonce = ids::named("form", 12)?.to_string();
        let board = Board::load(omp, recent).await?;
        Ok(Self { omp, kind, query, address, nonce, board, tail: Tail::default() })
    }

    pub fn receipt_key(&self) -> &str {
        &self.query.receipt
    }

    pub fn is_live(&self) -> bool {
        matches!(self.kind, PageKind::Board | PageKind::Batch | PageKind::Cost | PageKind::Session(_))
            && self.query.whole.is_none()
    }

    pub async fn content(&mut self) -> Result<Markup> {
        match &self.kind {
            PageKind::Board => self.all_sessions().await,
            PageKind::Batch => self.batch().await,
            PageKind::New => Ok(self.new_session()),
            PageKind::Models => self.models().await,
            PageKind::History => Ok(self.history().await),
            PageKind::Cost => self.cost().await,
            PageKind::Session(id) => self.session(&id.clone()).await,
            PageKind::Subagent(id) => self.subagent(id).await,
            PageKind::Diff(id) => self.diff(id).await,
            PageKind::Discard(id) => self.discard(id).await,
        }
    }
}
