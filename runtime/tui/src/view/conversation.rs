//! A conversation across its sessions, as blocks that are each laid out once for a width.

use std::ops::Range;

use lemon_omp_present::transcript;
use lemon_omp_protocol::api::{Entry, LogEntry, SessionId, TranscriptMessage};
use lemon_omp_protocol::text::Untrusted;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::tool_call::{Source, ToolCall};
use crate::markdown;
use crate::movement::{Direction, EndScroll};
use crate::text::wrap;

enum Content {
    Entry(Entry),
    Call(ToolCall),
    Divider(String),
}

struct Block {
    content: Content,
    /// `None` until it is laid out.
    lines: Option<Vec<Line<'static>>>,
}

/// A part of a tool call that is to be fetched whole.
pub struct Abridged {
    pub block: usize,
    pub source: Source,
}

#[derive(Default)]
pub struct Conversation {
    blocks: Vec<Block>,
    /// The answer that is being written.
    unfinished: Untrusted,
    /// `None` until it is laid out.
    unfinished_lines: Option<Vec<Line<'static>>>,
    pub scroll: EndScroll,
    /// The session of the last entry.
    speaker: Option<SessionId>,
    running_calls: usize,
    /// The block of the call that runs, if no other has run beside it.
    lone_call: Option<usize>,
    width: u16,
    selected: Option<usize>,
    must_show_selected: bool,
    on_screen: Range<usize>,
}

impl Conversation {
    /// Whether the log has anything.
    pub fn has_begun(&self) -> bool {
        self.speaker.is_some()
    }

    pub fn set_unfinished(&mut self, text: Untrusted) {
        if self.unfinished != text {
            self.unfinished = text;
            self.unfinished_lines = None;
        }
    }

    /// What was said before the session resumed it.
    pub fn add_earlier(&mut self, messages: &[TranscriptMessage]) {
        for entry in messages.iter().flat_map(transcript::entries_of) {
            self.add(entry, None);
        }
        if !messages.is_empty() {
            self.push(Content::Divider("resumed".to_owned()));
        }
    }

    pub fn add_logged(&mut self, session: SessionId, logged: LogEntry) {
        if self.speaker.as_ref().is_some_and(|speaker| *speaker != session) {
            self.push(Content::Divider(format!("in the session {session}")));
        }
        self.speaker = Some(session.clone());
        self.add(logged.entry, Some((session, logged.seq)));
    }

    /// The log does not say which end belongs to which start, so calls that overlap keep theirs apart.
    fn add(&mut self, entry: Entry, source: Option<Source>) {
        let block = match &entry {
            Entry::ToolStart { .. } => {
                let block = self.push(Content::Call(ToolCall::default()));
                self.lone_call = (self.running_calls == 0).then_some(block);
                self.running_calls += 1;
                block
            }
            Entry::ToolEnd { name, .. } => {
                self.running_calls = self.running_calls.saturating_sub(1);
                let start = self.lone_call.take().filter(|block| self.call(*block).is_some_and(|it| it.name == *name));
                start.unwrap_or_else(|| self.push(Content::Call(ToolCall::default())))
            }
            Entry::TurnEnd { .. } => {
                self.running_calls = 0;
                self.lone_call = None;
                self.push(Content::Entry(entry));
                return;
            }
            _ => {
                self.push(Content::Entry(entry));
                return;
            }
        };
        self.complete_call(block, entry, source);
    }

    pub fn complete_call(&mut self, block: usize, entry: Entry, source: Option<Source>) {
        if let Some(call) = self.change_call(block) {
            call.take(entry, source);
        }
    }

    /// Returns its number.
    fn push(&mut self, content: Content) -> usize {
        self.blocks.push(Block { content, lines: None });
        self.blocks.len() - 1
    }

    fn call(&self, block: usize) -> Option<&ToolCall> {
        if let Content::Call(call) = &self.blocks.get(block)?.content { Some(call) } else { None }
    }

    fn change_call(&mut self, block: usize) -> Option<&mut ToolCall> {
        let Block { content: Content::Call(call), lines } = self.blocks.get_mut(block)? else { return None };
        *lines = None;
        Some(call)
    }

    fn calls(&self) -> Vec<usize> {
        (0..self.blocks.len()).filter(|block| self.call(*block).is_some()).collect()
    }

    pub fn has_calls(&self) -> bool {
        (0..self.blocks.len()).any(|block| self.call(block).is_some())
    }

