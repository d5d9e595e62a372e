//! nREPL on a private Unix socket, over `omp.scripts.eval`. It is the daemon's, so it outlives the script process.

use std::collections::HashMap;

use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::params::Evaluate;
use lemon_omp_protocol::api::wire::MAX_REQUEST_BYTES;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

use super::socket;
use lemon_omp_transport::ACCEPT_PAUSE;

const OPERATIONS: [&str; 5] = ["clone", "close", "describe", "eval", "interrupt"];
const MAX_EVALUATIONS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Request {
    op: String,
    id: Option<String>,
    session: Option<String>,
    code: String,
    interrupt_id: Option<String>,
}

/// What is `None` is left out.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Response {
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

impl Response {
    fn done(&self, status: &[&'static str]) -> Self {
        Self { status: Some([status, &["done"]].concat()), ..self.clone() }
    }
}

pub async fn serve(
    listener: &UnixListener,
    operator: Handle,
    closing: watch::Sender<bool>,
) -> std::convert::Infallible {
    let mut clients = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while clients.try_join_next().is_some() {}
        if clients.len() < socket::MAX_CONNECTIONS && !socket::is_from_worker(&stream) {
            let (operator, mut closing) = (operator.clone(), closing.subscribe());
            clients.spawn(async move {
                tokio::select! {
                    _ = converse(stream, operator) => {}
                    _ = closing.changed() => {}
                }
            });
        }
    }
}

async fn converse(mut stream: UnixStream, operator: Handle) -> Option<()> {
    let (mut unread, mut evaluations) = (Vec::new(), JoinSet::new());
    let mut running = Vec::<(Response, AbortHandle)>::new();
    loop {
        let mut rest = &unread[..];
        let responses = match Request::deserialize(&mut bt_bencode::Deserializer::from_reader(&mut rest)) {
            Ok(request) => {
                unread.drain(..unread.len() - rest.len());
                let reply =
                    Response { id: request.id.clone(), session: request.session.clone(), ..Response::default() };
                running.retain(|(_, task)| !task.is_finished());
                let mut stop = |id: Option<String>| -> Vec<Response> {
                    let is_meant =
                        |(its, _): &mut (Response, _)| its.session == reply.session && (id.is_none() || its.id == id);
                    running
                        .extract_if(.., is_meant)
                        .map(|(its, task)| (task.abort(), its.done(&["interrupted"])).1)
                        .collect()
                };
                match &*request.op {
                    "clone" => vec![Response {
                        new_session: Some(ids::named("nrepl", 8).ok()?.to_string()),
                        ..reply.done(&[])
                    }],
                    "describe" => vec![Response {
                        ops: Some(OPERATIONS.map(|name| (name, HashMap::new())).into()),
                        ..reply.done(&[])
                    }],
                    "close" => [stop(None), vec![reply.done(&["session-closed"])]].concat(),
                    "interrupt" => match stop(request.interrupt_id) {
                        none if none.is_empty() => vec![reply.done(&["session-idle"])],
                        stopped => [stopped, vec![reply.done(&[])]].concat(),
                    },
                    "eval" if evaluations.len() < MAX_EVALUATIONS => {
                        running
                            .push((reply.clone(), evaluations.spawn(evaluate(operator.clone(), request.code, reply))));
                        continue;
                    }
                    "eval" => vec![Response {
                        err: Some("too many evaluations are running\n".to_owned()),
                        ..reply.done(&["error"])
                    }],
                    _ => vec![reply.done(&["error", "unknown-op"])],
                }
            }
            // It is not all here yet.
            Err(_) if rest.is_empty() && unread.len() <= MAX_REQUEST_BYTES => tokio::select! {
                read = stream.read_buf(&mut unread) => read.ok().filter(|count| *count > 0).map(|_| Vec::new())?,
                Some(evaluated) = evaluations.join_next() => evaluated.unwrap_or_default(),
            },
            Err(_) => return None,
        };
        for response in responses {
            let mut fields = serde_json::to_value(response).ok()?;
            fields.as_object_mut()?.retain(|_, value| !value.is_null());
            stream.write_all(&bt_bencode::to_vec(&fields).ok()?).await.ok()?;
        }
    }
}

async fn evaluate(operator: Handle, code: String, reply: Response) -> Vec<Response> {
    let (output, outcome) = match operator.call(Evaluate { id: None, code }).await {
        Ok(evaluated) => (evaluated.output.unless_blank(), evaluated.error.map_or(Ok(evaluated.value), Err)),
        Err(error) => (None, Err(error.message)),
    };
    let printed = output.map(|text| Response { out: Some(text.to_string()), ..reply.clone() });
    let result = match outcome {
        Ok(value) => vec![Response {
            value: Some(value.as_deref().unwrap_or("#<void>").to_owned()),
            ns: Some("user"),
            ..reply.clone()
        }],
        Err(error) => vec![
            Response { err: Some(format!("{error}\n")), ..reply.clone() },
            Response { ex: Some(error.to_string()), status: Some(vec!["eval-error"]), ..reply.clone() },
        ],
    };
    printed.into_iter().chain(result).chain([reply.done(&[])]).collect()
}
