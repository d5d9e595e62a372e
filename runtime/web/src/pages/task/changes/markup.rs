//! A diff as HTML.

use lemon_omp_present::diff::syntax::{Span, Token};
use lemon_omp_present::diff::{Diff, File, Line, Piece};
use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::results::Changes;
use lemon_omp_protocol::api::{Class, Error, SessionId, counted};
use maud::{Markup, html};

use crate::pages::approvals::line_class;
use crate::pages::error_sentences;
use crate::pages::widgets::{field, form, with_code};

/// The browser lays out only the blocks that are in view.
pub const BLOCK_LINES: usize = 100;

pub struct Layout<'a> {
    pub id: &'a SessionId,
    pub changes: &'a Changes,
    pub diff: &'a Diff,
}

impl Layout<'_> {
    /// No other diff has it, so that lines never stand under another file's name.
    fn file_id(&self, file: usize) -> String {
        format!("file-{:.8}{:.8}-{file}", self.changes.state, self.changes.base)
    }

    pub fn block_id(&self, file: usize, block: usize) -> String {
        format!("{}-{block}", self.file_id(file))
    }

    /// All but the lines.
    pub fn outline(&self, can_merge: bool) -> Markup {
        let Self { id, changes, diff } = self;
        html! {
            div.spread {
                h2 { "Changes " span.muted { (format::totals(&changes.files)) " against " code { (format!("{:.12}", changes.base)) } } }
                @if diff.files.len() > 1 { button.quiet #fold-all { "Fold or open all" } }
            }
            @for folder in &changes.left_out {
                p.note.warn { "Left out: the files in " (format::path(folder)) ", which is another repository." }
            }
            @if let Some(conflicts) = phrases::conflicts(changes) { p.note.warn { "As it stands, " (conflicts) "." } }
            @if let Some(cut) = diff.cut_note(id) { p.note.warn { (with_code(&cut)) } }
            @if diff.files.is_empty() {
                p.muted { "It has changed nothing so far." }
            } @else {
                @if can_merge { div.card id={ "merging-" (changes.state) } { (self.merge_form()) } }
                div.diff {
                    (self.index())
                    div { @for (number, file) in diff.files.iter().enumerate() { (self.file(number, file)) } }
                }
            }
        }
    }

    /// A session that is still open is no task yet, and merges at once.
    fn merge_form(&self) -> Markup {
        let fields = html! {
            input type="hidden" name="state" value=(self.changes.state);
            div.fields {
                (field("Commit message", "commit_message", "made from the session's title"))
                button.primary data-guarded { "Merge" }
            }
        };
        form("merge", self.id, fields)
    }

    fn index(&self) -> Markup {
        html! {
            details.card.index open {
                summary { (counted(self.diff.files.len() as u64, "file")) }
                ul.plain {
                    @for (number, file) in self.diff.files.iter().enumerate() {
                        li.spread { a href={ "#" (self.file_id(number)) } { (file.path) } (counts(file)) }
                    }
                }
                small #comment-help { "To comment, click a line's number; or in a file press ↓ and Enter." }
            }
        }
    }

    fn file(&self, number: usize, file: &File) -> Markup {
        html! {
            details.file id=(self.file_id(number)) data-path=(file.path) open {
                summary { b { (file.path) } " " (counts(file)) @for note in &file.notes { " " span.pill.plain { (note) } } }
                @if !file.lines.is_empty() {
                    div.lines tabindex="0" role="group" aria-label={ "Lines of " (file.path) } aria-describedby="comment-help" {
                        @for (block, lines) in file.lines.chunks(BLOCK_LINES).enumerate() {
                            div.block id=(self.block_id(number, block)) data-part data-rows=(lines.len()) {}
                        }
                    }
                }
            }
        }
    }
}

fn counts(file: &File) -> Markup {
    html! { span.size { ins { "+" (file.added) } " " del { "−" (file.removed) } } }
}

pub fn missing(error: &Error) -> Markup {
    html! {
        h2 { "Changes" }
        div.muted { (error_sentences(error)) }
        @if error.class == Class::Unavailable { a href="" { "Load it again" } }
    }
}

/// `colours` has those of each line, or is empty.
pub fn rows(lines: &[Line], colours: &[Vec<Span>]) -> Markup {
    html! {
        @for (index, line) in lines.iter().enumerate() {
            div.(line_class(line.kind)) data-old=[line.old] data-new=[line.new] {
                code { @for piece in line.pieces(colours.get(index).map_or(&[], Vec::as_slice)) { (coloured(&piece)) } }
            }
        }
    }
}

fn coloured(piece: &Piece) -> Markup {
    let class = piece.token.map(|token| match token {
        Token::Comment => "remark",
        Token::Text => "string",
        Token::Constant => "constant",
        Token::Keyword => "keyword",
        Token::Name => "name",
    });
    html! {
        @if piece.is_changed {
            mark class=[class] { (piece.text) }
        } @else if let Some(class) = class {
            span class=(class) { (piece.text) }
        } @else {
            (piece.text)
        }
    }
}
