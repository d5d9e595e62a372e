//! Messages, answers and tool calls.

use lemon_omp_present::{tail, transcript};
use lemon_omp_protocol::api::{Delivery, Entry, Result, SessionId, TranscriptMessage, limits};
use lemon_omp_protocol::text::Untrusted;
use maud::{Markup, html};

use super::{Page, Update, markdown};

/// An entry, and where the log has all of it.
pub struct Step<'a> {
    pub entry: &'a Entry,
    /// `None` for one that is whole.
    pub source: Option<(&'a SessionId, u64)>,
}

impl Step<'_> {
    fn id(&self, prefix: &str) -> Option<String> {
        self.source.map(|(session, seq)| format!("{prefix}-{session}-{seq}"))
    }

    /// The script asks for the rest of an abridged one as its call is opened.
    fn text(&self) -> Markup {
        let Some(text) = tool_text(self.entry).filter(|text| !text.trim().is_empty()) else { return html! {} };
        let source = self.source.filter(|_| text.chars().count() > limits::TRANSCRIPT_MESSAGE);
        html! {
            @match source {
                Some((session, seq)) => pre id=[self.id("whole")] tabindex="0" data-part data-session=(session) data-seq=(seq) { (text) },
                None => pre tabindex="0" { (text) },
            }
        }
    }
}

fn tool_text(entry: &Entry) -> Option<&Untrusted> {
    match entry {
        Entry::ToolStart { subject, .. } => subject.as_ref(),
        Entry::ToolEnd { output, .. } => Some(output),
        _ => None,
    }
}

impl Page {
    pub async fn whole_entry(&self, session: &SessionId, seq: u64) -> Result<Update> {
        let entry = tail::whole_entry(&self.omp, session, seq).await?;
        let text = entry.as_ref().and_then(tool_text);
        Ok(Update::of(text.map(|text| (format!("whole-{session}-{seq}"), html! { (text) }))))
    }
}

/// One for each message or call. A result joins its call where no other call could be the one that it belongs to.
pub fn rows(steps: &[Step]) -> Vec<Markup> {
    let mut rows = Vec::new();
    let mut open_calls = 0_usize;
    let mut steps = steps.iter().peekable();
    while let Some(step) = steps.next() {
        let mut result = None;
        match step.entry {
            Entry::ToolStart { .. } => {
                result = steps.next_if(|next| open_calls == 0 && matches!(next.entry, Entry::ToolEnd { .. }));
                open_calls += usize::from(result.is_none());
            }
            Entry::ToolEnd { .. } => open_calls = open_calls.saturating_sub(1),
            Entry::Answer { .. } | Entry::TurnEnd { .. } => open_calls = 0,
            _ => {}
        }
        rows.push(html! { div id=[step.id("entry")] { (row(step, result)) } });
    }
    rows
}

pub fn stored(messages: &[TranscriptMessage]) -> Markup {
    let entries: Vec<_> = messages.iter().flat_map(transcript::entries_of).collect();
    let steps: Vec<_> = entries.iter().map(|entry| Step { entry, source: None }).collect();
    html! { @for row in rows(&steps) { (row) } }
}

pub fn message(label: Option<&str>, text: &str) -> Markup {
    html! { p.message { @if let Some(label) = label { small { (label) } br; } (text) } }
}

pub fn delivery_label(delivery: Delivery) -> Option<&'static str> {
    match delivery {
        Delivery::Prompt => None,
        Delivery::Steer => Some("steer"),
        Delivery::FollowUp => Some("follow-up"),
        Delivery::Redirect => Some("redirect"),
    }
}

fn row(step: &Step, result: Option<&Step>) -> Markup {
    html! {
        @match step.entry {
            Entry::Message { delivery, text } => (message(delivery_label(*delivery), text)),
            Entry::Answer { text } | Entry::Say { text } => (markdown::render(text)),
            Entry::ToolStart { name, .. } => (call(name, step, result)),
            Entry::ToolEnd { name, .. } => (call(&format!("result of {name}"), step, None)),
            Entry::Asked { text } => p.verbatim { b { "Question" } br; (text) },
            Entry::Answered { text, by } => (message(Some(&format!("answer by {by}")), text)),
            Entry::Notice { text } => p.notice { (text) },
            Entry::TurnEnd { outcome, error } => p.rule { (outcome) @if let Some(error) = error { ": " (error) } },
            Entry::TextDelta { .. } | Entry::ThoughtDelta { .. } => {},
        }
    }
}

fn call(name: &str, step: &Step, result: Option<&Step>) -> Markup {
    let end = result.unwrap_or(step).entry;
    html! {
        details.tool {
            summary {
                b { (name) } " "
                @if let Entry::ToolEnd { is_error: true, .. } = end { span.pill.bad { "failed" } " " }
                @if let Entry::ToolEnd { in_background: true, .. } = end { span.pill.plain { "in the background" } " " }
                @if let Some(text) = tool_text(step.entry) { (text.line(160)) }
            }
            (step.text())
            @if let Some(result) = result { (result.text()) }
        }
    }
}
