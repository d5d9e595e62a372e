//! Which page an address names, and the addresses of pages.

use lemon_omp_protocol::api::{Class, Result, SessionId, SessionRef};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PageQuery {
    pub ids: Option<String>,
    pub workspace: Option<String>,
    pub repo: Option<String>,
    pub offset: Option<usize>,
    pub model: Option<String>,
    pub search: Option<String>,
    pub free: Option<bool>,
    pub session: Option<SessionId>,
    pub child: Option<String>,
    /// All of a long list or conversation.
    pub whole: Option<bool>,
}

impl PageQuery {
    /// The address of `path` with this query.
    pub fn on(&self, path: &str) -> String {
        let query = serde_urlencoded::to_string(self).unwrap_or_default();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }

    pub fn is_whole(&self) -> bool {
        self.whole == Some(true)
    }
}

#[derive(Clone, PartialEq)]
pub enum PageKind {
    Board,
    Batch,
    New,
    Models,
    History,
    Cost,
    /// Or a session that is no task.
    Task(SessionRef),
    Subagent(SessionRef),
    Discard(SessionRef),
}

pub fn parse(address: &str) -> Result<(PageKind, PageQuery)> {
    let (path, query) = address.split_once('?').unwrap_or((address, ""));
    let found = kind_of(path).zip(serde_urlencoded::from_str(query).ok());
    found.ok_or_else(|| Class::NotFound.error("there is no such page"))
}

/// `path` begins with `/omp`.
fn kind_of(path: &str) -> Option<PageKind> {
    let segments: Vec<_> = path.split('/').skip(2).collect();
    Some(match segments[..] {
        [] => PageKind::Board,
        ["batch"] => PageKind::Batch,
        ["new"] => PageKind::New,
        ["models"] => PageKind::Models,
        ["history"] => PageKind::History,
        ["cost"] => PageKind::Cost,
        ["tasks", id] => PageKind::Task(id.parse().ok()?),
        ["tasks", id, "subagent"] => PageKind::Subagent(id.parse().ok()?),
        ["tasks", id, "discard"] => PageKind::Discard(id.parse().ok()?),
        _ => return None,
    })
}

pub fn task_url(id: &str) -> String {
    format!("/omp/tasks/{id}")
}
