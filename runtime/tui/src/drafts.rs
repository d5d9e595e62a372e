//! What has been typed and not sent. It lasts as long as the panel, whatever becomes of a session or the daemon.

use std::collections::BTreeMap;

use lemon_omp_present::comments::Comment;
use lemon_omp_protocol::api::{QuestionId, SessionId};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// Of a new session or task.
    Prompt,
    /// Of a new task, by its name.
    Option(String),
    Message(SessionId),
    Answer(QuestionId),
}

#[derive(Default)]
pub struct Drafts {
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

    pub fn keep(&mut self, topic: Topic, text: String) {
        if !text.trim().is_empty() {
            self.texts.insert(topic, text);
        }
    }

    /// An editor may be left while its text is on the way, and something else be typed by the time it arrives.
    pub fn forget_sent(&mut self, topic: &Topic, sent: &str) {
        if self.get(topic) == Some(sent) {
            self.texts.remove(topic);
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

pub fn is_on_same_line(one: &Comment, other: &Comment) -> bool {
    (&one.path, one.line, one.is_removed, &one.code) == (&other.path, other.line, other.is_removed, &other.code)
}
