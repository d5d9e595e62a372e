//! One entry of the board: a task, or a session that is no task.

use lemon_omp_protocol::api::{CheckVerdict, Lane, Millis, SessionId, Snapshot, Task, TaskState, Usage};
use lemon_omp_protocol::text::{Untrusted, has_words};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::tone::Tone;
use crate::{format, phrases};

#[derive(Clone, Copy)]
pub enum Card<'a> {
    /// With its session, while that is open.
    Task(&'a Task, Option<&'a Snapshot>),
    Session(&'a Snapshot),
}

pub fn lane_name(lane: Lane) -> &'static str {
    match lane {
        Lane::You => "Needs you",
        Lane::Review => "To review",
        Lane::Working => "Working",
        Lane::Waiting => "Waiting",
        Lane::Done => "Done",
    }
}

impl<'a> Card<'a> {
    pub fn task(self) -> Option<&'a Task> {
        match self {
            Self::Task(task, _) => Some(task),
            Self::Session(_) => None,
        }
    }

    pub fn session(self) -> Option<&'a Snapshot> {
        match self {
            Self::Task(_, session) => session,
            Self::Session(session) => Some(session),
        }
    }

    pub fn id(self) -> &'a SessionId {
        match self {
            Self::Task(task, _) => &task.id,
            Self::Session(session) => &session.id,
        }
    }

    pub fn name(self) -> Option<&'a str> {
        self.task()?.name.as_deref()
    }

    /// The start of its prompt.
    pub fn title(self) -> &'a str {
        let title = match self {
            Self::Task(task, _) => &task.title,
            Self::Session(session) => &session.title,
        };
        title.as_deref().unwrap_or("Untitled")
    }

    /// What a receipt or a question calls it.
    pub fn label(self) -> String {
        match self.name() {
            Some(name) => name.to_owned(),
            None => format!("“{}” ({})", Untrusted::new(self.title()).line(60), self.id()),
        }
    }

    pub fn lane(self) -> Lane {
        match self {
            Self::Task(task, session) => task.lane(session),
            Self::Session(session) => session.lane(),
        }
    }

    pub fn state(self) -> (Tone, String) {
        match self {
            Self::Task(task, _) if task.state == TaskState::Ready && task.merges == Some(false) => {
                (Tone::Warn, "ready, but conflicts".to_owned())
            }
            Self::Task(_, Some(session)) if session.needs_person().is_some() => Self::Session(session).state(),
            Self::Task(task, _) => (Tone::of_task(task), task.state.to_string()),
            Self::Session(session) => (Tone::of_session(session), phrases::list_state(session)),
        }
    }

    /// `None` where there is no verdict yet, and nobody misses one.
    pub fn check(self) -> Option<(Tone, &'static str)> {
        let task = self.task()?;
        let words = match task.check {
            CheckVerdict::Passed => "check passed",
            CheckVerdict::Failed => "check failed",
            CheckVerdict::Unchecked => task.diff.map(|_| "unchecked")?,
        };
        Some((Tone::of_check(task), words))
    }

    /// The one thing most worth saying about it.
    pub fn news(self) -> Untrusted {
        match self {
            Self::Task(task, session) => {
                let activity = session.and_then(|session| session.activity.as_ref());
                task.reason
                    .as_ref()
                    .or(activity)
                    .cloned()
                    .or_else(|| task.answer.as_ref().map(prose))
                    .unwrap_or_default()
            }
            Self::Session(session) if session.result.as_ref() == Some(&format::gist(session)) => {
                prose(&format::gist(session))
            }
            Self::Session(session) => format::gist(session),
        }
    }

    pub fn usage(self) -> Usage {
        match self {
            // A task is loaded again only when its state changes, while its session follows each model call.
            Self::Task(task, Some(session)) if session.usage.total_tokens > task.usage.total_tokens => session.usage,
            Self::Task(task, _) => task.usage,
            Self::Session(session) => session.usage,
        }
    }

    pub fn repo(self) -> &'a str {
        match self {
            Self::Task(task, _) => &task.repo,
            Self::Session(session) => &session.repo,
        }
    }

    pub fn host(self) -> Option<&'a str> {
        match self {
            Self::Task(task, _) => task.host.as_deref(),
            Self::Session(session) => session.host.as_deref(),
        }
    }

    /// Its repository, after its host if it has one.
    pub fn place(self) -> String {
        self.host().iter().map(|host| format!("{host}:")).chain([format::path(self.repo())]).collect()
    }

    pub fn added_at(self) -> Millis {
        match self {
            Self::Task(task, _) => task.added_at,
            Self::Session(session) => session.started_at,
        }
    }

    pub fn updated_at(self) -> Millis {
        match self {
            Self::Task(task, _) => task.updated_at,
            Self::Session(session) => session.ended_at.unwrap_or(session.updated_at),
        }
    }

    pub fn matches(self, search: &str) -> bool {
        if search.trim().is_empty() {
            return true;
        }
        let name = self.name().unwrap_or_default();
        has_words(&[self.id(), name, self.title(), &self.state().1, &self.news(), &self.place()], search)
    }
}

/// The sentences of an answer, without its Markdown, its tables and its blocks of code.
fn prose(answer: &Untrusted) -> Untrusted {
    let mut prose = String::new();
    let mut is_in_block = false;
    for event in Parser::new_ext(answer, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Table(_) | Tag::CodeBlock(_)) => is_in_block = true,
            Event::End(TagEnd::Table | TagEnd::CodeBlock) => is_in_block = false,
            _ if is_in_block => {}
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => prose += &text,
            Event::End(TagEnd::Heading(_)) => prose += ": ",
            Event::End(TagEnd::Paragraph | TagEnd::Item) | Event::SoftBreak | Event::HardBreak => prose.push(' '),
            _ => {}
        }
    }
    Untrusted::new(prose.trim_end_matches([' ', ':']))
}
