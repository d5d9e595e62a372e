//! The text of a pull request.
//!
//! A forge acts on what it reads there, as the user: it notifies each `@name`, closes issues, and on GitLab runs a line
//! such as `/merge`. So every text of a prompt or a worker stands in an indented block, which nothing inside it can end.

use crate::api::{CheckVerdict, Task};
use crate::text::Untrusted;

const BEGIN: &str = "<!-- lemon-omp: begin -->";
const END: &str = "<!-- lemon-omp: end -->";

/// A block is not wrapped where it is shown.
const WIDTH: usize = 100;
/// In characters, for each block. GitHub takes 65,536 in all.
const BLOCK: usize = 12_000;

pub struct Description<'a> {
    pub task: &'a Task,
    pub prompt: &'a str,
    /// To the prompt. The last may be to a repair or a reply, and say little of the whole.
    pub first_answer: Option<&'a str>,
    pub last_answer: Option<&'a str>,
    /// The branch holds exactly the files that the check saw.
    pub is_as_checked: bool,
}

impl Description<'_> {
    /// Our part of the pull request's body.
    pub fn section(&self) -> String {
        let task = self.task;
        let mut parts = vec![BEGIN.to_owned(), "### Task".to_owned(), block(self.prompt)];
        if let Some(answer) = self.first_answer {
            parts.extend(["### The agent's answer".to_owned(), block(answer)]);
        }
        if let Some(answer) = self.last_answer.filter(|_| self.last_answer != self.first_answer) {
            parts.extend(["### Its latest answer".to_owned(), block(answer)]);
        }
        parts.push("### Check".to_owned());
        parts.extend(self.check());
        if !task.marked.is_empty() {
            let files: Vec<&str> = task.marked.iter().map(|file| &**file).collect();
            parts.push("Read these first. They are settings, or files that the check names:".to_owned());
            parts.push(block(&files.join("\n")));
        }
        let usage = &task.usage;
        parts.push("### Cost".to_owned());
        parts.push(format!("{} for {} tokens, as lemon-omp's task `{}`.", usage.price(), usage.total_tokens, task.id));
        parts.push(END.to_owned());
        parts.join("\n\n")
    }

    fn check(&self) -> Vec<String> {
        let verdict = match self.task.check {
            CheckVerdict::Unchecked => return vec!["Unchecked: no check was run.".to_owned()],
            CheckVerdict::Failed => "Failed:",
            CheckVerdict::Passed if self.is_as_checked => "Passed on exactly these files:",
            CheckVerdict::Passed => "Passed for the task, but has not run on this branch, whose files may differ:",
        };
        vec![verdict.to_owned(), block(self.task.check_command.as_deref().unwrap_or_default())]
    }
}

pub(super) fn block(text: &str) -> String {
    let text = Untrusted::new(text.trim());
    let options = textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let indented = textwrap::indent(&textwrap::fill(&text, options), "    ");
    // Cut last, since the indents count towards the forge's limit too.
    Untrusted::from(indented).head(BLOCK).to_string()
}

/// A body with `section` in place of the one that it had. What people have written around that stays.
pub fn with_section(body: &str, section: &str) -> String {
    let lines: Vec<&str> = body.lines().collect();
    let begin = lines.iter().position(|line| *line == BEGIN);
    let end = lines.iter().rposition(|line| *line == END);
    match begin.zip(end) {
        Some((begin, end)) if begin < end => [&lines[..begin], &[section], &lines[end + 1..]].concat().join("\n"),
        _ => format!("{}\n\n{section}", body.trim_end()).trim_start().to_owned(),
    }
}

/// For a title or a commit message, which have no blocks: a space of no width follows each `@` that could begin a name.
pub fn without_mentions(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for (at, letter) in text.char_indices() {
        safe.push(letter);
        let is_inside_an_address = text[..at].ends_with(|before: char| before.is_ascii_alphanumeric());
        if letter == '@' && !is_inside_an_address {
            safe.push('\u{200b}');
        }
    }
    safe
}
