//! omp explains a failed start on stderr only, sometimes after pages of minified code.

use crate::text::Untrusted;

const KEPT_BYTES: usize = 16 << 10;
const SHOWN_CHARACTERS: usize = 900;

#[derive(Clone, Debug, Default)]
pub struct StderrTail(Vec<u8>);

impl StderrTail {
    pub fn push(&mut self, bytes: &[u8]) {
        let first_kept = bytes.len().saturating_sub(KEPT_BYTES);
        self.0.extend_from_slice(&bytes[first_kept..]);
        let excess = self.0.len().saturating_sub(KEPT_BYTES);
        self.0.drain(..excess);
    }

    /// The end of what was written.
    pub fn text(&self) -> Untrusted {
        Untrusted::new(String::from_utf8_lossy(&self.0).trim()).tail(SHOWN_CHARACTERS)
    }

    /// The last line that begins with `error:`, or else the end of the text.
    pub fn reason(&self) -> Option<Untrusted> {
        let all = Untrusted::new(&String::from_utf8_lossy(&self.0));
        let flagged = all.lines().rev().find_map(|line| {
            let (label, rest) = line.split_once(':')?;
            label.eq_ignore_ascii_case("error").then(|| Untrusted::new(rest.trim()).head(SHOWN_CHARACTERS))
        });
        flagged.and_then(Untrusted::unless_blank).or_else(|| self.text().unless_blank())
    }
}
