//! The editor's requests, as operations. Each conversation has a connection of its own, and so its own updates.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, UNIX_EPOCH};

use agent_client_protocol::v1::schema as acp;
use lemon_omp_protocol::api::params::{
    Cancel, Close, Configure, Discover, GetTranscript, GetUpdates, HandleMethod, Models, Open, SendMessage, SetMode,
};
use lemon_omp_protocol::api::{
    BadValue, Class, Code, Data, Folder, Limit, Result, SessionRef, Snapshot, StoredSession,
};
use tokio::sync::{Mutex, oneshot, watch};

use super::editor::Editor;
use super::thread::{Thread, Turn};
use super::translate;
use lemon_omp_client::{Client, Target};
use lemon_omp_settings::options::absolute_folder;

/// An editor that restarts may ask for a session which its last run is still closing.
const CLOSING_TIME: Duration = Duration::from_secs(8);

type Shared = Arc<Mutex<Thread>>;

/// What can be reached while the thread itself waits for a slow editor.
#[derive(Clone)]
struct Entry {
    thread: Shared,
    worker: (Client, SessionRef),
    is_cancelled: watch::Sender<bool>,
}

pub struct Agent {
    target: Target,
    /// The options of new sessions.
    template: Open,
    editor: Editor,
    shows_notices: AtomicBool,
    threads: watch::Sender<HashMap<acp::SessionId, Entry>>,
}

fn checked<T: std::str::FromStr<Err = BadValue>>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|rule| Class::InvalidParams.error(format!("the {what} {rule}")))
}

impl Agent {
    pub fn new(target: Target, template: Open, editor: Editor) -> Self {
        Self { target, template, editor, shows_notices: AtomicBool::new(false), threads: watch::Sender::default() }
    }

    async fn connect(&self) -> Result<Client> {
        self.target.reach(None, |pid| eprintln!("started the lemon-omp daemon (pid {pid})")).await
    }

    fn entry(&self, id: &acp::SessionId) -> Result<Entry> {
        let unknown = || Code::SessionNotFound.error(format!("session {id} is not open here")).hint("load it first");
        self.threads.borrow().get(id).cloned().ok_or_else(unknown)
    }

    pub fn initialize(&self, request: &acp::InitializeRequest) -> acp::InitializeResponse {
        let shows_notices =
            request.client_capabilities.session.as_ref().is_some_and(|session| session.notices.is_some());
        self.shows_notices.store(shows_notices, Ordering::Relaxed);
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .close(acp::SessionCloseCapabilities::new());
        let prompts = acp::PromptCapabilities::new().embedded_context(true);
        acp::InitializeResponse::new(agent_client_protocol::schema::ProtocolVersion::V1)
            .agent_capabilities(
                acp::AgentCapabilities::new()
                    .load_session(true)
                    .prompt_capabilities(prompts)
                    .session_capabilities(sessions),
            )
            .agent_info(acp::Implementation::new("lemon-omp", env!("CARGO_PKG_VERSION")))
    }

    async fn open_worker(&self, params: Open) -> Result<(Client, Arc<Snapshot>)> {
        let (client, began) = (self.connect().await?, tokio::time::Instant::now());
        loop {
            match client.call(params.clone()).await {
                Err(error) if error.code() == Some(Code::SessionInUse) && began.elapsed() < CLOSING_TIME => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                opened => return Ok((client, opened?.session)),
            }
        }
    }

