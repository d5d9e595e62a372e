//! Opening a task, and keeping its view live.

use std::collections::BTreeMap;
use std::time::Duration;

use lemon_omp_client::Client;
use lemon_omp_present::card::Card;
use lemon_omp_present::tail::{Tail, whole_entry};
use lemon_omp_protocol::api::params::{Get, GetBrief, GetTask};
use lemon_omp_protocol::api::{Result, SessionId, SessionRef, Status};
use tokio::sync::watch;
use tokio::time::sleep;

use super::{Panel, Updates};
use crate::view::conversation::Abridged;
use crate::view::task::{Cue, Facts, News, Tab, TaskView};

/// Between two loads, however fast the events come.
const REST: Duration = Duration::from_millis(50);
/// Not every entry of the log comes with an event.
const POLL_WHILE_RUNNING: Duration = Duration::from_secs(1);

impl Panel {
    pub fn open_view(&mut self, id: SessionId) {
        let ticket = self.next_ticket();
        let (cue, cues) = watch::channel(self.cue_of(&id));
        let follower = Follower::new(self.client.clone(), id.clone());
        tokio::spawn(follower.run(cues, ticket, self.updates.clone()));
        self.list.select(id.clone());
        self.view = Some(TaskView::new(id, ticket, cue));
    }

    /// It opens the subject first, if the list is shown.
    pub fn show_tab(&mut self, tab: Tab) {
        if self.view.is_none()
            && let Some(id) = self.list.selected.clone()
        {
            self.open_view(id);
        }
        if let Some(view) = &mut self.view {
            view.tab = tab;
        }
        if tab == Tab::Diff {
            self.load_diff();
        }
    }

    /// From the start of the log, which another daemon may number otherwise. The diff that is being read stays.
    pub(super) fn follow_anew(&mut self) {
        let Some(TaskView { id, tab, diff, .. }) = self.view.take() else { return };
        self.open_view(id);
        if let Some(view) = &mut self.view {
            view.tab = tab;
            view.diff = diff;
        }
    }

    pub(super) fn cue_view(&self) {
        if let Some(view) = &self.view {
            view.cue.send_replace(self.cue_of(&view.id));
        }
    }

    fn cue_of(&self, id: &SessionId) -> Cue {
        let task = self.board.card(id).and_then(Card::task).cloned();
        Cue { task, status: self.board.get(id).map(|session| session.status) }
    }

    fn view_with(&mut self, ticket: u64) -> Option<&mut TaskView> {
        self.view.as_mut().filter(|view| view.ticket == ticket)
    }

    /// Fetches what the log has left out of the tool calls that are open, one entry at a time.
    pub fn complete_open_calls(&mut self) {
        let Some(view) = &mut self.view else { return };
        let wanted = view.conversation.take_abridged();
        let ticket = view.ticket;
        if wanted.is_empty() {
            return;
        }
        let client = self.client.clone();
        let updates = self.updates.clone();
        tokio::spawn(async move {
            for Abridged { block, source: (session, seq) } in wanted {
                let whole = whole_entry(&client, &session, seq).await;
                updates.send(move |panel| match (whole, panel.view_with(ticket)) {
                    (Ok(Some(entry)), Some(view)) => view.conversation.complete_call(block, entry, None),
                    (Err(error), Some(_)) => panel.show_error(&error),
                    (Ok(None), _) | (_, None) => {}
                });
            }
        });
    }
}

/// Loads the news of one view, each time that it is cued.
struct Follower {
    client: Client,
    id: SessionId,
    /// What the last facts were loaded for.
    known: Option<Cue>,
    tails: BTreeMap<SessionId, Tail>,
}

impl Follower {
    fn new(client: Client, id: SessionId) -> Self {
        let tails = BTreeMap::from([(id.clone(), Tail::default())]);
        Self { client, id, known: None, tails }
    }

    async fn run(mut self, mut cues: watch::Receiver<Cue>, ticket: u64, updates: Updates) {
        loop {
            let cue = cues.borrow_and_update().clone();
            let is_running = cue.status == Some(Status::Running);
            let mut news = News::default();
            let loaded = self.load(cue, &mut news).await;
            news.problem = loaded.err().map(|error| error.to_string());
            updates.send(move |panel| {
                if let Some(view) = panel.view_with(ticket) {
                    view.take(news);
                    panel.complete_open_calls();
                }
            });
            sleep(REST).await;
            tokio::select! {
                cued = cues.changed() => if cued.is_err() {
                    return;
                },
                () = sleep(POLL_WHILE_RUNNING), if is_running => {}
            }
        }
    }

    /// What was loaded before an error is in `news` too.
    async fn load(&mut self, cue: Cue, news: &mut News) -> Result<()> {
        if self.known.as_ref() != Some(&cue) {
            let facts = self.load_facts(cue.task.is_some()).await?;
            for id in facts.report.iter().flat_map(|report| &report.sessions) {
                self.tails.entry(id.clone()).or_default();
            }
            news.facts = Some(facts);
            self.known = Some(cue);
        }
        for (id, tail) in &mut self.tails {
            tail.catch_up(&self.client, id, true).await?;
            news.entries.extend(tail.entries.drain(..).map(|logged| (id.clone(), logged)));
            news.unfinished.push(&tail.unfinished);
            news.refused.append(&mut tail.refused);
        }
        if self.tails.len() > 1 {
            news.entries.sort_by_key(|(_, logged)| logged.at);
        }
        Ok(())
    }

    async fn load_facts(&self, is_task: bool) -> Result<Facts> {
        let id = SessionRef::from(self.id.clone());
        let session = self.client.call(Get { id: id.clone() }).await?.session;
        let report = if is_task { Some(self.client.call(GetTask { id: id.clone() }).await?) } else { None };
        // The log is worth reading without it, as when omp's history is damaged.
        let brief = self.client.call(GetBrief { id }).await.unwrap_or_default();
        Ok(Facts { session, report, brief })
    }
}
