//! The editor's requests, as operations. Each conversation has a connection of its own, and so its own updates.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_client_protocol::v1::schema as acp;
use lemon_omp_client::{Client, Target, stderr};
use lemon_omp_protocol::api::params::{
    AnswerQuestion, Cancel, Configure, Discover, GetTranscript, HandleMethod, Models, Open, SendMessage, SetMode,
};
use lemon_omp_protocol::api::{
    BadValue, Class, Code, Data, Limit, Model, Prompt, QuestionId, Result, Snapshot, failure,
};
use lemon_omp_settings::options::absolute_folder;

use crate::editor::Editor;
use crate::patience::{call_when_ready, is_delay};
use crate::thread::{PromptEnd, Thread};
use crate::threads::{ThreadHandle, Threads};
use crate::translate;

/// An editor that restarts may ask for a session which its last run is still closing.
const CLOSING_TIME: Duration = Duration::from_secs(8);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Agent {
    target: Target,
    /// The options of new sessions.
    template: Open,
    editor: Editor,
    shows_notices: AtomicBool,
    has_forms: AtomicBool,
    pub threads: Threads,
}

fn checked<T: std::str::FromStr<Err = BadValue>>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|rule| Class::InvalidParams.error(format!("the {what} {rule}")))
}

impl Agent {
    pub fn new(target: Target, template: Open, editor: Editor) -> Self {
        Self {
            target,
            template,
            editor,
            shows_notices: AtomicBool::new(false),
            has_forms: AtomicBool::new(false),
            threads: Threads::default(),
        }
    }

    async fn connect(&self) -> Result<Client> {
        self.target.connect_or_start(None, stderr::log_daemon_start).await
    }