    /// With `stored`, its history is sent first. Nothing more is until [`relay`](Self::relay), because an editor cannot
    /// place the updates of a session whose id it has not had.
    pub async fn open(
        &self,
        cwd: &std::path::Path,
        stored: Option<acp::SessionId>,
        has_servers: bool,
    ) -> Result<acp::NewSessionResponse> {
        let cwd: Folder = absolute_folder(cwd)?;
        let params = match &stored {
            Some(id) => {
                let _ = self.close(id).await;
                Open {
                    cwd: cwd.clone(),
                    omp_session_id: Some(checked("session's id", &id.0)?),
                    model: None,
                    thinking: None,
                    ..self.template.clone()
                }
            }
            None => Open { cwd: cwd.clone(), ..self.template.clone() },
        };
        let models =
            async { self.connect().await?.call(Models { limit: Some(Limit::MOST), ..Models::default() }).await };
        let (opened, models) = tokio::join!(self.open_worker(params), models);
        let (client, session) = opened?;
        let id = stored
            .clone()
            .unwrap_or_else(|| session.omp_session_id.as_deref().unwrap_or(&session.id).to_owned().into());
        let mut thread = Thread::new(id.clone(), cwd, self.editor.clone(), client.clone(), session.clone());
        (thread.models, thread.shows_notices) =
            (models.map(|list| list.models).unwrap_or_default().into(), self.shows_notices.load(Ordering::Relaxed));
        if stored.is_some() {
            let messages = client.call(GetTranscript { id: session.id.clone().into() }).await?.messages;
            messages.into_iter().flat_map(translate::replay).for_each(|update| thread.show(update));
            thread.flush().await;
        }
        session.notices.iter().for_each(|notice| thread.notice(notice));
        if has_servers {
            thread.notice("The editor's MCP servers are not used; omp takes its own from its mcp.json");
        }
        if !session.todos.is_empty() {
            thread.show(translate::plan(&session.todos));
        }
        let response = acp::NewSessionResponse::new(id.clone())
            .modes(translate::modes(&session))
            .config_options(translate::options(&session, &thread.models));
        let entry = Entry {
            thread: Arc::new(Mutex::new(thread)),
            worker: (client, session.id.clone().into()),
            is_cancelled: watch::Sender::new(false),
        };
        self.threads.send_modify(|threads| _ = threads.insert(id, entry));
        Ok(response)
    }

    pub fn relay(&self, id: &acp::SessionId) {
        if let Ok(Entry { thread, worker: (client, _), .. }) = self.entry(id) {
            tokio::spawn(relay(Arc::downgrade(&thread), client));
        }
    }

    /// An idle timeout or a restart of the daemon may have ended the last one.
    async fn worker(&self, id: &acp::SessionId) -> Result<Entry> {
        let entry = self.entry(id)?;
        let mut thread = entry.thread.lock().await;
        if !thread.is_open() {
            let last = &thread.session;
            let (model, thinking) = (
                last.model.as_ref().and_then(|it| it.parse().ok()),
                last.thinking.as_ref().and_then(|it| it.parse().ok()),
            );
            let fresh = Open {
                cwd: thread.cwd.clone(),
                model,
                thinking,
                approval_mode: last.approval_mode,
                ..self.template.clone()
            };
            let omp_session_id = last.omp_session_id.as_ref().and_then(|id| id.parse().ok());
            let (client, session) = match self.open_worker(Open { omp_session_id, ..fresh.clone() }).await {
                // omp stores a session only once the model has answered.
                Err(error) if error.code() == Some(Code::SessionNotFound) => self.open_worker(fresh).await?,
                opened => opened?,
            };
            let worker = (client.clone(), session.id.clone().into());
            self.threads
                .send_modify(|threads| threads.get_mut(id).into_iter().for_each(|entry| entry.worker = worker.clone()));
            thread.client = client;
            thread.follow(session);
            self.relay(id);
        }
        self.entry(id)
    }

    /// Call it in the order of the editor's messages, so that a cancel meets the prompt that it follows.
    pub fn set_cancelled(&self, id: &acp::SessionId, is_cancelled: bool) {
        self.entry(id).iter().for_each(|entry| _ = entry.is_cancelled.send_replace(is_cancelled));
    }

    pub async fn prompt(&self, request: acp::PromptRequest) -> Result<acp::PromptResponse> {
        let message = translate::prompt(&request.prompt)
            .map_err(|rule| Class::InvalidParams.error(format!("the prompt {rule}")))?;
        let Entry { thread, worker: (client, id), is_cancelled } = self.worker(&request.session_id).await?;
        if *is_cancelled.borrow() {
            return Ok(acp::PromptResponse::new(acp::StopReason::Cancelled));
        }
        let (settled, mut end) = oneshot::channel();
        match &mut thread.lock().await.turn {
            Some(turn) if !turn.settled.is_closed() => {
                return Err(Code::Rejected.error("the last prompt has not ended").hint("cancel it first"));
            }
            turn => *turn = Some(Turn { settled, has_begun: false }),
        }
        client.call(SendMessage { id: id.clone(), message, mode: None, idempotency_key: None }).await?;
        let mut cancel = is_cancelled.subscribe();
        let ended = tokio::select! {
            ended = &mut end => ended,
            () = async { _ = cancel.wait_for(|is_cancelled| *is_cancelled).await } => tokio::join!(client.call(Cancel { id }), end).1,
        };
        let session =
            ended.map_err(|_| Code::OutcomeUnknown.error("the connection to the daemon was lost (outcome unknown)"))?;
        let reason =
            if *is_cancelled.borrow() { Some(acp::StopReason::Cancelled) } else { translate::stop_reason(&session) };
        let failure =
            || Class::OperationFailed.error(session.error.as_deref().unwrap_or("the turn failed")).session(&session.id);
        Ok(acp::PromptResponse::new(reason.ok_or_else(failure)?))
    }

