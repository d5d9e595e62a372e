//! An answer's Markdown as lines of a given width. HTML stays text, and a link or an image shows its address.

mod table;
#[cfg(test)]
mod tests;

use lemon_omp_protocol::text::Untrusted;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use table::Table;

use crate::spans::{Break, break_lines, verbatim};

pub fn render(markdown: &str, width: usize) -> Vec<Line<'static>> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer { width, ..Writer::default() };
    for event in Parser::new_ext(markdown, options) {
        writer.take(event);
    }
    writer.end_line();
    writer.lines
}

/// What a quote or a list's item puts before its lines.
struct Margin {
    first: Option<String>,
    further: String,
}

#[derive(Default)]
struct Writer {
    width: usize,
    lines: Vec<Line<'static>>,
    /// Of the line or the cell that is being written.
    spans: Vec<Span<'static>>,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// For each open list, the number of its next item if it has numbers.
    lists: Vec<Option<u64>>,
    addresses: Vec<String>,
    /// The text of an open block of code or HTML.
    code: Option<String>,
    table: Option<Table>,
    wants_gap: bool,
}

impl Writer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code {
                Some(code) => code.push_str(&text),
                None => self.write(&text, Style::new()),
            },
            Event::Code(text) => self.write(&text, Style::new().cyan()),
            Event::InlineMath(text) | Event::DisplayMath(text) | Event::FootnoteReference(text) => {
                self.write(&text, Style::new());
            }
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::TaskListMarker(is_done) => self.write(if is_done { "[x] " } else { "[ ] " }, Style::new()),
            Event::Rule => {
                self.end_line();
                self.write(&"─".repeat(self.room()), Style::new().dim());
                self.end_block();
            }
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { .. } => {
                self.end_line();
                self.begin_style(Style::new().bold().underlined());
            }
            Tag::Emphasis => self.begin_style(Style::new().italic()),
            Tag::Strong | Tag::TableHead => self.begin_style(Style::new().bold()),
            Tag::Strikethrough => self.begin_style(Style::new().crossed_out()),
            Tag::Link { dest_url, .. } => self.addresses.push(dest_url.into_string()),
            Tag::Image { dest_url, .. } => {
                self.write("image: ", Style::new().dim());
                self.addresses.push(dest_url.into_string());
            }
            Tag::BlockQuote(_) => {
                self.end_line();
                self.margins.push(Margin { first: None, further: "┃ ".to_owned() });
            }
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                self.end_line();
                self.code = Some(String::new());
            }
            Tag::List(first_number) => {
                self.end_line();
                self.lists.push(first_number);
            }
            Tag::Item => self.begin_item(),
            Tag::Table(alignments) => {
                self.end_line();
                self.table = Some(Table::new(alignments));
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph => self.end_block(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_block();
            }
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::TableHead => {
                self.styles.pop();
            }
            TagEnd::Link | TagEnd::Image => self.end_link(),
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::CodeBlock | TagEnd::HtmlBlock => self.end_code(),
            TagEnd::TableCell => {
                if let Some(table) = &mut self.table {
                    table.add_cell(std::mem::take(&mut self.spans));
                }
            }
            TagEnd::Table => {
                let lines = self.table.take().map(|table| table.lines(self.room()));
                self.add_lines(lines.unwrap_or_default());
                self.end_block();
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn begin_style(&mut self, style: Style) {
        self.styles.push(self.style().patch(style));
    }

    /// An entity such as `&#27;` has become a control character by now, so the text is cleaned again.
    fn write(&mut self, text: &str, style: Style) {
        let clean = Untrusted::new(text).replace('\n', " ");
        self.spans.push(Span::styled(clean, self.style().patch(style)));
    }

    fn begin_item(&mut self) {
        let mut bullet = "• ".to_owned();
        if let Some(Some(number)) = self.lists.last_mut() {
            bullet = format!("{number}. ");
            *number += 1;
        }
        let further = " ".repeat(bullet.chars().count());
        self.margins.push(Margin { first: Some(bullet), further });
    }

    fn end_link(&mut self) {
        let address = self.addresses.pop().unwrap_or_default();
        let is_its_own_text = self.spans.last().is_some_and(|span| span.content == address);
        if !is_its_own_text {
            self.write(&format!(" ({address})"), Style::new().dim());
        }
    }

    fn end_code(&mut self) {
        let code = Untrusted::new(&self.code.take().unwrap_or_default());
        for line in code.lines() {
            self.add_lines(verbatim(Span::raw("  "), &[Span::styled(line, Style::new().cyan())], self.room()));
        }
        self.end_block();
    }

    fn end_line(&mut self) {
        let spans = std::mem::take(&mut self.spans);
        if !spans.is_empty() {
            self.add_lines(break_lines(&spans, self.room(), Break::AtBlanks));
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    /// Margins take at most about half of a line, however deep the text is nested.
    fn shown_margins(&self) -> usize {
        self.margins.len().min(self.width / 6)
    }

    fn room(&self) -> usize {
        let margins = &self.margins[..self.shown_margins()];
        self.width.saturating_sub(margins.iter().map(|margin| margin.further.chars().count()).sum())
    }

    fn add_lines(&mut self, lines: Vec<Line<'static>>) {
        if std::mem::take(&mut self.wants_gap) {
            self.lines.push(Line::default());
        }
        let shown = self.shown_margins();
        for mut line in lines {
            let mut margin = String::new();
            for Margin { first, further } in &mut self.margins[..shown] {
                margin += first.take().as_ref().unwrap_or(further);
            }
            line.spans.insert(0, Span::raw(margin));
            self.lines.push(line);
        }
    }
}