    pub fn initialize(&self, request: &acp::InitializeRequest) -> acp::InitializeResponse {
        let shows_notices =
            request.client_capabilities.session.as_ref().is_some_and(|session| session.notices.is_some());
        self.shows_notices.store(shows_notices, Ordering::Relaxed);
        let has_forms = request.client_capabilities.elicitation.as_ref().is_some_and(|modes| modes.supports_form());
        self.has_forms.store(has_forms, Ordering::Relaxed);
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
        let client = self.connect().await?;
        let began = tokio::time::Instant::now();
        loop {
            match client.call_patiently(params.clone()).await {
                Err(error) if error.code() == Some(Code::SessionInUse) && began.elapsed() < CLOSING_TIME => {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                opened => return Ok((client, opened?.session)),
            }
        }
    }

    async fn models(&self) -> Result<Vec<Model>> {
        let client = self.connect().await?;
        let list = client.call(Models { limit: Some(Limit::MOST), ..Models::default() }).await?;
        Ok(list.models)
    }

    /// With `stored`, its history is sent first. Nothing more is until [`Threads::relay_updates`].
    pub async fn open(
        &self,
        cwd: &Path,
        stored: Option<acp::SessionId>,
        has_mcp_servers: bool,
    ) -> Result<acp::NewSessionResponse> {
        let cwd = absolute_folder(cwd)?;
        let mut params = Open { cwd: cwd.clone(), ..self.template.clone() };
        if let Some(id) = &stored {
            self.threads.close_if_open(id).await;
            params.omp_session_id = Some(checked("session's id", &id.0)?);
            // It keeps its own.
            params.model = None;
            params.thinking = None;
        }
        let (opened, models) = tokio::join!(self.open_worker(params), self.models());
        let (client, session) = opened?;
        let id = match &stored {
            Some(id) => id.clone(),
            None => session.omp_session_id.as_deref().unwrap_or(&session.id).to_owned().into(),
        };
        let mut thread = Thread::new(id.clone(), cwd, self.editor.clone(), client.clone(), session.clone());
        thread.shows_notices = self.shows_notices.load(Ordering::Relaxed);
        thread.has_forms = self.has_forms.load(Ordering::Relaxed);
        match models {
            Ok(models) => thread.models = models,
            Err(error) => stderr::log(format!("cannot list the models: {error}")),
        }
        if stored.is_some() {
            let transcript = client.call(GetTranscript { id: session.id.clone().into() }).await?;
            for update in transcript.messages.into_iter().flat_map(translate::replay) {
                thread.show(update);
            }
            thread.flush().await;
        }
        for notice in &session.notices {
            thread.notice(notice);
        }
        if has_mcp_servers {
            thread.notice("The editor's MCP servers are not used; omp takes its own from its mcp.json");
        }
        if !session.todos.is_empty() {
            thread.show(translate::plan(&session.todos));
        }
        let options = translate::options(&session, &thread.models);
        self.threads.insert(thread);
        Ok(acp::NewSessionResponse::new(id).modes(translate::modes(&session)).config_options(options))
    }

    /// Opens a worker if an idle timeout or a stop of the daemon has ended the last one.
    async fn thread_with_worker(&self, id: &acp::SessionId) -> Result<ThreadHandle> {
        let handle = self.threads.get(id)?;
        let mut thread = handle.thread.lock().await;
        if !thread.has_worker() {
            let (client, session) = self.reopen_worker(&thread).await?;
            self.threads.set_worker(id, client.clone(), session.id.clone().into());
            thread.client = client;
            thread.is_cut_off = false;
            thread.follow(session);
            self.threads.relay_updates(id);
        }
        self.threads.get(id)
    }

    async fn reopen_worker(&self, thread: &Thread) -> Result<(Client, Arc<Snapshot>)> {
        let last = &thread.session;
        let fresh = Open {
            cwd: thread.cwd.clone(),
            model: last.model.as_ref().and_then(|model| model.parse().ok()),
            thinking: last.thinking.as_ref().and_then(|level| level.parse().ok()),
            approval_mode: last.approval_mode,
            ..self.template.clone()
        };
        let omp_session_id = last.omp_session_id.as_ref().and_then(|id| id.parse().ok());
        match self.open_worker(Open { omp_session_id, ..fresh.clone() }).await {
            // omp stores a session only once the model has answered.
            Err(error) if error.code() == Some(Code::SessionNotFound) => self.open_worker(fresh).await,
            opened => opened,
        }
    }

    pub async fn prompt(&self, request: acp::PromptRequest) -> Result<acp::PromptResponse> {
        let message = translate::prompt(&request.prompt)
            .map_err(|rule| Class::InvalidParams.error(format!("the prompt {rule}")))?;
        let handle = self.thread_with_worker(&request.session_id).await?;
        if *handle.is_cancelled.borrow() {
            return Ok(acp::PromptResponse::new(acp::StopReason::Cancelled));
        }
        let (settled, question_id) = handle.thread.lock().await.begin_turn()?;
        match deliver(&handle, message, question_id).await {
            Err(error) if is_delay(&error) && *handle.is_cancelled.borrow() => {
                return Ok(acp::PromptResponse::new(acp::StopReason::Cancelled));
            }
            delivered => delivered?,
        }
        let session = until_settled(&handle, settled).await?;
        if *handle.is_cancelled.borrow() {
            return Ok(acp::PromptResponse::new(acp::StopReason::Cancelled));
        }
        match translate::stop_reason(&session) {
            Some(reason) => Ok(acp::PromptResponse::new(reason)),
            None => Err(failure(session.error.as_deref().unwrap_or("the turn failed")).session(&session.id)),
        }
    }

    pub async fn configure(
        &self,
        id: &acp::SessionId,
        option: &str,
        value: &str,
    ) -> Result<Vec<acp::SessionConfigOption>> {
        let handle = self.thread_with_worker(id).await?;
        let id = handle.session.clone();
        let changed = match option {
            translate::MODE => {
                let set_mode = SetMode { id, approval_mode: checked("mode", value)? };
                call_when_ready(&handle, set_mode, || false).await?
            }
            translate::MODEL => {
                let configure = Configure { id, model: Some(checked("model", value)?), thinking: None };
                call_when_ready(&handle, configure, || false).await?
            }
            translate::THINKING => {
                let configure = Configure { id, model: None, thinking: Some(checked("level", value)?) };
                call_when_ready(&handle, configure, || false).await?
            }
            other => return Err(Class::InvalidParams.error(format!("there is no option {other:?}"))),
        };
        let mut thread = handle.thread.lock().await;
        thread.follow(changed.session);
        thread.flush().await;
        Ok(translate::options(&thread.session, &thread.models))
    }

    pub async fn list(&self, request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse> {
        let cwd = match request.cwd {
            Some(cwd) => absolute_folder(&cwd)?,
            None => self.template.cwd.clone(),
        };
        let offset = request.cursor.map(|cursor| cursor.parse()).transpose();
        let offset = offset.map_err(|_| Class::InvalidParams.error("that is not a cursor"))?;
        let client = self.connect().await?;
        let found = client.call(Discover { cwd: cwd.clone(), limit: Some(Limit::MOST), offset }).await?;
        let sessions = found.sessions.iter().map(|stored| translate::stored_session(stored, &cwd)).collect();
        Ok(acp::ListSessionsResponse::new(sessions).next_cursor(found.next.map(|next| next.to_string())))
    }

    /// It runs in the session that the parameters name, or else in the only one that is open.
    pub async fn call_script_method(&self, method: &str, params: serde_json::Value) -> Result<Data> {
        let named = params["sessionId"].as_str().map(|id| acp::SessionId::from(id.to_owned()));
        let handle = match named.or_else(|| self.threads.only_id()) {
            Some(id) => Some(self.thread_with_worker(&id).await?),
            None => None,
        };
        let client = match &handle {
            Some(handle) => handle.client.clone(),
            None => self.connect().await?,
        };
        let id = handle.map(|handle| handle.session);
        let method = checked("method", method)?;
        let handled = client.call_patiently(HandleMethod { id, method, params: Some(Data::of(&params)) }).await?;
        Ok(handled.result)
    }

    pub async fn close(&self, id: &acp::SessionId) -> Result<()> {
        self.threads.get(id)?;
        self.threads.close_if_open(id).await;
        Ok(())
    }
}

/// With a question, the message is its answer.
async fn deliver(handle: &ThreadHandle, message: Prompt, question_id: Option<QuestionId>) -> Result<()> {
    let id = handle.session.clone();
    let is_cancelled = || *handle.is_cancelled.borrow();
    if question_id.is_some() {
        let answer = Some(checked("answer", &message)?);
        let by = "the editor".parse().ok();
        call_when_ready(handle, AnswerQuestion { id, answer, options: None, question_id, by }, is_cancelled).await?;
    } else {
        call_when_ready(handle, SendMessage { id, message, mode: None, idempotency_key: None }, is_cancelled).await?;
    }
    Ok(())
}

/// If the editor cancels meanwhile, the turn is cancelled, and its end is still awaited.
async fn until_settled(handle: &ThreadHandle, mut settled: PromptEnd) -> Result<Arc<Snapshot>> {
    let mut is_cancelled = handle.is_cancelled.subscribe();
    let until_cancelled = async { is_cancelled.wait_for(|is_cancelled| *is_cancelled).await.is_ok() };
    let ended = tokio::select! {
        ended = settled.recv() => ended,
        true = until_cancelled => {
            if let Err(error) = call_when_ready(handle, Cancel { id: handle.session.clone() }, || false).await {
                stderr::log(format!("cannot cancel the turn: {error}"));
            }
            settled.recv().await
        }
    };
    ended.ok_or_else(|| Code::OutcomeUnknown.error("the connection to the daemon was lost (outcome unknown)"))
}