    pub async fn configure(
        &self,
        id: &acp::SessionId,
        option: &str,
        value: &str,
    ) -> Result<Vec<acp::SessionConfigOption>> {
        let Entry { thread, worker: (client, id), .. } = self.worker(id).await?;
        let changed = match option {
            translate::MODE => client.call(SetMode { id, approval_mode: checked("mode", value)? }).await?,
            translate::MODEL => {
                client.call(Configure { id, model: Some(checked("model", value)?), thinking: None }).await?
            }
            translate::THINKING => {
                client.call(Configure { id, model: None, thinking: Some(checked("level", value)?) }).await?
            }
            other => return Err(Class::InvalidParams.error(format!("there is no option {other:?}"))),
        };
        let mut thread = thread.lock().await;
        thread.follow(changed.session);
        thread.flush().await;
        Ok(translate::options(&thread.session, &thread.models))
    }

    pub async fn list(&self, request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let cwd = request.cwd.map_or(Ok(self.template.cwd.clone()), |cwd| absolute_folder(&cwd))?;
        let offset = request
            .cursor
            .map(|cursor| cursor.parse())
            .transpose()
            .map_err(|_| Class::InvalidParams.error("that is not a cursor"))?;
        let found = self.connect().await?.call(Discover { cwd: cwd.clone(), limit: Some(Limit::MOST), offset }).await?;
        let describe = |stored: &StoredSession| {
            let updated = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(stored.updated_at));
            acp::SessionInfo::new(stored.omp_session_id.to_string(), &*cwd)
                .title(stored.title.as_deref().map(str::to_owned))
                .updated_at(updated.to_string())
        };
        Ok(acp::ListSessionsResponse::new(found.sessions.iter().map(describe).collect())
            .next_cursor(found.next.map(|next| next.to_string())))
    }

    /// A method of a script's.
    pub async fn handle(&self, method: &str, params: serde_json::Value) -> Result<Data> {
        let named = params["sessionId"].as_str().map(|id| acp::SessionId::from(id.to_owned()));
        let only = || {
            Some(self.threads.borrow())
                .filter(|threads| threads.len() == 1)
                .and_then(|threads| threads.keys().next().cloned())
        };
        let (client, id) = match named.or_else(only) {
            Some(id) => self.worker(&id).await.map(|Entry { worker: (client, id), .. }| (client, Some(id)))?,
            None => (self.connect().await?, None),
        };
        Ok(client
            .call(HandleMethod { id, method: checked("method", method)?, params: Some(Data::of(&params)) })
            .await?
            .result)
    }

    /// It returns once the worker's processes are gone.
    pub async fn close(&self, id: &acp::SessionId) -> Result<()> {
        let (client, session) = self.entry(id)?.worker;
        self.set_cancelled(id, true);
        let _ = client.call(Close { id: session }).await;
        self.threads.send_modify(|threads| _ = threads.remove(id));
        Ok(())
    }

    pub async fn close_all(&self) {
        let ids: Vec<_> = self.threads.borrow().keys().cloned().collect();
        futures_util::future::join_all(ids.iter().map(|id| self.close(id))).await;
    }
}

/// Until the worker has ended.
async fn relay(thread: Weak<Mutex<Thread>>, client: Client) -> Option<()> {
    loop {
        let page = client.call(GetUpdates {}).await;
        let thread = thread.upgrade()?;
        let mut thread = thread.lock().await;
        let Ok(page) = page else { return thread.turn.take().map(drop) };
        for next in page.updates {
            thread.hear(next.update).await;
        }
        thread.flush().await;
        if thread.session.status.has_ended() {
            return None;
        }
    }
}
