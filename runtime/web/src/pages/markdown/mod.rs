//! A model's Markdown. Its own HTML stays text, no image is loaded, and a link can only lead to another site.

#[cfg(test)]
mod tests;

use lemon_omp_protocol::text::Untrusted;
use maud::{Markup, PreEscaped, Render, html};
use pulldown_cmark::{Alignment, Event, Options, Parser, Tag};

use super::widgets::is_outside;

/// A longer text is a dump, and is shown as it is.
const MAX_BYTES: usize = 256 << 10;
const OPTIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);

pub fn render(text: &str) -> Markup {
    if text.len() > MAX_BYTES {
        return html! { p.verbatim { (text) } };
    }
    let mut writer = Writer::default();
    for event in Parser::new_ext(text, OPTIONS) {
        writer.write(event);
    }
    html! { div.markdown { (PreEscaped(writer.html)) } }
}

/// Every tag that it writes is spelled out here.
#[derive(Default)]
struct Writer {
    html: String,
    /// What ends each element that is open.
    ends: Vec<&'static str>,
    /// Of the table that is open.
    columns: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

impl Writer {
    fn write(&mut self, event: Event) {
        match event {
            Event::Start(tag) => {
                let end = self.start(tag);
                self.ends.push(end);
            }
            Event::End(_) => self.html.push_str(self.ends.pop().unwrap_or_default()),
            Event::Code(code) => {
                self.html.push_str("<code>");
                self.text(&code);
                self.html.push_str("</code>");
            }
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.text(&text),
            Event::SoftBreak | Event::HardBreak => self.html.push_str("<br>"),
            Event::Rule => self.html.push_str("<hr>"),
            Event::TaskListMarker(is_done) => self.text(if is_done { "☑ " } else { "☐ " }),
        }
    }

    /// An entity such as `&#x202e;` has become its character by now.
    fn text(&mut self, text: &str) {
        str::render_to(&Untrusted::new(text), &mut self.html);
    }

    /// Returns what ends it.
    fn start(&mut self, tag: Tag) -> &'static str {
        let (start, end) = match tag {
            Tag::Paragraph => ("<p>", "</p>"),
            // Below the page's own headings.
            Tag::Heading { .. } => ("<h3>", "</h3>"),
            Tag::BlockQuote(_) => ("<blockquote>", "</blockquote>"),
            Tag::CodeBlock(_) | Tag::HtmlBlock => (r#"<pre tabindex="0">"#, "</pre>"),
            Tag::List(None) => ("<ul>", "</ul>"),
            Tag::List(Some(first)) => (&*format!(r#"<ol start="{first}">"#), "</ol>"),
            Tag::Item => ("<li>", "</li>"),
            Tag::Emphasis => ("<em>", "</em>"),
            Tag::Strong => ("<strong>", "</strong>"),
            Tag::Strikethrough => ("<s>", "</s>"),
            Tag::Table(columns) => {
                self.columns = columns;
                (r#"<div class="scrolls" tabindex="0"><table>"#, "</table></div>")
            }
            Tag::TableHead | Tag::TableRow => {
                self.is_in_head = tag == Tag::TableHead;
                self.column = 0;
                ("<tr>", "</tr>")
            }
            Tag::TableCell => return self.start_cell(),
            Tag::Link { dest_url, .. } => return self.start_link(&dest_url, ""),
            Tag::Image { dest_url, .. } => return self.start_link(&dest_url, "image: "),
            _ => ("", ""),
        };
        self.html.push_str(start);
        end
    }

    fn start_cell(&mut self) -> &'static str {
        let class = match self.columns.get(self.column) {
            Some(Alignment::Right) => "right",
            Some(Alignment::Center) => "centre",
            _ => "left",
        };
        self.column += 1;
        let (name, end) = if self.is_in_head { ("th", "</th>") } else { ("td", "</td>") };
        self.html.push_str(&format!(r#"<{name} class="{class}">"#));
        end
    }

    fn start_link(&mut self, url: &str, label: &str) -> &'static str {
        self.html.push_str(r#"<a title=""#);
        self.text(url);
        if is_outside(url) {
            self.html.push_str(r#"" rel="noreferrer" target="_blank" href=""#);
            self.text(url);
        }
        self.html.push_str(r#"">"#);
        self.text(label);
        "</a>"
    }
}
