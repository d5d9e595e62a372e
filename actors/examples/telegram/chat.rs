//! One chat: its messages go to omp, and omp's progress, questions and answers come back.

use std::collections::HashMap;
use std::sync::Arc;

use lemon_omp_actors::Handle;
use lemon_omp_actors::api::params::{AnswerQuestion, Cancel, Close, List, Log, Resolve, SendMessage, Start};
use lemon_omp_actors::api::{
    ApprovalId, Choice, Entry, Event, Folder, QuestionId, Reason, SessionEvent, SessionRef, Snapshot,
};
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
    approvals: HashMap<ApprovalId, MessageId>,
    /// The model's open question, with the message that has its buttons.
    question: Option<(QuestionId, Option<MessageId>)>,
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
            approvals: HashMap::new(),
            question: None,
            cursor: 0,
        }
    }

    pub async fn run(mut self, mut updates: mpsc::Receiver<Update>) {
        let mut events = self.omp.events();
        // It may have been parked on a question before the bot started.
        if let Ok(Some(session)) = self.open_session().await {
            self.follow_question(&session).await;
        }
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

    async fn open_session(&self) -> lemon_omp_actors::api::Result<Option<Arc<Snapshot>>> {
        Ok(self.omp.call(List { include_ended: Some(false), ..List::default() }).await?.sessions.pop())
    }

    async fn on_update(&mut self, update: Update) -> Outcome {
        let message = match update.kind {
            UpdateKind::CallbackQuery(query) => return self.on_button(query).await,
            UpdateKind::Message(message) => message,
            _ => return Ok(()),
        };
        let Some(text) = message.text() else { return Ok(()) };
        let open = self.open_session().await?;
        // Telegram delivers an update again if the bot died before it asked for the next.
        let idempotency_key = Some(format!("update {}", update.id.0).parse()?);
        match (text.split('@').next().unwrap_or(text), open.map(|session| SessionRef::from(session.id.clone()))) {
            ("/cancel", Some(id)) => _ = self.omp.call(Cancel { id }).await?,
            ("/close", Some(id)) => _ = self.omp.call(Close { id }).await?,
            ("/start" | "/cancel" | "/close", _) => {
                return Err("Tell me what to do. /cancel stops the turn, and /close ends the session.".into());
            }
            (_, Some(id)) if let Some((question, _)) = &self.question => {
                let answer = Some(text.parse()?);
                let question_id = Some(question.clone());
                self.omp.call(AnswerQuestion { id, answer, options: None, question_id, by: None }).await?;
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
        let by = Some(format!("user {}", query.from.id).parse()?);
        let words: Vec<_> = query.data.iter().flat_map(|data| data.split(' ')).collect();
        let result = match words[..] {
            ["option", number, session, question] => {
                let options = Some(vec![number.parse()?]);
                let answer =
                    AnswerQuestion { options, by, ..AnswerQuestion::to(&session.parse()?, &question.parse()?) };
                self.omp.call(answer).await.map(|answered| answered.answer.to_string())
            }
            [button, approval] => {
                let choice = if button == "approve" { Choice::ApproveOnce } else { Choice::Deny };
                let decision = Resolve { by, ..Resolve::new(approval.parse()?, choice) };
                self.omp.call(decision).await.map(|resolved| resolved.summary)
            }
            _ => return Ok(()),
        };
        let text = result.unwrap_or_else(|error| error.message.head(200).to_string());
        self.outbox.bot.answer_callback_query(query.id).text(text).await?;
        Ok(())
    }

    async fn follow_question(&mut self, session: &Snapshot) {
        let shown = self.question.as_ref().map(|(id, _)| id);
        if shown == session.question.as_ref().map(|question| &question.id) {
            return;
        }
        if let Some((_, Some(message))) = self.question.take() {
            self.outbox.remove_buttons(message).await;
        }
        let Some(question) = &session.question else { return };
        let rows = (1..).zip(&question.options).map(|(number, option)| {
            let data = format!("option {number} {} {}", session.id, question.id);
            [InlineKeyboardButton::callback(format!("{number}. {}", option.label), data)]
        });
        let buttons = (!question.options.is_empty()).then(|| InlineKeyboardMarkup::new(rows));
        let has_buttons = buttons.is_some();
        let text =
            format!("{}: {}\nReply with {}.", question.heading(), question.describe(), question.ways_to_answer());
        let message = self.outbox.send(&text, buttons).await;
        self.question = Some((question.id.clone(), message.filter(|_| has_buttons)));
    }

    async fn on_event(&mut self, event: Event) -> Outcome {
        if let Event::Session(event) = &event {
            self.follow_question(&event.session).await;
        }
        match event {
            Event::ApprovalRequested(request) => {
                let button = |label: &str| {
                    InlineKeyboardButton::callback(label, format!("{} {}", label.to_lowercase(), request.approval_id))
                };
                let buttons = InlineKeyboardMarkup::new([[button("Approve"), button("Deny")]]);
                let asked = self.outbox.send(&request.describe(), Some(buttons)).await;
                self.approvals.extend(asked.map(|message| (request.approval_id.clone(), message)));
            }
            Event::ApprovalResolved(resolved) => {
                if let Some(message) = self.approvals.remove(&resolved.approval_id) {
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
