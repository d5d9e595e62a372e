//! The end of a session's transcript, with the answer that is being written.

use std::collections::VecDeque;

use lemon_omp_protocol::api::params::Log;
use lemon_omp_protocol::api::{Call, Entry, LogEntry, Result, SessionId};
use lemon_omp_protocol::text::Untrusted;

pub const ENTRIES: usize = 100;

#[derive(Default)]
pub struct Tail {
    pub entries: VecDeque<LogEntry>,
    pub unfinished: Untrusted,
    /// Whether older entries were left out.
    pub is_cut: bool,
    cursor: u64,
}

impl Tail {
    pub fn has_output(&self) -> bool {
        self.entries.iter().any(|logged| matches!(logged.entry, Entry::ToolEnd { .. }))
    }

    /// With no limit on their number, the entries also come whole.
    pub async fn catch_up(&mut self, omp: &impl Call, id: &SessionId, most: usize) -> Result<()> {
        loop {
            let page = omp
                .call(Log {
                    after: Some(self.cursor),
                    deltas: Some(true),
                    full: Some(most == usize::MAX),
                    ..Log::new(id.clone().into())
                })
                .await?;
            let has_moved = std::mem::replace(&mut self.cursor, page.cursor) != page.cursor;
            for logged in page.entries {
                match &logged.entry {
                    Entry::TextDelta { text } => self.unfinished.push(text),
                    Entry::ThoughtDelta { .. } => {}
                    entry => {
                        if matches!(entry, Entry::Answer { .. } | Entry::TurnEnd { .. }) {
                            self.unfinished = Untrusted::default();
                        }
                        self.entries.push_back(logged);
                    }
                }
            }
            self.is_cut |= self.entries.drain(..self.entries.len().saturating_sub(most)).count() > 0;
            if !(page.more && has_moved) {
                return Ok(());
            }
        }
    }
}