    /// A selection that has been scrolled away counts for nothing.
    fn selected_on_screen(&self) -> Option<usize> {
        self.selected.filter(|block| self.on_screen.contains(block))
    }

    pub fn select_call(&mut self, direction: Direction) {
        let mut calls = self.calls().into_iter();
        let current = self.selected_on_screen();
        let wanted = match direction {
            Direction::Back => calls.rfind(|block| *block < current.unwrap_or(self.on_screen.end)),
            Direction::Forward => calls.find(|block| *block >= current.map_or(self.on_screen.start, |at| at + 1)),
        };
        let Some(wanted) = wanted.or(current) else { return };
        for block in self.selected.into_iter().chain([wanted]) {
            self.blocks[block].lines = None;
        }
        self.selected = Some(wanted);
        self.on_screen = wanted..wanted + 1;
        self.must_show_selected = true;
    }

    /// With none selected, it takes the last one up to the end of the screen.
    pub fn toggle_call(&mut self) {
        if self.selected_on_screen().is_none() {
            self.select_call(Direction::Back);
        }
        if let Some(call) = self.selected.and_then(|block| self.change_call(block)) {
            call.is_open = !call.is_open;
        }
        self.must_show_selected = true;
    }

    pub fn toggle_all_calls(&mut self) {
        let calls = self.calls();
        let opens = !calls.iter().any(|block| self.call(*block).is_some_and(|call| call.is_open));
        for block in calls {
            if let Some(call) = self.change_call(block) {
                call.is_open = opens;
            }
        }
    }

    /// What the open calls lack. Each is given once.
    pub fn take_abridged(&mut self) -> Vec<Abridged> {
        let mut wanted = Vec::new();
        for (block, Block { content, .. }) in self.blocks.iter_mut().enumerate() {
            if let Content::Call(call) = content
                && call.is_open
            {
                wanted.extend(call.abridged.drain(..).map(|source| Abridged { block, source }));
            }
        }
        wanted
    }

    /// The lines that are on a screen of this size. `trailer` follows the last answer.
    pub fn page(&mut self, width: u16, height: usize, trailer: Vec<Line<'static>>) -> Vec<Line<'static>> {
        self.unfinished_lines.take_if(|_| self.width != width);
        self.lay_out(width);
        let unfinished = &*self.unfinished_lines.get_or_insert_with(|| answer_lines(&self.unfinished, width));

        let mut places = Vec::new();
        let mut count = 0;
        for lines in self.blocks.iter().flat_map(|block| &block.lines) {
            places.push(count..count + lines.len());
            count += lines.len();
        }
        if std::mem::take(&mut self.must_show_selected)
            && let Some(block) = self.selected
        {
            self.scroll.show(places[block].clone(), height);
        }
        let top = self.scroll.fit(count + unfinished.len() + trailer.len(), height);
        let first = places.partition_point(|place| place.end <= top);
        self.on_screen = first..places.partition_point(|place| place.start < top + height);

        let skipped = top - places.get(first).map_or(count, |place| place.start);
        let lines =
            self.blocks[first..].iter().flat_map(|block| &block.lines).flatten().chain(unfinished).chain(&trailer);
        lines.skip(skipped).take(height).cloned().collect()
    }

    fn lay_out(&mut self, width: u16) {
        let has_new_width = self.width != width;
        self.width = width;
        for (number, block) in self.blocks.iter_mut().enumerate() {
            if has_new_width || block.lines.is_none() {
                block.lines = Some(match &block.content {
                    Content::Call(call) => call.lines(width.into(), self.selected == Some(number)),
                    Content::Divider(text) => vec![format!("── {text}").dim().into()],
                    Content::Entry(entry) => entry_lines(entry, width),
                });
            }
        }
    }
}

pub fn entry_lines(entry: &Entry, width: u16) -> Vec<Line<'static>> {
    match entry {
        Entry::Answer { text } | Entry::Say { text } => answer_lines(text, width),
        _ => wrap(&transcript::describe_whole(entry).unwrap_or_default(), width, 2),
    }
}

/// Indented, so that nothing in it can pass for a message or a tool call.
fn answer_lines(text: &str, width: u16) -> Vec<Line<'static>> {
    let mut lines = markdown::render(text, width.saturating_sub(2).into());
    for line in &mut lines {
        line.spans.insert(0, Span::raw("  "));
    }
    if !lines.is_empty() {
        lines.insert(0, Line::default());
        lines.push(Line::default());
    }
    lines
}
