//! Which page an address names, and the addresses of pages.

use lemon_omp_protocol::api::SessionId;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct PageQuery {
    #[serde(skip_serializing)]
    pub receipt: String,
    pub ids: Option<String>,
    pub cwd: Option<String>,
    pub offset: Option<usize>,
    pub model: Option<String>,
    pub search: Option<String>,
    pub free: Option<bool>,
    pub session: Option<SessionId>,
    pub child: Option<String>,
    pub whole: Option<bool>,
}

impl PageQuery {
    /// The address of `path` with this query.
    pub fn on(&self, path: &str) -> String {
        let query = serde_urlencoded::to_string(self).unwrap_or_default();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}

pub enum PageKind {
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

impl PageKind {
    /// `path` begins with `/omp`.
    pub fn from_path(path: &str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').skip(2).collect();
        let kind = match segments[..] {
            [] => Self::Board,
            ["batch"] => Self::Batch,
            ["new"] => Self::New,
            ["models"] => Self::Models,
            ["history"] => Self::History,
            ["cost"] => Self::Cost,
            ["sessions", id] => Self::Session(id.parse().ok()?),
            ["sessions", id, "subagent"] => Self::Subagent(id.parse().ok()?),
            ["sessions", id, "diff"] => Self::Diff(id.parse().ok()?),
            ["sessions", id, "discard"] => Self::Discard(id.parse().ok()?),
            _ => return None,
        };
        Some(kind)
    }
}

pub fn session_url(id: &SessionId) -> String {
    format!("/omp/sessions/{id}")
}
