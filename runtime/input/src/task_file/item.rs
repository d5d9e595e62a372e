//! One item of a Markdown backlog: its box, its prompt, and its lines of the form `key: value`.

use std::ops::Range;

use lemon_omp_protocol::api::Slug;
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Map, Value};

use super::markdown::{Fault, ListedTask};

const KEYS: [&str; 6] = ["name", "after", "check", "repairs", "base", "model"];
const BULLETS: [char; 3] = ['-', '*', '+'];
/// What word processors make of a bullet or a box.
const FANCY_BULLETS: [char; 7] = ['•', '◦', '▪', '–', '☐', '☑', '☒'];
const TAB_STOP: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Plain,
    Open,
    Done,
}

pub struct Item {
    pub line: usize,
    pub mark: Mark,
    /// Without its bullet, its box and the indentation that makes the other lines its own.
    text: String,
}

impl Item {
    /// `source` begins at the start of the bullet's line.
    pub fn read(source: &str, line: usize) -> Result<Self, Fault> {
        let mut lines = source.lines();
        let first = lines.next().unwrap_or_default();
        let content = after_bullet(first).unwrap_or_default();
        let margin = width(&first[..first.len() - content.len()]);
        let (mark, content) = take_box(content, line)?;
        let mut text = content.to_owned();
        for (index, later) in lines.enumerate() {
            let indentation = width(&later[..later.len() - later.trim_start().len()]);
            if indentation < margin && looks_like_item(later) {
                return Err(Fault::stray_item(line + 1 + index));
            }
            text.push('\n');
            text += outdent(later, margin);
        }
        let is_struck_out = match content.trim_end().strip_prefix("~~").and_then(|rest| rest.split_once("~~")) {
            Some((_, "")) => true,
            Some(_) if mark != Mark::Done => {
                let cure = "strike out all of it or tick it with `[x]`, or else take out what is struck";
                return Err(Fault::new(line, "only a part of this item is struck out", cure));
            }
            _ => false,
        };
        let mark = if is_struck_out { Mark::Done } else { mark };
        Ok(Self { line, mark, text })
    }

    /// `None` for one that is done, or empty.
    pub fn to_task(&self) -> Result<Option<ListedTask>, Fault> {
        let code = code_in(&self.text);
        let mut fields = Map::new();
        let mut prompt = String::new();
        let mut offset = 0;
        for (index, text) in self.text.split_inclusive('\n').enumerate() {
            let line = self.line + index;
            let is_code = code.iter().any(|range| range.start < offset + text.len() && offset < range.end);
            offset += text.len();
            if is_code {
                prompt += text;
                continue;
            }
            self.require_no_open_box(text, line)?;
            if self.mark == Mark::Done {
                continue;
            }
            match key_and_value(text, line)? {
                Some((key, _)) if index == 0 => {
                    let cause = format!("this item begins with `{key}:`, where its prompt should be");
                    return Err(Fault::new(line, cause, "say what to do first, and put the keys on the lines below"));
                }
                Some((key, value)) if fields.contains_key(key) => {
                    let cause = format!("this item has a second `{key}`, {value}");
                    return Err(Fault::new(line, cause, "give each key once; `after` takes names with commas between"));
                }
                Some((key, value)) => {
                    fields.insert(key.to_owned(), value);
                }
                None => prompt += text,
            }
        }
        let prompt = prompt.trim();
        if self.mark == Mark::Done || (prompt.is_empty() && fields.is_empty()) {
            return Ok(None);
        }
        fields.insert("prompt".to_owned(), prompt.into());
        Ok(Some(ListedTask { line: self.line, fields }))
    }

    /// Below an open box, a box is a step of that task. Below anything else it could be a task of its own.
    fn require_no_open_box(&self, text: &str, line: usize) -> Result<(), Fault> {
        let has_open_box = after_bullet(text).is_some_and(|content| content.starts_with("[ ]"));
        if has_open_box && self.mark != Mark::Open {
            let cure = "outdent it to make it a task, or give the item above it an open box to make them one task";
            return Err(Fault::new(line, "this open box is inside an item that has none", cure));
        }
        Ok(())
    }
}

fn take_box(content: &str, line: usize) -> Result<(Mark, &str), Fault> {
    let boxed = content.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    // A link, or a label such as `[bug]`, is text.
    let boxed = boxed.filter(|(inside, rest)| inside.trim().chars().count() <= 1 && !rest.starts_with('('));
    let Some((inside, rest)) = boxed else { return Ok((Mark::Plain, content)) };
    match inside.trim() {
        "" => Ok((Mark::Open, rest.trim_start())),
        "x" | "X" => Ok((Mark::Done, rest.trim_start())),
        other => {
            let cause = format!("the box [{other}] is neither open nor ticked");
            Err(Fault::new(line, cause, "write `[ ]` for a task, and `[x]` for one to skip"))
        }
    }
}

