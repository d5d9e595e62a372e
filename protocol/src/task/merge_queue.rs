//! Which tasks of one target's merge queue are tried together.
//!
//! All that wait are one batch. If it fails, its first half is tried, and so on until one task fails alone. Those who
//! come meanwhile wait for that, so no task is starved.

const LARGEST_BATCH: usize = 100;

#[derive(Debug)]
pub struct MergeQueue<Id> {
    /// They have failed together, or are what is left of such a batch.
    suspects: Vec<Id>,
}

impl<Id> Default for MergeQueue<Id> {
    fn default() -> Self {
        Self { suspects: Vec::new() }
    }
}

impl<Id: Clone + PartialEq> MergeQueue<Id> {
    /// `waiting` has the oldest first, and each task after those that it comes after.
    pub fn next_batch(&mut self, waiting: &[Id]) -> Vec<Id> {
        self.suspects.retain(|suspect| waiting.contains(suspect));
        match self.suspects.len() {
            0 => waiting[..waiting.len().min(LARGEST_BATCH)].to_vec(),
            count => self.suspects[..count.div_ceil(2)].to_vec(),
        }
    }

    pub fn failed_together(&mut self, batch: Vec<Id>) {
        self.suspects = batch;
    }

    /// One task has failed alone, so nothing speaks against the others any more.
    pub fn found_the_cause(&mut self) {
        self.suspects.clear();
    }
}
