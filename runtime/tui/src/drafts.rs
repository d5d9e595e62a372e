//! What has been typed and not sent. It lasts as long as the panel, whatever becomes of a session or the daemon.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};

use lemon_omp_present::board::Board;
use lemon_omp_present::comments::Comment;
use lemon_omp_protocol::api::{ApprovalMode, Name, QuestionId, SessionId};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Of a new session or task.
    Prompt,
    /// Of a new task, by its name.
    Option(String),
    Message(SessionId),
    Answer(SessionId, QuestionId),
}

/// Gives the same request the same idempotency key, so that `Enter` after a lost answer sends nothing twice.
#[derive(Clone, Default)]
pub struct RequestKeys(RandomState);

impl RequestKeys {
    pub fn of(&self, request: &impl Debug) -> Option<Name> {
        format!("panel-{:x}", self.0.hash_one(format!("{request:?}"))).parse().ok()
    }
}

#[derive(Clone, Copy, Default)]
pub struct SessionOptions {
    pub mode: Option<ApprovalMode>,
    pub isolate: bool,
}

#[derive(Default)]
pub struct Drafts {
    /// For the editors that open now. Each delivery renews them, so that the same words can be sent again.
    pub keys: RequestKeys,
    /// They go with the draft of a prompt.
    pub session_options: SessionOptions,
    texts: BTreeMap<Topic, String>,
    comments: BTreeMap<SessionId, Vec<Comment>>,
}

impl Drafts {
    pub fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.comments.values().all(Vec::is_empty)
    }

    pub fn get(&self, topic: &Topic) -> Option<&str> {
        self.texts.get(topic).map(String::as_str)
    }

    /// For an editor, which gives it back when it is left.
    pub fn take(&mut self, topic: &Topic) -> String {
        self.texts.remove(topic).unwrap_or_default()
    }

    /// A message is added to one that is there, which was an answer.
    pub fn keep(&mut self, topic: Topic, text: String) {
        if !text.trim().is_empty() {
            let joins = matches!(topic, Topic::Message(_));
            let earlier = self.texts.remove(&topic).filter(|_| joins);
            self.texts.insert(topic, earlier.map_or(text.clone(), |earlier| format!("{earlier}\n{text}")));
        }
    }

    /// An editor may be left while its text is on the way, and something else be typed by the time it arrives.
    pub fn forget_sent(&mut self, topic: &Topic, sent: &str) {
        if self.get(topic) == Some(sent) {
            self.texts.remove(topic);
        }
    }

    /// No key would open the draft of an answer whose question is gone.
    pub fn turn_late_answers_into_messages(&mut self, board: &Board) {
        let late = |topic: &Topic| match topic {
            Topic::Answer(id, question) if open_question(board, id) != Some(question) => {
                Some((topic.clone(), id.clone()))
            }
            _ => None,
        };
        for (answer, id) in self.texts.keys().filter_map(late).collect::<Vec<_>>() {
            let text = self.take(&answer);
            self.keep(Topic::Message(id), text);
        }
    }

    pub fn comments(&self, id: &SessionId) -> &[Comment] {
        self.comments.get(id).map_or(&[], Vec::as_slice)
    }

    /// It replaces the one on its line. With no text, it only removes that.
    pub fn set_comment(&mut self, id: &SessionId, comment: Comment) {
        let comments = self.comments.entry(id.clone()).or_default();
        comments.retain(|other| !is_on_same_line(other, &comment));
        if !comment.text.trim().is_empty() {
            comments.push(comment);
        }
    }

    pub fn forget_comments(&mut self, id: &SessionId, sent: &[Comment]) {
        if let Some(comments) = self.comments.get_mut(id) {
            comments.retain(|comment| !sent.contains(comment));
        }
    }
}

fn open_question<'a>(board: &'a Board, id: &SessionId) -> Option<&'a QuestionId> {
    Some(&board.get(id)?.question.as_ref()?.id)
}

pub fn is_on_same_line(one: &Comment, other: &Comment) -> bool {
    (&one.path, one.line, one.is_removed, &one.code) == (&other.path, other.line, other.is_removed, &other.code)
}
