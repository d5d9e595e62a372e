//! One chat: its messages go to omp, and omp's progress, questions and answers come back.

use std::collections::HashMap;
use std::sync::Arc;

use lemon_omp_actors::Handle;
use lemon_omp_actors::api::params::{Cancel, Close, List, Log, Resolve, SendMessage, Start};
use lemon_omp_actors::api::{ApprovalId, Choice, Entry, Event, Folder, Reason, SessionEvent, SessionRef, Snapshot};
use teloxide_core::prelude::*;
use teloxide_core::types::{
    CallbackQuery, ChatId, InlineKeyboardButton, InlineKeyboardMarkup, MessageId, Update, UpdateKind,
};
use tokio::sync::mpsc;

use crate::outbox::Outbox;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub struct Chat {
    omp: Handle,
    folder: Folder,
    outbox: Outbox,
    /// The message that shows the current turn, and what it says.
    status: Option<(MessageId, String)>,
    /// What it is to say, when Telegram allows the next edit.
    next_status: Option<String>,
    questions: HashMap<ApprovalId, MessageId>,
    /// How far the open session's log has been read.
    cursor: u64,
}

impl Chat {
    pub fn new(bot: Bot, id: ChatId, omp: Handle, folder: Folder) -> Self {
        Self {
            omp,
            folder,
            outbox: Outbox::new(bot, id),
            status: None,
            next_status: None,
            questions: HashMap::new(),
            cursor: 0,
        }
    }

    pub async fn run(mut self, mut updates: mpsc::Receiver<Update>) {
        let mut events = self.omp.events();
        loop {
            let outcome = tokio::select! {
                biased;
                Some(update) = updates.recv() => self.on_update(update).await,
                event = events.next() => self.on_event(event).await,
                () = tokio::time::sleep_until(self.outbox.free_at), if self.next_status.is_some() => self.show_status().await,
            };
            if let Err(error) = outcome {
                self.outbox.send(&error.to_string(), None).await;
            }
        }
    }

    async fn on_update(&mut self, update: Update) -> Outcome {
        let message = match update.kind {
            UpdateKind::CallbackQuery(query) => return self.on_button(query).await,
            UpdateKind::Message(message) => message,
            _ => return Ok(()),
        };
        let Some(text) = message.text() else { return Ok(()) };
        let open = self.omp.call(List { include_ended: Some(false), ..List::default() }).await?.sessions.pop();
        // Telegram delivers an update again if the bot died before it asked for the next.
        let idempotency_key = Some(format!("update {}", update.id.0).parse()?);
        match (text.split('@').next().unwrap_or(text), open.map(|session| SessionRef::from(session.id.clone()))) {
            ("/cancel", Some(id)) => _ = self.omp.call(Cancel { id }).await?,
            ("/close", Some(id)) => _ = self.omp.call(Close { id }).await?,
            ("/start" | "/cancel" | "/close", _) => {
                return Err("Tell me what to do. /cancel stops the turn, and /close ends the session.".into());
            }
            (_, Some(id)) => {
                _ = self.omp.call(SendMessage { id, message: text.parse()?, mode: None, idempotency_key }).await?
            }
            (_, None) => {
                _ = self.omp.call(Start { idempotency_key, ..Start::new(self.folder.clone(), text.parse()?) }).await?
            }
        }
        Ok(())
    }

    async fn on_button(&mut self, query: CallbackQuery) -> Outcome {
        let Some((button, id)) = query.data.as_deref().and_then(|data| data.split_once(' ')) else { return Ok(()) };
        let answer = Resolve::new(id.parse()?, if button == "approve" { Choice::ApproveOnce } else { Choice::Deny });
        let result = self.omp.call(Resolve { by: Some(format!("user {}", query.from.id).parse()?), ..answer }).await;
        let text = result.map_or_else(|error| error.message.head(200).to_string(), |resolved| resolved.summary);
        self.outbox.bot.answer_callback_query(query.id).text(text).await?;
        Ok(())
    }

    async fn on_event(&mut self, event: Event) -> Outcome {
        match event {
            Event::ApprovalRequested(request) => {
                let button = |label: &str| {
                    InlineKeyboardButton::callback(label, format!("{} {}", label.to_lowercase(), request.approval_id))
                };
                let buttons = InlineKeyboardMarkup::new([[button("Approve"), button("Deny")]]);
                let asked = self.outbox.send(&request.describe(), Some(buttons)).await;
                self.questions.extend(asked.map(|message| (request.approval_id.clone(), message)));
            }
            Event::ApprovalResolved(resolved) => {
                if let Some(message) = self.questions.remove(&resolved.approval_id) {
                    self.outbox.remove_buttons(message).await;
                }
            }
            Event::Session(SessionEvent { reason: Reason::Started, session }) => {
                (self.cursor, self.next_status) = (0, Some(status(&session)));
                self.show_status().await?;
            }
            Event::Session(SessionEvent { reason: Reason::Settled | Reason::Exited, session }) => {
                self.finish(&session).await?
            }
            Event::Session(SessionEvent { session, .. }) if session.status.is_busy() => {
                self.next_status = Some(status(&session))
            }
            Event::Session(_) => {}
        }
        Ok(())
    }

    async fn show_status(&mut self) -> Outcome {
        match (self.next_status.take(), &mut self.status) {
            (Some(text), None) => self.status = self.outbox.send(&text, None).await.map(|message| (message, text)),
            // Telegram refuses an edit that changes nothing.
            (Some(text), Some((message, shown))) if text != *shown => {
                self.outbox.edit(*message, &text).await;
                *shown = text;
            }
            _ => {}
        }
        Ok(())
    }

    /// The snapshot has only the start of a long answer, and the log has all of it.
    async fn finish(&mut self, session: &Arc<Snapshot>) -> Outcome {
        self.next_status = Some(status(session));
        self.show_status().await?;
        self.status = None;
        let mut answer = None;
        loop {
            let page = self.omp.call(Log { after: Some(self.cursor), ..Log::new(session.id.clone().into()) }).await?;
            if page.cursor == std::mem::replace(&mut self.cursor, page.cursor) {
                break;
            }
            for logged in page.entries {
                if let Entry::Answer { text } = logged.entry {
                    answer = Some(text);
                }
            }
        }
        if let Some(answer) = answer {
            self.outbox.send(&answer, None).await;
        }
        Ok(())
    }
}

fn status(session: &Snapshot) -> String {
    let news = session.activity.iter().chain(&session.error).map(ToString::to_string).chain(session.loose_ends());
    news.fold(format!("{}, {}", session.state(), session.usage), |text, line| format!("{text}\n{line}"))
}
