//! One conversation in the editor. Its worker may come and go; a prompt opens another where there is none.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema as acp;
use lemon_omp_protocol::api::params::{AnswerRequest, Render, Resolve};
use lemon_omp_protocol::api::{ApprovalRequest, Choice, ClientRequest, Data, Model, Snapshot, Update};
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinSet};

use super::editor::Editor;
use super::translate;
use lemon_omp_client::Client;

pub struct Thread {
    pub id: acp::SessionId,
    /// The checkout or folder that the editor named.
    pub cwd: lemon_omp_protocol::api::Folder,
    pub client: Client,
    pub session: Arc<Snapshot>,
    pub models: Arc<[Model]>,
    pub turn: Option<Turn>,
    pub shows_notices: bool,
    editor: Editor,
    renders: bool,
    unsent: Vec<acp::SessionUpdate>,
    diffs: HashMap<Untrusted, Vec<acp::ToolCallContent>>,
    questions: HashMap<String, AbortHandle>,
    tasks: JoinSet<()>,
}

pub struct Turn {
    pub settled: oneshot::Sender<Arc<Snapshot>>,
    /// The session has taken the message, so the next end is this turn's.
    pub has_begun: bool,
}

impl Thread {
    pub fn new(
        id: acp::SessionId,
        cwd: lemon_omp_protocol::api::Folder,
        editor: Editor,
        client: Client,
        session: Arc<Snapshot>,
    ) -> Self {
        let (models, turn, shows_notices, renders, unsent, diffs, questions, tasks) = Default::default();
        Self { id, cwd, client, session, models, turn, shows_notices, editor, renders, unsent, diffs, questions, tasks }
    }

    pub fn is_open(&self) -> bool {
        !self.session.status.has_ended() && !self.client.is_closed()
    }

    /// Call [`flush`](Self::flush) after the last.
    pub async fn hear(&mut self, update: Update) {
        match update {
            Update::Text(text) => self.show(acp::SessionUpdate::AgentMessageChunk(translate::chunk(&text))),
            Update::Thought(text) => self.show(acp::SessionUpdate::AgentThoughtChunk(translate::chunk(&text))),
            Update::Notice(text) => self.notice(&text),
            Update::Diff(change) => {
                self.diffs.entry(change.tool_call_id.clone()).or_default().push(translate::diff(change))
            }
            Update::Tool(call) => {
                let diffs = if call.is_error.is_some() {
                    self.diffs.remove(&call.id)
                } else {
                    self.diffs.get(&call.id).cloned()
                };
                self.show(translate::tool(call, diffs.unwrap_or_default()));
            }
            Update::Offer(offer) => {
                self.flush().await;
                self.renders = offer.renders;
                self.show(translate::commands(&offer));
            }
            Update::Approval(request) => {
                self.flush().await;
                self.ask_approval(&request);
            }
            Update::Request(request) => {
                self.flush().await;
                self.pass_on(request);
            }
            Update::ApprovalOver(id) => self.withdraw(&id),
            Update::RequestOver(id) => self.withdraw(&id.to_string()),
            Update::Prompted(_) => self.turn.iter_mut().for_each(|turn| turn.has_begun = true),
            Update::State(session) => self.follow(session),
            Update::Settled(session) => {
                self.follow(session.clone());
                self.diffs.clear();
                self.flush().await;
                self.turn.take_if(|turn| turn.has_begun).map(|turn| turn.settled.send(session));
            }
        }
    }

    pub fn show(&mut self, update: acp::SessionUpdate) {
        self.unsent.push(update);
    }

    pub fn notice(&mut self, text: &str) {
        match self.shows_notices {
            true => self.show(acp::SessionUpdate::Notice(acp::Notice::new(acp::NoticeSeverity::Warning, text))),
            false => eprintln!("{}: {text}", self.session.id),
        }
    }

    /// An update that a failing `render-event` was given is sent as it is.
    pub async fn flush(&mut self) {
        for updates in std::mem::take(&mut self.unsent).chunks(256) {
            let mut rendered = None;
            if self.renders {
                let render =
                    Render { id: self.session.id.clone().into(), events: updates.iter().map(Data::of).collect() };
                rendered =
                    self.client.call(render).await.inspect_err(|error| eprintln!("render-event failed: {error}")).ok();
            }
            match rendered {
                Some(rendered) => {
                    for event in rendered.events.iter().filter(|event| event.read() != Ok(false)) {
                        self.editor.update(&self.id, event).await;
                    }
                }
                None => {
                    for update in updates {
                        self.editor.update(&self.id, update).await;
                    }
                }
            }
        }
    }

    pub fn follow(&mut self, session: Arc<Snapshot>) {
        if session.id == self.session.id && session.updated_at < self.session.updated_at {
            return;
        }
        let before = std::mem::replace(&mut self.session, session.clone());
        if before.todos != session.todos {
            self.show(translate::plan(&session.todos));
        }
        if let Some(title) = session.title.as_ref().filter(|_| before.title != session.title) {
            self.show(acp::SessionUpdate::SessionInfoUpdate(acp::SessionInfoUpdate::new().title(title.to_string())));
        }
        if let Some(mode) = session.approval_mode.filter(|_| before.approval_mode != session.approval_mode) {
            self.show(acp::SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.as_str())));
        }
        if (&before.model, &before.thinking, before.approval_mode)
            != (&session.model, &session.thinking, session.approval_mode)
        {
            self.show(acp::SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(translate::options(
                &session,
                &self.models,
            ))));
        }
    }

    /// Anything but a yes is a no.
    fn ask_approval(&mut self, request: &ApprovalRequest) {
        let diffs = request.action.tool_call_id.as_ref().and_then(|id| self.diffs.get(id)).cloned().unwrap_or_default();
        let answer =
            self.editor.ask("session/request_permission", translate::permission(self.id.clone(), request, diffs));
        let (client, id) = (self.client.clone(), request.approval_id.clone());
        self.keep(id.to_string(), async move {
            let outcome = answer.await.unwrap_or_default()["outcome"].take();
            let choice = match outcome["optionId"].as_str().filter(|_| outcome["outcome"] == "selected") {
                Some("allow_once") => Choice::ApproveOnce,
                Some("allow_always") => Choice::ApproveSession,
                _ => Choice::Deny,
            };
            let _ = client.call(Resolve { by: "the editor".parse().ok(), ..Resolve::new(id, choice) }).await;
        });
    }

    fn pass_on(&mut self, ClientRequest { request_id, method, params }: ClientRequest) {
        let mut params = params.read::<Value>().ok().filter(|params| !params.is_null()).unwrap_or(json!({}));
        params.as_object_mut().map(|fields| fields.insert("sessionId".to_owned(), json!(self.id)));
        let (answer, client, id) =
            (self.editor.ask(&method, params), self.client.clone(), self.session.id.clone().into());
        self.keep(request_id.to_string(), async move {
            let (result, error) = answer
                .await
                .map_or_else(|error| (None, Some(error.message.into())), |result| (Some(Data::of(&result)), None));
            let _ = client.call(AnswerRequest { id, request_id, result, error }).await;
        });
    }

    fn keep(&mut self, key: String, question: impl Future<Output = ()> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        self.questions.retain(|_, task| !task.is_finished());
        self.questions.insert(key, self.tasks.spawn(question));
    }

    fn withdraw(&mut self, key: &str) {
        self.questions.remove(key).inspect(AbortHandle::abort);
    }
}
