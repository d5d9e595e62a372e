//! One conversation in the editor. Its worker may come and go; a prompt opens another where there is none.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema as acp;
use lemon_omp_client::{Client, stderr};
use lemon_omp_present::question;
use lemon_omp_protocol::api::params::{AnswerQuestion, AnswerRequest, Render, Resolve};
use lemon_omp_protocol::api::{
    ApprovalRequest, ClientRequest, Code, Data, Folder, Model, Question, QuestionId, Result, Snapshot, ToolUpdate,
    Update, failure,
};
use lemon_omp_protocol::text::Untrusted;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use crate::editor::Editor;
use crate::translate;

/// The most updates in one call of the scripts' `render-event`.
const RENDER_BATCH: usize = 256;

pub struct Thread {
    pub id: acp::SessionId,
    /// The checkout or folder that the editor named.
    pub cwd: Folder,
    pub client: Client,
    pub session: Arc<Snapshot>,
    pub models: Vec<Model>,
    pub turn: Option<AwaitedTurn>,
    pub shows_notices: bool,
    pub has_forms: bool,
    /// Nothing more will be heard of its worker.
    pub is_cut_off: bool,
    editor: Editor,
    /// A script wants to change the updates before the editor gets them.
    is_rendered: bool,
    unsent: Vec<acp::SessionUpdate>,
    /// The changes to files of each tool call that has not ended.
    diffs: HashMap<Untrusted, Vec<acp::ToolCallContent>>,
    /// What the editor is being asked, by the id of the approval, the model's question or the script's request.
    questions: HashMap<String, AbortHandle>,
    /// The model's question that the editor has been shown.
    shown_question: Option<QuestionId>,
    tasks: JoinSet<()>,
}

/// Gets the session as a prompt leaves it: at the end of its turn, or at a question that the next prompt is to answer.
pub type PromptEnd = mpsc::UnboundedReceiver<Arc<Snapshot>>;

pub struct AwaitedTurn {
    settled: mpsc::UnboundedSender<Arc<Snapshot>>,
    /// The session has taken the message, so the next end is this turn's.
    has_begun: bool,
}

impl AwaitedTurn {
    /// Nobody waits if the request has failed meanwhile, and the editor has then had its answer.
    fn settle(self, session: Arc<Snapshot>) {
        let _ = self.settled.send(session);
    }
}

impl Thread {
    pub fn new(id: acp::SessionId, cwd: Folder, editor: Editor, client: Client, session: Arc<Snapshot>) -> Self {
        Self {
            id,
            cwd,
            client,
            session,
            models: Vec::new(),
            turn: None,
            shows_notices: false,
            has_forms: false,
            is_cut_off: false,
            editor,
            is_rendered: false,
            unsent: Vec::new(),
            diffs: HashMap::new(),
            questions: HashMap::new(),
            shown_question: None,
            tasks: JoinSet::new(),
        }
    }

    pub fn has_worker(&self) -> bool {
        !self.session.status.has_ended() && !self.client.is_closed() && !self.is_cut_off
    }

    /// With the question that the prompt answers, if one is open.
    pub fn begin_turn(&mut self) -> Result<(PromptEnd, Option<QuestionId>)> {
        if self.turn.as_ref().is_some_and(|turn| !turn.settled.is_closed()) {
            return Err(Code::Rejected.error("the last prompt has not ended").hint("cancel it first"));
        }
        let (settled, receiver) = mpsc::unbounded_channel();
        let question = self.shown_question.clone();
        self.turn = Some(AwaitedTurn { settled, has_begun: question.is_some() });
        Ok((receiver, question))
    }

    fn end_turn(&mut self, session: Arc<Snapshot>) {
        match self.turn.take() {
            Some(turn) if turn.has_begun => turn.settle(session),
            not_begun => self.turn = not_begun,
        }
    }

    /// Call [`flush`](Self::flush) after the last.
    pub async fn apply(&mut self, update: Update) {
        match update {
            Update::Text(text) => self.show(acp::SessionUpdate::AgentMessageChunk(translate::chunk(&text))),
            Update::Thought(text) => self.show(acp::SessionUpdate::AgentThoughtChunk(translate::chunk(&text))),
            Update::Notice(text) => self.notice(&text),
            Update::Diff(change) => {
                let diffs = self.diffs.entry(change.tool_call_id.clone()).or_default();
                diffs.push(translate::diff(change));
            }
            Update::Tool(call) => self.show_tool(call),
            Update::Offer(offer) => {
                self.flush().await;
                self.is_rendered = offer.renders;
                self.show(translate::commands(&offer));
            }
            Update::Approval(request) => {
                self.flush().await;
                self.ask_approval(&request);
            }
            Update::Request(request) => {
                self.flush().await;
                self.ask_for_script(request);
            }
            Update::ApprovalOver(id) => self.withdraw_question(&id),
            Update::RequestOver(id) => self.withdraw_question(&id.to_string()),
            Update::Prompted(_) => {
                if let Some(turn) = &mut self.turn {
                    turn.has_begun = true;
                }
            }
            Update::State(session) => {
                self.follow(session);
                self.follow_question().await;
            }
            Update::Settled(session) => {
                self.follow(session.clone());
                self.follow_question().await;
                self.diffs.clear();
                self.flush().await;
                self.end_turn(session);
            }
        }
    }

    pub fn show(&mut self, update: acp::SessionUpdate) {
        self.unsent.push(update);
    }

    fn show_tool(&mut self, call: ToolUpdate) {
        let has_ended = call.is_error.is_some();
        let diffs = if has_ended { self.diffs.remove(&call.id) } else { self.diffs.get(&call.id).cloned() };
        self.show(translate::tool(call, diffs.unwrap_or_default()));
    }

