//! The one turn of `run`: its transcript on stderr as it goes, and then its answer on stdout.

use std::sync::Arc;
use std::time::Duration;

use lemon_omp_client::{Client, EventReceiver};
use lemon_omp_present::question;
use lemon_omp_protocol::api::params::{Cancel, Close, Get, Log, Wait};
use lemon_omp_protocol::api::results::{LogPage, OneSession, Waited};
use lemon_omp_protocol::api::{Code, Delivery, Entry, Result, SessionRef, Snapshot};
use lemon_omp_protocol::text::Untrusted;

use crate::approver::Terminal;
use crate::progress::LiveRows;
use crate::{CommandResult, ExitStatus, Screen, format, transcript};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct FollowedTurn<'a> {
    screen: Screen,
    client: &'a Client,
    id: SessionRef,
    rows: LiveRows,
    cursor: u64,
    /// The model's latest words: the answer, unless more work follows.
    answer: Option<Untrusted>,
    answer_is_shown: bool,
    /// The caveats that were shown at the start.
    warned: Vec<String>,
}

enum TurnProgress {
    Logged(LogPage),
    Settled(Waited),
}

impl<'a> FollowedTurn<'a> {
    pub fn new(screen: Screen, client: &'a Client, session: Arc<Snapshot>) -> Self {
        screen.remark(format!("{}{}", session.id, format::with_model(&session)));
        let warned = format::caveats(&session);
        for line in &warned {
            screen.note(line);
        }
        let id = session.id.clone().into();
        let rows = LiveRows::new(screen, client.clone(), vec![session], Terminal::open());
        Self { screen, client, id, rows, cursor: 0, answer: None, answer_is_shown: false, warned }
    }

    fn next_page(&self, follow: bool) -> Log {
        Log { after: Some(self.cursor), follow: Some(follow), ..Log::new(self.id.clone()) }
    }

    /// Until the turn has ended, or is parked on a question that nobody can answer here.
    pub async fn follow(&mut self, events: &mut EventReceiver) -> Result<Arc<Snapshot>> {
        loop {
            let session = self.follow_one_wait(events).await?;
            let goes_on = session.is_parked_on_question() && self.rows.until_answered(events, session.clone()).await;
            if !goes_on {
                return Ok(session);
            }
        }
    }

    async fn follow_one_wait(&mut self, events: &mut EventReceiver) -> Result<Arc<Snapshot>> {
        let client = self.client;
        let wait = Wait { ids: vec![self.id.clone()], mode: None, timeout_ms: None };
        let mut waiting = std::pin::pin!(client.call(wait));
        let mut wants_page = !self.screen.json;
        loop {
            let next_page = client.call(self.next_page(true));
            let step = async {
                tokio::select! {
                    biased;
                    waited = &mut waiting => waited.map(TurnProgress::Settled),
                    page = next_page, if wants_page => page.map(TurnProgress::Logged),
                }
            };
            match self.rows.during(events, step).await? {
                TurnProgress::Logged(page) => {
                    wants_page = page.more;
                    self.show_page(page);
                }
                TurnProgress::Settled(mut waited) => {
                    return waited.sessions.pop().ok_or_else(|| Code::RequestFailed.error("the wait named no session"));
                }
            }
        }
    }

    fn show_page(&mut self, page: LogPage) {
        self.cursor = page.cursor;
        for logged in page.entries {
            self.show_entry(logged.entry);
        }
    }

    fn show_entry(&mut self, entry: Entry) {
        let is_more_work = matches!(entry, Entry::Answer { .. } | Entry::ToolStart { .. } | Entry::Message { .. });
        if is_more_work
            && !self.answer_is_shown
            && let Some(earlier) = &self.answer
        {
            self.rows.note(earlier.trim_end());
            self.answer_is_shown = true;
        }
        match entry {
            Entry::Answer { text } => {
                self.answer = Some(text);
                self.answer_is_shown = false;
            }
            Entry::Message { delivery: Delivery::Prompt, .. } => {}
            // The rows put a question themselves.
            Entry::Asked { .. } => {}
            Entry::TurnEnd { .. } | Entry::ToolEnd { is_error: false, .. } => {}
            entry => {
                if let Some(line) = transcript::describe(&entry) {
                    self.rows.note(&line);
                }
            }
        }
    }

    /// Whether it works does not matter: if omp is stuck, the close that follows ends it.
    pub async fn cancel(&mut self) {
        self.rows.note("cancelling");
        let _ = tokio::time::timeout(CANCEL_TIMEOUT, self.client.call(Cancel { id: self.id.clone() })).await;
    }

    pub async fn close(&self) -> Result<Arc<Snapshot>> {
        match self.client.call_patiently(Close { id: self.id.clone() }).await {
            Err(error) if error.code() == Some(Code::SessionNotRunning) => {
                Ok(self.client.call(Get { id: self.id.clone() }).await?.session)
            }
            closed => Ok(closed?.session),
        }
    }

    /// As far as the daemon still answers.
    async fn show_rest_of_log(&mut self) {
        while let Ok(page) = self.client.call(self.next_page(false)).await {
            if page.cursor <= self.cursor {
                return;
            }
            self.show_page(page);
        }
    }

    pub async fn report(mut self, session: Arc<Snapshot>) -> CommandResult {
        if !self.screen.json {
            self.show_rest_of_log().await;
        }
        let exit = ExitStatus::after(&session);
        let answer = match exit {
            ExitStatus::Done => self.answer.or(session.result.clone()),
            _ if self.answer_is_shown => None,
            _ => self.answer,
        };
        // This takes the rows off the screen.
        drop(self.rows);
        let screen = self.screen;
        let result = OneSession { session: session.clone() };
        let printed = screen.verdict(exit, &result, |_| answer.unwrap_or_default().trim_end().to_owned());
        if exit == ExitStatus::Failed
            && let Some(error) = &session.error
        {
            screen.note(&format!("{} {error}", format::paint(format::BAD.bold(), "error:")));
        }
        screen.note(&question::parked(&session).unwrap_or_else(|| last_line(&session)));
        for caveat in format::caveats(&session) {
            if !self.warned.contains(&caveat) {
                screen.note(&caveat);
            }
        }
        if let Some(fate) = format::worktree_fate(&session) {
            screen.note(&fate);
        }
        printed
    }
}

fn last_line(session: &Snapshot) -> String {
    let verdict = session.outcome().zip(session.verdict());
    let verdict = verdict.map(|(outcome, words)| format::paint(format::outcome_style(outcome), words));
    format!("{} in {}: {}", format::or_dash(verdict), format::run_time(session), format::usage(&session.usage))
}
