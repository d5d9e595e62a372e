//! A backlog in Markdown: which parts of the file are tasks. Each item of an outermost list is one.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::{Map, Value};

use super::item::{Item, Mark, looks_like_item};

/// Under these, a plain bullet may well be finished work.
const HEADINGS_OF_DONE_WORK: [&str; 3] = ["done", "completed", "finished"];

pub struct ListedTask {
    pub line: usize,
    pub fields: Map<String, Value>,
}

/// What could be read in two ways.
pub struct Fault {
    pub line: usize,
    pub cause: String,
    pub cure: &'static str,
}

impl Fault {
    pub fn new(line: usize, cause: impl Into<String>, cure: &'static str) -> Self {
        Self { line, cause: cause.into(), cure }
    }
}

/// The items between two headings.
#[derive(Default)]
struct Section {
    heading: String,
    items: Vec<Item>,
}

pub fn parse(text: &str) -> Result<Vec<ListedTask>, Fault> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let sections = sections_of(&text)?;
    let has_boxes = |section: &Section| section.items.iter().any(|item| item.mark != Mark::Plain);
    let file_has_boxes = sections.iter().any(has_boxes);
    let mut tasks = Vec::new();
    for section in &sections {
        let may_be_notes = file_has_boxes && !has_boxes(section);
        let may_be_done = HEADINGS_OF_DONE_WORK.iter().any(|word| section.heading.eq_ignore_ascii_case(word));
        for item in &section.items {
            if item.mark == Mark::Plain && (may_be_notes || may_be_done) {
                let cure = "write `- [ ]` before a task and `- [x]` before one that is done, and notes with no bullet";
                return Err(Fault::new(item.line, "this item has no box, so it may be no task", cure));
            }
            tasks.extend(item.to_task()?);
        }
    }
    Ok(tasks)
}

fn sections_of(text: &str) -> Result<Vec<Section>, Fault> {
    let body_start = end_of_front_matter(text);
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
    let mut sections = Vec::new();
    let mut section = Section::default();
    let mut follows_list = false;
    for (block, range) in outermost_blocks(&text[body_start..]) {
        let range = body_start + range.start..body_start + range.end;
        let line = line_of(range.start);
        let line_start = text[..range.start].rfind('\n').map_or(0, |at| at + 1);
        let source = &text[line_start..range.end];
        match &block {
            Block::Item => section.items.push(Item::read(source, line)?),
            Block::Heading => {
                sections.push(std::mem::take(&mut section));
                let title = source.trim_matches(|character: char| !character.is_alphanumeric());
                section.heading = title.to_owned();
            }
            Block::FencedCode if follows_list => {
                let cure = "indent it to make it part of the item, or put a heading or a sentence before it";
                return Err(Fault::new(line, "this code block may belong to the item above it", cure));
            }
            Block::Prose => require_no_stray_item(source, line)?,
            Block::FencedCode | Block::Other => {}
        }
        follows_list = matches!(block, Block::Item);
    }
    sections.push(section);
    Ok(sections)
}

/// Only at the top of the file: further down, `---` is a rule between two lists.
fn end_of_front_matter(text: &str) -> usize {
    match Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter().next() {
        Some((Event::Start(Tag::MetadataBlock(_)), range)) if !text[range.clone()].starts_with("---\n- ") => range.end,
        _ => 0,
    }
}

enum Block {
    Item,
    Heading,
    FencedCode,
    /// A paragraph, or what Markdown takes for code because it is indented.
    Prose,
    Other,
}

/// A list counts as its items.
fn outermost_blocks(text: &str) -> Vec<(Block, Range<usize>)> {
    let mut blocks = Vec::new();
    let mut covered = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        let block = match event {
            _ if range.end <= covered => continue,
            Event::Start(Tag::List(_)) | Event::End(_) => continue,
            Event::Start(Tag::Item) => Block::Item,
            Event::Start(Tag::Heading { .. }) => Block::Heading,
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => Block::FencedCode,
            Event::Start(Tag::Paragraph | Tag::CodeBlock(CodeBlockKind::Indented)) => Block::Prose,
            _ => Block::Other,
        };
        covered = range.end;
        blocks.push((block, range));
    }
    blocks
}

fn require_no_stray_item(prose: &str, first_line: usize) -> Result<(), Fault> {
    match prose.lines().position(looks_like_item) {
        Some(index) => Err(Fault::stray_item(first_line + index)),
        None => Ok(()),
    }
}

impl Fault {
    pub fn stray_item(line: usize) -> Self {
        let cure = "begin a task with `- ` or `- [ ] ` at the start of its line, or take the mark away";
        Self::new(line, "this looks like an item, but Markdown does not read it as one", cure)
    }
}
