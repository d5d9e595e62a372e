//! A reviewer's comments on lines of a diff, as one message for the worker.

use lemon_omp_protocol::mentions;
use lemon_omp_protocol::text::Untrusted;
use serde::Deserialize;

const QUOTED_CHARACTERS: usize = 300;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    pub path: String,
    /// In the file as it is now, or for a removed line as it was.
    pub line: u32,
    pub is_removed: bool,
    /// What that line says.
    pub code: String,
    pub text: String,
}

/// `reply` is what the reviewer says besides, and may be empty.
pub fn message(reply: &str, comments: &[Comment]) -> String {
    let mut comments: Vec<_> = comments.iter().filter(|comment| !comment.text.trim().is_empty()).collect();
    comments.sort_by_key(|comment| (&comment.path, comment.line));
    let mut parts = vec![reply.trim().to_owned()];
    if !comments.is_empty() {
        parts.push("Comments on lines of your diff. Each quotes its line after `>`.".to_owned());
    }
    parts.extend(comments.into_iter().map(describe));
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn describe(comment: &Comment) -> String {
    let line = if comment.is_removed { "removed line" } else { "line" };
    let path = Untrusted::new(&comment.path).line(QUOTED_CHARACTERS);
    let code = Untrusted::new(&comment.code).line(QUOTED_CHARACTERS);
    // The worker wrote both, and a mention in them would have omp attach the file that it names.
    let place = mentions::escape(&format!("{path}, {line} {}:\n> {code}", comment.line));
    format!("{place}\n{}", comment.text.trim())
}
