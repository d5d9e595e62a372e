//! nREPL on a private Unix socket, over `omp.scripts.eval`. It is the daemon's, so it outlives the script process.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;

use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::params::Evaluate;
use lemon_omp_protocol::api::results::Evaluated;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use lemon_omp_protocol::text::Untrusted;
use lemon_omp_transport::ACCEPT_PAUSE;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use crate::socket;

const OPERATIONS: [&str; 5] = ["clone", "close", "describe", "eval", "interrupt"];
const MAX_EVALUATIONS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct NreplRequest {
    op: String,
    id: Option<String>,
    session: Option<String>,
    code: String,
    interrupt_id: Option<String>,
}

/// What is `None` is left out.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct NreplResponse {
    id: Option<String>,
    session: Option<String>,
    new_session: Option<String>,
    ops: Option<HashMap<&'static str, HashMap<String, String>>>,
    out: Option<String>,
    err: Option<String>,
    ex: Option<String>,
    value: Option<String>,
    ns: Option<&'static str>,
    status: Option<Vec<&'static str>>,
}

impl NreplResponse {
    /// The last response to the same request.
    fn done(&self, status: &[&'static str]) -> Self {
        Self { status: Some([status, &["done"]].concat()), ..self.clone() }
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        let mut json = serde_json::to_value(self)?;
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        bt_bencode::to_vec(&json).map_err(|error| io::Error::other(error.to_string()))
    }
}

pub async fn serve(listener: &UnixListener, operator: Handle, closing: watch::Sender<bool>) -> Infallible {
    let mut clients = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while clients.try_join_next().is_some() {}
        if clients.len() < socket::MAX_CONNECTIONS && !socket::is_from_worker(&stream) {
            clients.spawn(serve_client(stream, operator.clone(), closing.subscribe()));
        }
    }
}

async fn serve_client(stream: UnixStream, operator: Handle, mut closing: watch::Receiver<bool>) {
    let client = NreplClient { operator, evaluations: JoinSet::new(), running: Vec::new() };
    tokio::select! {
        served = client.serve(stream) => if let Err(error) = served {
            tracing::debug!(%error, "an nREPL connection failed");
        },
        _ = closing.changed() => {}
    }
}

struct NreplClient {
    operator: Handle,
    evaluations: JoinSet<Vec<NreplResponse>>,
    running: Vec<RunningEvaluation>,
}

struct RunningEvaluation {
    /// Names its request and its nREPL session.
    reply: NreplResponse,
    task: AbortHandle,
}

impl NreplClient {
    async fn serve(mut self, mut stream: UnixStream) -> io::Result<()> {
        let mut unread = Vec::new();
        loop {
            let responses = match take_request(&mut unread)? {
                Some(request) => self.answer(request)?,
                None => tokio::select! {
                    read = stream.read_buf(&mut unread) => match read? {
                        0 => return Ok(()),
                        _ => continue,
                    },
                    // One that was interrupted has been answered already.
                    Some(evaluated) = self.evaluations.join_next() => evaluated.unwrap_or_default(),
                },
            };
            for response in responses {
                stream.write_all(&response.encode()?).await?;
            }
        }
    }

    /// The responses that are due at once.
    fn answer(&mut self, request: NreplRequest) -> io::Result<Vec<NreplResponse>> {
        self.running.retain(|evaluation| !evaluation.task.is_finished());
        let reply = NreplResponse { id: request.id, session: request.session, ..NreplResponse::default() };
        let responses = match &*request.op {
            "clone" => {
                let session = ids::named("nrepl", 8).map_err(io::Error::other)?;
                vec![NreplResponse { new_session: Some(session.to_string()), ..reply.done(&[]) }]
            }
            "describe" => {
                let operations = OPERATIONS.map(|name| (name, HashMap::new()));
                vec![NreplResponse { ops: Some(operations.into()), ..reply.done(&[]) }]
            }
            "close" => {
                let mut responses = self.interrupt(reply.session.as_deref(), None);
                responses.push(reply.done(&["session-closed"]));
                responses
            }
            "interrupt" => {
                let mut responses = self.interrupt(reply.session.as_deref(), request.interrupt_id.as_deref());
                let status: &[&str] = if responses.is_empty() { &["session-idle"] } else { &[] };
                responses.push(reply.done(status));
                responses
            }
            "eval" if self.evaluations.len() >= MAX_EVALUATIONS => {
                let message = "too many evaluations are running\n".to_owned();
                vec![NreplResponse { err: Some(message), ..reply.done(&["error"]) }]
            }
            "eval" => {
                let task = self.evaluations.spawn(evaluate(self.operator.clone(), request.code, reply.clone()));
                self.running.push(RunningEvaluation { reply, task });
                Vec::new()
            }
            _ => vec![reply.done(&["error", "unknown-op"])],
        };
        Ok(responses)
    }

    /// Stops the evaluation of that request, or with no `id` all of the session's. Returns their last responses.
    fn interrupt(&mut self, session: Option<&str>, id: Option<&str>) -> Vec<NreplResponse> {
        let is_meant = |evaluation: &mut RunningEvaluation| {
            let reply = &evaluation.reply;
            reply.session.as_deref() == session && (id.is_none() || reply.id.as_deref() == id)
        };
        let mut responses = Vec::new();
        for evaluation in self.running.extract_if(.., is_meant) {
            evaluation.task.abort();
            responses.push(evaluation.reply.done(&["interrupted"]));
        }
        responses
    }
}

/// Takes the first request out of `unread`. `None` if it is not all here yet.
fn take_request(unread: &mut Vec<u8>) -> io::Result<Option<NreplRequest>> {
    let mut rest = &unread[..];
    match NreplRequest::deserialize(&mut bt_bencode::Deserializer::from_reader(&mut rest)) {
        Ok(request) => {
            let length = unread.len() - rest.len();
            unread.drain(..length);
            Ok(Some(request))
        }
        Err(_) if rest.is_empty() && unread.len() <= MAX_REQUEST_BYTES => Ok(None),
        Err(error) => Err(io::Error::other(error.to_string())),
    }
}

async fn evaluate(operator: Handle, code: String, reply: NreplResponse) -> Vec<NreplResponse> {
    let evaluated = match operator.call(Evaluate { id: None, code }).await {
        Ok(evaluated) => evaluated,
        Err(error) => Evaluated { output: Untrusted::default(), value: None, error: Some(error.message) },
    };
    let mut responses = Vec::new();
    if let Some(output) = evaluated.output.unless_blank() {
        responses.push(NreplResponse { out: Some(output.to_string()), ..reply.clone() });
    }
    match evaluated.error {
        Some(error) => {
            let status = Some(vec!["eval-error"]);
            responses.push(NreplResponse { err: Some(format!("{error}\n")), ..reply.clone() });
            responses.push(NreplResponse { ex: Some(error.to_string()), status, ..reply.clone() });
        }
        None => {
            let value = evaluated.value.as_deref().unwrap_or("#<void>").to_owned();
            responses.push(NreplResponse { value: Some(value), ns: Some("user"), ..reply.clone() });
        }
    }
    responses.push(reply.done(&[]));
    responses
}
