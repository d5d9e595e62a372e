use std::sync::Arc;

use futures_util::StreamExt;
use lemon_omp_protocol::api::params::{Cancel, Close, Get, Log, Wait};
use lemon_omp_protocol::api::results::OneSession;
use lemon_omp_protocol::api::{Code, Delivery, Entry, LogEntry, Result, SessionRef, Snapshot};
use lemon_omp_protocol::text::Untrusted;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_tokio::Signals;

use super::start::Start;
use crate::approver::Terminal;
use crate::progress::Progress;
use crate::{Context, Exit, Outcome, Screen, format, transcript};
use lemon_omp_client::{Client, Events};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    start: Start,
    /// Leave the session open when the turn has ended
    #[arg(long)]
    keep: bool,
}

impl Run {
    pub async fn run(self, context: &Context) -> Outcome {
        let (screen, params) = (context.screen, self.start.params(context).await?);
        let (client, mut events) = context.connect_with_events().await?;
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let mut starting = std::pin::pin!(client.call(params));
        // A session cannot be closed before its id is known, so even after Ctrl-C the start is seen through.
        let (started, mut is_interrupted) = tokio::select! {
            started = &mut starting => (started, false),
            _ = signals.next() => {
                screen.note("cancelling once omp has started");
                tokio::select! {
                    started = starting => (started, true),
                    _ = signals.next() => return Ok(Exit::OutcomeUnknown),
                }
            }
        };
        let started = match started {
            // Follow it all the same: nobody else would close it.
            Err(ref error) if let (Some(Code::OutcomeUnknown), Some(id)) = (error.code(), &error.details.id) => {
                client.call(Get { id: id.clone().into() }).await?.session
            }
            started => started?.session,
        };
        let mut turn = Turn::new(screen, &client, started);
        let mut settled = None;
        if !is_interrupted {
            tokio::select! {
                followed = turn.follow(&mut events) => settled = Some(followed?),
                _ = signals.next() => is_interrupted = true,
            }
        }
        let session = match settled.clone().filter(|_| self.keep) {
            Some(session) => session,
            None => tokio::select! {
                // A daemon that is shutting down has ended the session, and may already be gone.
                closed = turn.close(is_interrupted) => closed.or_else(|error| settled.filter(|last| last.status.has_ended()).ok_or(error))?,
                _ = signals.next() => return Ok(Exit::OutcomeUnknown),
            },
        };
        turn.report(session).await
    }
}

struct Turn<'a> {
    screen: Screen,
    client: &'a Client,
    id: SessionRef,
    progress: Progress,
    cursor: u64,
    /// The model's latest words: the answer, unless more work follows.
    answer: Option<Untrusted>,
    answer_is_shown: bool,
    /// The caveats that were shown at the start.
    warned: Vec<String>,
}

impl<'a> Turn<'a> {
    fn new(screen: Screen, client: &'a Client, session: Arc<Snapshot>) -> Self {
        screen.note(&format::dim(format!("{}{}", session.id, format::with_model(&session))));
        let warned = format::caveats(&session);
        warned.iter().for_each(|line| screen.note(line));
        let id = session.id.clone().into();
        Self {
            screen,
            client,
            id,
            progress: Progress::new(screen, client.clone(), vec![session], Terminal::open()),
            cursor: 0,
            answer: None,
            answer_is_shown: false,
            warned,
        }
    }

    fn next_page(&self, follow: bool) -> Log {
        Log { after: Some(self.cursor), follow: Some(follow), ..Log::new(self.id.clone()) }
    }

    async fn follow(&mut self, events: &mut Events) -> Result<Arc<Snapshot>> {
        let client = self.client;
        let mut waiting =
            std::pin::pin!(client.call(Wait { ids: vec![self.id.clone()], mode: None, timeout_ms: None }));
        let mut more = !self.screen.json;
        loop {
            let next_page = client.call(self.next_page(true));
            let step = async {
                tokio::select! {
                    biased;
                    waited = &mut waiting => Err(waited),
                    page = next_page, if more => Ok(page),
                }
            };
            match self.progress.during(events, step).await {
                Ok(page) => {
                    let page = page?;
                    more = page.more;
                    self.show(page.entries, page.cursor);
                }
                Err(waited) => {
                    return waited?
                        .sessions
                        .pop()
                        .ok_or_else(|| Code::RequestFailed.error("the wait named no session"));
                }
            }
        }
    }

    fn show(&mut self, entries: Vec<LogEntry>, cursor: u64) {
        self.cursor = cursor;
        for LogEntry { entry, .. } in entries {
            let is_more_work = matches!(entry, Entry::Answer { .. } | Entry::ToolStart { .. } | Entry::Message { .. });
            if let Some(earlier) = self.answer.as_ref().filter(|_| is_more_work && !self.answer_is_shown) {
                self.progress.note(earlier.trim_end());
                self.answer_is_shown = true;
            }
            match entry {
                Entry::Answer { text } => (self.answer, self.answer_is_shown) = (Some(text), false),
                Entry::Message { delivery: Delivery::Prompt, .. } => {}
                Entry::TurnEnd { .. } | Entry::ToolEnd { is_error: false, .. } => {}
                entry => transcript::describe(&entry).iter().for_each(|line| self.progress.note(line)),
            }
        }
    }

    async fn close(&mut self, cancel_first: bool) -> Result<Arc<Snapshot>> {
        if cancel_first {
            self.progress.note("cancelling");
            // If omp is stuck, the close ends it.
            let _ = tokio::time::timeout(
                std::time::Duration::from_secs(3),
                self.client.call(Cancel { id: self.id.clone() }),
            )
            .await;
        }
        match self.client.call(Close { id: self.id.clone() }).await {
            Err(error) if error.code() == Some(Code::SessionNotRunning) => {
                Ok(self.client.call(Get { id: self.id.clone() }).await?.session)
            }
            closed => Ok(closed?.session),
        }
    }

    async fn report(mut self, session: Arc<Snapshot>) -> Outcome {
        while !self.screen.json
            && let Ok(page) = self.client.call(self.next_page(false)).await
            && page.cursor > self.cursor
        {
            self.show(page.entries, page.cursor);
        }
        let Self { screen, progress, answer, answer_is_shown, warned, .. } = self;
        drop(progress);
        let exit = Exit::after(&session);
        let answer = answer
            .filter(|_| exit == Exit::Done || !answer_is_shown)
            .or(session.result.clone().filter(|_| exit == Exit::Done));
        let printed = screen.verdict(exit, &OneSession { session: session.clone() }, |_| {
            answer.unwrap_or_default().trim_end().to_owned()
        });
        if let Some(error) = session.error.as_ref().filter(|_| exit == Exit::Failed) {
            screen.note(&format!("{} {error}", format::paint(format::BAD.bold(), "error:")));
        }
        let verdict = session.outcome().zip(session.verdict());
        let outcome = verdict.map(|(outcome, verdict)| format::paint(format::outcome_style(outcome), verdict));
        let elapsed = format::duration(session.updated_at.saturating_sub(session.started_at));
        screen.note(&format!("{} in {elapsed}: {}", format::or_dash(outcome), format::usage(&session.usage)));
        format::caveats(&session)
            .into_iter()
            .filter(|line| !warned.contains(line))
            .chain(format::worktree_fate(&session))
            .for_each(|line| screen.note(&line));
        printed
    }
}
