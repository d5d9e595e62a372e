//! The one view of a task, or of a session that is no task.

use std::collections::BTreeSet;
use std::sync::Arc;

use lemon_omp_protocol::api::results::{SessionBrief, TaskReport};
use lemon_omp_protocol::api::{LogEntry, SessionId, Snapshot, Status, Task};
use lemon_omp_protocol::text::Untrusted;
use tokio::sync::watch;

use super::conversation::Conversation;
use super::diff::DiffView;
use crate::movement::EndScroll;
use crate::text::WrappedText;

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Conversation,
    Check,
    Diff,
    Details,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Conversation, Self::Check, Self::Diff, Self::Details];

    pub fn name(self) -> &'static str {
        match self {
            Self::Conversation => "Conversation",
            Self::Check => "Check",
            Self::Diff => "Diff",
            Self::Details => "Details",
        }
    }
}

/// How the board has it. When this changes, its [`Facts`] are outdated.
#[derive(Clone, Default, PartialEq)]
pub struct Cue {
    pub task: Option<Task>,
    pub status: Option<Status>,
}

/// What neither the board nor the log tells.
pub struct Facts {
    /// For one that is too old for the board to have.
    pub session: Arc<Snapshot>,
    pub report: Option<TaskReport>,
    pub brief: SessionBrief,
}

/// What is new since the last time.
#[derive(Default)]
pub struct News {
    pub facts: Option<Facts>,
    pub entries: Vec<(SessionId, LogEntry)>,
    pub unfinished: Untrusted,
    pub refused: BTreeSet<String>,
    /// Why some of it could not be loaded.
    pub problem: Option<String>,
}

pub enum DiffTab {
    Loading,
    /// Why there is none.
    Refused(String),
    Shown(Box<DiffView>),
}

pub struct TaskView {
    pub id: SessionId,
    /// Tells the answers for this view from those for an earlier one.
    pub ticket: u64,
    /// Wakes the loader of its news, which ends when this is dropped.
    pub cue: watch::Sender<Cue>,
    pub tab: Tab,
    pub facts: Option<Facts>,
    pub problem: Option<String>,
    pub refused: BTreeSet<String>,
    pub conversation: Conversation,
    pub check_output: WrappedText,
    pub check_scroll: EndScroll,
    pub diff: DiffTab,
    pub details_scroll: usize,
}

impl TaskView {
    pub fn new(id: SessionId, ticket: u64, cue: watch::Sender<Cue>) -> Self {
        Self {
            id,
            ticket,
            cue,
            tab: Tab::Conversation,
            facts: None,
            problem: None,
            refused: BTreeSet::new(),
            conversation: Conversation::default(),
            check_output: WrappedText::new(String::new()),
            check_scroll: EndScroll::default(),
            diff: DiffTab::Loading,
            details_scroll: 0,
        }
    }

    pub fn take(&mut self, news: News) {
        if let Some(facts) = news.facts {
            if self.facts.is_none() {
                self.conversation.add_earlier(&facts.brief.earlier);
            }
            let output = facts.report.as_ref().and_then(|report| report.check_output.as_deref());
            self.check_output = WrappedText::new(output.unwrap_or_default().trim_end().to_owned());
            self.facts = Some(facts);
        }
        for (session, logged) in news.entries {
            self.conversation.add_logged(session, logged);
        }
        self.conversation.set_unfinished(news.unfinished);
        self.refused.extend(news.refused);
        self.problem = news.problem;
    }

    pub fn report(&self) -> Option<&TaskReport> {
        self.facts.as_ref()?.report.as_ref()
    }

    pub fn has_session(&self, id: &SessionId) -> bool {
        self.id == *id || self.report().is_some_and(|report| report.sessions.contains(id))
    }

    pub fn shown_diff(&self) -> Option<&DiffView> {
        if let DiffTab::Shown(diff) = &self.diff { Some(diff) } else { None }
    }

    pub fn shown_diff_mut(&mut self) -> Option<&mut DiffView> {
        if let DiffTab::Shown(diff) = &mut self.diff { Some(diff) } else { None }
    }
}