/// `None` for a line of the prompt.
fn key_and_value(text: &str, line: usize) -> Result<Option<(&'static str, Value)>, Fault> {
    let content = after_bullet(text).unwrap_or(text).trim();
    let Some((word, value)) = content.split_once(':') else { return Ok(None) };
    let word = word.trim().trim_matches('*');
    if word == "prompt" {
        return Err(Fault::new(line, "this looks like YAML", "write the prompt alone, with no `prompt:` before it"));
    }
    let Some(key) = KEYS.into_iter().find(|key| word.eq_ignore_ascii_case(key)) else {
        return require_no_key_in_brackets(content, line).map(|()| None);
    };
    let value = value.strip_prefix("**").unwrap_or(value).trim();
    // With nothing after it, it introduces the lines below, as in "Before:" and "After:".
    if value.is_empty() && word != key {
        return Ok(None);
    }
    let word_of = |text: &str| Some(code_span(text).unwrap_or(text.to_owned())).filter(|word| is_one_word(word));
    let (parsed, cure) = match key {
        // A sentence that happens to begin with "Check:" must never reach a shell.
        "check" => (
            code_span(value).map(Value::from),
            "put the command in backticks, as in check: `make test`, or reword the line",
        ),
        "after" => {
            let names = value.split(',').map(|name| word_of(name.trim()).filter(|name| name.parse::<Slug>().is_ok()));
            let cure = "give names with commas between, as in after: lexer, parser, or reword the line";
            (names.collect::<Option<Vec<_>>>().map(Value::from), cure)
        }
        "repairs" => (value.parse::<u32>().ok().map(Value::from), "give a whole number, or reword the line"),
        _ => (word_of(value).map(Value::from), "give one word, or reword the line"),
    };
    match parsed {
        Some(value) => Ok(Some((key, value))),
        None => Err(Fault::new(line, format!("`{key}:` is a task's key, and {value:?} is no value for it"), cure)),
    }
}

/// As in `Fix it (after: lexer)`, which would otherwise start at once.
fn require_no_key_in_brackets(content: &str, line: usize) -> Result<(), Fault> {
    let outside_code = content.split('`').step_by(2);
    let after_brackets = outside_code.flat_map(|part| part.split(" (").skip(1).chain(part.split(" [").skip(1)));
    let mut words = after_brackets.filter_map(|rest| Some(rest.split_once(':')?.0));
    match words.find(|word| KEYS.contains(word)) {
        Some(key) => {
            let cure = "put it on an indented line of its own below the item, or in backticks if it is code";
            Err(Fault::new(line, format!("`{key}:` in brackets may be meant as the task's key"), cure))
        }
        None => Ok(()),
    }
}

fn is_one_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_whitespace)
}

/// The code, if the text is nothing but one span of it.
fn code_span(text: &str) -> Option<String> {
    match &Parser::new(text).collect::<Vec<_>>()[..] {
        [Event::Start(Tag::Paragraph), Event::Code(code), Event::End(_)] => Some(code.to_string()),
        _ => None,
    }
}

/// Its code blocks and quotations, in which nothing is a key.
fn code_in(text: &str) -> Vec<Range<usize>> {
    let events = Parser::new(text).into_offset_iter();
    let blocks = events.filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_))));
    blocks.map(|(_, range)| range).collect()
}

/// The rest of a line that begins with a bullet or a number, and a blank.
fn after_bullet(line: &str) -> Option<&str> {
    let rest = after_marker(line)?;
    (rest.is_empty() || rest.starts_with([' ', '\t'])).then(|| rest.trim_start())
}

fn after_marker(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let after_digits = line.trim_start_matches(|character: char| character.is_ascii_digit());
    if after_digits.len() < line.len() { after_digits.strip_prefix(['.', ')']) } else { line.strip_prefix(BULLETS) }
}

/// Also where the blank after the bullet is missing or of another kind, or the bullet is a word processor's.
pub fn looks_like_item(line: &str) -> bool {
    let line = line.trim_start();
    let begins_text = |character: char| character.is_whitespace() || character.is_uppercase() || character == '[';
    let is_emphasis = line.starts_with('*') && line.matches('*').count() > 1;
    let has_marker = after_marker(line).is_some_and(|rest| rest.starts_with(begins_text)) && !is_emphasis;
    has_marker || line.starts_with(FANCY_BULLETS) || line.starts_with("[ ]")
}

fn width(text: &str) -> usize {
    text.chars().fold(0, column_after)
}

fn column_after(column: usize, character: char) -> usize {
    if character == '\t' { (column + 1).next_multiple_of(TAB_STOP) } else { column + 1 }
}

fn outdent(line: &str, margin: usize) -> &str {
    let mut column = 0;
    for (at, character) in line.char_indices() {
        if column >= margin || !matches!(character, ' ' | '\t') {
            return &line[at..];
        }
        column = column_after(column, character);
    }
    ""
}
