//! The recent entries of a transcript, bounded in bytes. Older ones, less their deltas, are in the ledger.

use std::collections::VecDeque;

use crate::api::{Entry, LogEntry, Millis};
use crate::text::Untrusted;

pub(super) const KEPT_BYTES: usize = 128 << 10;
/// While the ledger cannot write, entries wait here up to this size.
pub(super) const UNRECORDED_BYTES: usize = 64 << 20;

pub struct Ring {
    entries: VecDeque<LogEntry>,
    bytes: usize,
    last: u64,
    recorded: u64,
}

impl Ring {
    pub fn starting_after(last: u64) -> Self {
        Self { entries: VecDeque::new(), bytes: 0, last, recorded: last }
    }

    /// Numbers what it holds anew, to follow the entries that the ledger has.
    pub fn follow(&mut self, last_stored: u64) {
        if self.recorded >= last_stored {
            return;
        }
        let shift = last_stored - self.recorded;
        for logged in &mut self.entries {
            logged.seq += shift;
        }
        self.last += shift;
        self.recorded = last_stored;
    }

    pub fn push(&mut self, entry: Entry, at: Millis) {
        self.last += 1;
        self.bytes += entry.bytes();
        self.entries.push_back(LogEntry { seq: self.last, at, entry });
        self.trim();
    }

    pub fn last(&self) -> u64 {
        self.last
    }

    /// The number of the last entry that is no longer here.
    pub fn floor(&self) -> u64 {
        self.last - self.entries.len() as u64
    }

    pub fn after(&self, seq: u64) -> impl Iterator<Item = &LogEntry> {
        self.entries.iter().skip(seq.saturating_sub(self.floor()) as usize)
    }

    /// What has been streamed of an answer that has no entry yet. The ledger keeps no deltas.
    pub fn unfinished_answer(&self) -> Option<Untrusted> {
        let entries = self.entries.iter().rev().map(|logged| &logged.entry);
        let since_last =
            entries.take_while(|entry| entry.is_delta() || matches!(entry, Entry::Notice { .. } | Entry::Say { .. }));
        let mut parts: Vec<&str> = since_last
            .filter_map(|entry| match entry {
                Entry::TextDelta { text } => Some(&**text),
                _ => None,
            })
            .collect();
        parts.reverse();
        Untrusted::from(parts.concat()).unless_blank()
    }

    /// What the ledger lacks, and the number to pass to [`mark_recorded`](Self::mark_recorded) once it has it.
    pub fn unrecorded(&self) -> (Vec<LogEntry>, u64) {
        (self.after(self.recorded).filter(|logged| !logged.entry.is_delta()).cloned().collect(), self.last)
    }

    pub fn mark_recorded(&mut self, through: u64) {
        self.recorded = self.recorded.max(through);
        self.trim();
    }

    fn trim(&mut self) {
        while let Some(oldest) = self.entries.front() {
            let is_safe_to_drop = oldest.entry.is_delta() || oldest.seq <= self.recorded;
            let limit = if is_safe_to_drop { KEPT_BYTES } else { UNRECORDED_BYTES };
            if self.bytes <= limit {
                return;
            }
            self.bytes -= oldest.entry.bytes();
            self.entries.pop_front();
        }
    }
}
