//! omp explains a failed start on stderr only, sometimes after pages of minified code.

use crate::text::Untrusted;

const KEPT_BYTES: usize = 16 << 10;
const SHOWN_CHARACTERS: usize = 900;

#[derive(Clone, Debug)]
pub struct StderrTail {
    kept: Vec<u8>,
    limit: usize,
}

impl Default for StderrTail {
    fn default() -> Self {
        Self::keeping(KEPT_BYTES)
    }
}

impl StderrTail {
    pub fn keeping(bytes: usize) -> Self {
        Self { kept: Vec::new(), limit: bytes }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let first_kept = bytes.len().saturating_sub(self.limit);
        self.kept.extend_from_slice(&bytes[first_kept..]);
        let excess = self.kept.len().saturating_sub(self.limit);
        self.kept.drain(..excess);
    }

    pub fn all(&self) -> Untrusted {
        Untrusted::new(String::from_utf8_lossy(&self.kept).trim())
    }

    /// The end of what was written.
    pub fn text(&self) -> Untrusted {
        self.all().tail(SHOWN_CHARACTERS)
    }

    /// The last line that begins with `error:`, or else the end of the text.
    pub fn reason(&self) -> Option<Untrusted> {
        let all = self.all();
        let flagged = all.lines().rev().find_map(|line| {
            let (label, rest) = line.split_once(':')?;
            label.eq_ignore_ascii_case("error").then(|| Untrusted::new(rest.trim()).head(SHOWN_CHARACTERS))
        });
        flagged.and_then(Untrusted::unless_blank).or_else(|| self.text().unless_blank())
    }
}
