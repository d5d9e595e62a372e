//! The conversation of a task: all its sessions' logs, by time.

use lemon_omp_protocol::api::{Entry, Snapshot};
use maud::{Markup, html};

use crate::pages::conversation::{self, Step};
use crate::pages::{Page, Parts, markdown, task_url};

/// A new entry brings only this many with it.
const ROWS_IN_A_PART: usize = 100;

impl Page {
    pub(super) fn transcript(&self, session: &Snapshot, parts: &mut Parts) -> Markup {
        let subject = &self.subject;
        let rows = conversation::rows(&self.steps());
        let is_cut = subject.tails.values().any(|tail| tail.is_cut);
        let earlier = &subject.brief.earlier;
        let before = html! {
            @if is_cut {
                p { a href={ (task_url(&session.id)) "?whole=true" } { "Show the whole transcript" } }
            } @else if !earlier.is_empty() {
                (conversation::stored(earlier))
                p.rule { "resumed as " (session.id) }
            } @else if rows.is_empty() {
                p.muted { @if session.status.is_busy() { "It has not begun yet." } @else { "Nothing has been said." } }
            }
        };
        let unfinished = subject.tails.values().filter(|tail| !tail.unfinished.is_empty());
        let after = html! {
            @for tail in unfinished { (markdown::render(&tail.unfinished)) }
            @for waiting in &session.waiting_messages {
                @let kind = conversation::delivery_label(waiting.delivery).unwrap_or("message");
                div.waiting { (conversation::message(Some(&format!("{kind}, not delivered yet")), &waiting.text)) }
            }
        };
        html! {
            section.card #conversation {
                h2 { "Conversation" }
                div.transcript #transcript data-follows tabindex="0" role="group" aria-label="Transcript" {
                    (parts.place("earlier", before))
                    @for (number, rows) in rows.chunks(ROWS_IN_A_PART).enumerate() {
                        (parts.place(&format!("rows-{number}"), html! { @for row in rows { (row) } }))
                    }
                    (parts.place("unfinished", after))
                }
            }
        }
    }

    /// Without the prompt, which stands above them.
    fn steps(&self) -> Vec<Step<'_>> {
        let tails = self.subject.tails.iter();
        let mut all: Vec<_> =
            tails.flat_map(|(id, tail)| tail.entries.iter().map(move |logged| (id, logged))).collect();
        if self.subject.tails.len() > 1 {
            all.sort_by_key(|(_, logged)| logged.at);
        }
        let first_message = all.iter().enumerate().find_map(|(place, (_, logged))| match &logged.entry {
            Entry::Message { text, .. } => Some((place, text)),
            _ => None,
        });
        if let Some((place, _)) = first_message.filter(|(_, text)| self.subject.prompt() == Some(text)) {
            all.remove(place);
        }
        all.into_iter().map(|(id, logged)| Step { entry: &logged.entry, source: Some((id, logged.seq)) }).collect()
    }
}
