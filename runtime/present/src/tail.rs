//! The end of a session's transcript, with the answer that is being written.

use std::collections::{BTreeSet, VecDeque};

use lemon_omp_protocol::api::params::Log;
use lemon_omp_protocol::api::{Call, Entry, LogEntry, Result, SessionId};
use lemon_omp_protocol::network::Refusal;
use lemon_omp_protocol::text::Untrusted;

const KEPT_ENTRIES: usize = 100;

#[derive(Default)]
pub struct Tail {
    pub entries: VecDeque<LogEntry>,
    pub unfinished: Untrusted,
    /// Whether older entries were left out.
    pub is_cut: bool,
    /// The hosts that the sandbox has refused it, each with its port.
    pub refused: BTreeSet<String>,
    cursor: u64,
}

impl Tail {
    /// With `is_whole` it keeps every entry. A long command or output is abridged; [`whole_entry`] has all of it.
    pub async fn catch_up(&mut self, omp: &impl Call, id: &SessionId, is_whole: bool) -> Result<()> {
        loop {
            let from_start = Log::new(id.clone().into());
            let next_page = Log { after: Some(self.cursor), deltas: Some(true), ..from_start };
            let page = omp.call(next_page).await?;
            let has_moved = page.cursor != self.cursor;
            self.cursor = page.cursor;
            for logged in page.entries {
                self.push(logged);
            }
            if !is_whole && self.entries.len() > KEPT_ENTRIES {
                self.entries.drain(..self.entries.len() - KEPT_ENTRIES);
                self.is_cut = true;
            }
            if !page.more || !has_moved {
                return Ok(());
            }
        }
    }

    fn push(&mut self, logged: LogEntry) {
        match &logged.entry {
            Entry::TextDelta { text } => self.unfinished.push(text),
            Entry::ThoughtDelta { .. } => {}
            Entry::Answer { .. } | Entry::TurnEnd { .. } => {
                self.unfinished = Untrusted::default();
                self.entries.push_back(logged);
            }
            Entry::Notice { text } => {
                self.refused.extend(Refusal::destination_in(text).map(str::to_owned));
                self.entries.push_back(logged);
            }
            _ => self.entries.push_back(logged),
        }
    }
}

/// `None` if the log no longer has it.
pub async fn whole_entry(omp: &impl Call, id: &SessionId, seq: u64) -> Result<Option<Entry>> {
    let from_there = Log { after: Some(seq.saturating_sub(1)), full: Some(true), ..Log::new(id.clone().into()) };
    let mut entries = omp.call(from_there).await?.entries.into_iter();
    Ok(entries.find(|logged| logged.seq == seq).map(|logged| logged.entry))
}