    pub fn notice(&mut self, text: &str) {
        if self.shows_notices {
            self.show(acp::SessionUpdate::Notice(acp::Notice::new(acp::NoticeSeverity::Warning, text)));
        } else {
            stderr::log(format!("{}: {text}", self.session.id));
        }
    }

    /// An update that a failing `render-event` was given is sent as it is.
    pub async fn flush(&mut self) {
        let unsent = std::mem::take(&mut self.unsent);
        for updates in unsent.chunks(RENDER_BATCH) {
            match self.render(updates).await {
                Some(events) => self.send(&events).await,
                None => self.send(updates).await,
            }
        }
    }

    /// `None` where no script renders, or it fails. A script drops an update by making it `false`.
    async fn render(&self, updates: &[acp::SessionUpdate]) -> Option<Vec<Data>> {
        if !self.is_rendered {
            return None;
        }
        let render = Render { id: self.session.id.clone().into(), events: updates.iter().map(Data::of).collect() };
        match self.client.call_patiently(render).await {
            Ok(rendered) => Some(rendered.events.into_iter().filter(|event| event.read() != Ok(false)).collect()),
            Err(error) => {
                stderr::log(format!("render-event failed: {error}"));
                None
            }
        }
    }

    async fn send(&self, updates: &[impl serde::Serialize]) {
        for update in updates {
            self.editor.update(&self.id, update).await;
        }
    }

    /// Shows what has changed, unless `session` is older than the one that is known.
    pub fn follow(&mut self, session: Arc<Snapshot>) {
        if session.id == self.session.id && session.updated_at < self.session.updated_at {
            return;
        }
        self.unsent.extend(translate::changes(&self.session, &session, &self.models));
        self.session = session;
    }

    fn ask_approval(&mut self, request: &ApprovalRequest) {
        let diffs = request.action.tool_call_id.as_ref().and_then(|id| self.diffs.get(id)).cloned().unwrap_or_default();
        let permission = translate::permission(self.id.clone(), request, diffs);
        let answer = self.editor.ask("session/request_permission", permission);
        let client = self.client.clone();
        let id = request.approval_id.clone();
        self.track_question(id.to_string(), async move {
            // A request that the editor fails is a no.
            let choice = translate::choice(&answer.await.unwrap_or_default());
            client.call(Resolve { by: "the editor".parse().ok(), ..Resolve::new(id, choice) }).await?;
            Ok(())
        });
    }

    /// It is never put as a request for permission, which an editor may grant by itself.
    async fn follow_question(&mut self) {
        let session = self.session.clone();
        let open = session.question.as_ref().map(|question| question.id.clone());
        if self.shown_question == open {
            return;
        }
        if let Some(over) = std::mem::replace(&mut self.shown_question, open) {
            self.withdraw_question(&over);
        }
        let Some(asked) = &session.question else { return };
        self.show(translate::question(asked));
        self.flush().await;
        if self.has_forms {
            self.ask_in_form(asked.clone());
        } else {
            self.end_turn(session);
        }
    }

    /// If the form gives no answer, the prompt ends, so that the next one can.
    fn ask_in_form(&mut self, asked: Question) {
        let session = self.session.clone();
        let mut form = question::form(&session.id, &asked);
        form["sessionId"] = json!(self.id);
        let filled = self.editor.ask("elicitation/create", form);
        let client = self.client.clone();
        let prompt = self.turn.as_ref().map(|turn| turn.settled.downgrade());
        self.track_question(asked.id.to_string(), async move {
            let answering = async {
                let filled = filled.await.unwrap_or_default();
                let answer = question::read_form(&session.id, &asked, &filled).map_err(failure)?;
                let answer = answer.ok_or_else(|| failure("the form was declined or left empty"))?;
                client.call(AnswerQuestion { by: "the editor".parse().ok(), ..answer }).await
            };
            let answered = answering.await;
            let is_still_open = answered.as_ref().is_err_and(|error| error.code() != Some(Code::NoQuestion));
            if is_still_open && let Some(settled) = prompt.and_then(|prompt| prompt.upgrade()) {
                AwaitedTurn { settled, has_begun: true }.settle(session);
            }
            answered.map(drop)
        });
    }

    fn ask_for_script(&mut self, ClientRequest { request_id, method, params }: ClientRequest) {
        let mut params = match params.read() {
            Ok(Value::Null) | Err(_) => json!({}),
            Ok(params) => params,
        };
        if let Some(fields) = params.as_object_mut() {
            fields.insert("sessionId".to_owned(), json!(self.id));
        }
        let answer = self.editor.ask(&method, params);
        let client = self.client.clone();
        let id = self.session.id.clone().into();
        self.track_question(request_id.to_string(), async move {
            let answer = match answer.await {
                Ok(result) => AnswerRequest { id, request_id, result: Some(Data::of(&result)), error: None },
                Err(error) => AnswerRequest { id, request_id, result: None, error: Some(error.message.into()) },
            };
            client.call(answer).await?;
            Ok(())
        });
    }

    /// `question` waits for the editor's answer, and gives it to the daemon.
    fn track_question(&mut self, key: String, question: impl Future<Output = Result<()>> + Send + 'static) {
        while self.tasks.try_join_next().is_some() {}
        self.questions.retain(|_, task| !task.is_finished());
        let task = self.tasks.spawn(async {
            if let Err(error) = question.await {
                stderr::log(format!("the daemon did not take the editor's answer: {error}"));
            }
        });
        self.questions.insert(key, task);
    }

    fn withdraw_question(&mut self, key: &str) {
        if let Some(task) = self.questions.remove(key) {
            task.abort();
        }
    }
}
