//! A worker's one way to models: `GET /SECRET/models` and `POST /SECRET/call?agent=NAME`.
//!
//! A call's answer is a stream of JSON lines, as `bridge/gateway/wire.ts` has them. All that arrives here is hostile.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use lemon_omp_protocol::omp::gateway::{FromGateway, ToGateway};
use lemon_omp_protocol::session::RequestId;
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, Semaphore, oneshot};
use tokio::task::{JoinHandle, JoinSet};

use super::call::{Call, failure};
use super::{Kind, Link, Meter, Order, Pass};
use crate::api::limits;
use crate::host::sandbox::Confined;
use crate::host::{blocking, ids, lock};
use crate::text::Untrusted;

/// Each carries one call, and more wait. So this is also by how many calls a worker can pass a limit.
const MAX_CONNECTIONS: usize = 32;
const MAX_CALL_BYTES: usize = 64 << 20;
/// For all of one worker's calls together.
const MAX_BYTES_UNDER_WAY: usize = 2 * MAX_CALL_BYTES;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The name that a call has in the ledger if it gives none.
const UNNAMED: &str = "(other)";

type Body = UnsyncBoxBody<Bytes, Infallible>;
type Refusal = (StatusCode, String);

/// Dropping it aborts the worker's calls.
pub struct Door {
    porter: Arc<Porter>,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

/// What the door's connections share.
struct Porter {
    pass: Pass,
    order: Arc<Order>,
    kind: OnceCell<Kind>,
    link: Mutex<Option<Link>>,
    models: OnceCell<Bytes>,
    /// A spare has none.
    meter: OnceLock<Arc<dyn Meter>>,
    room: Arc<Semaphore>,
}

#[derive(Deserialize)]
struct Query {
    /// Empty for the main agent.
    agent: Option<String>,
}

impl Door {
    pub(super) fn open(pass: Pass, confined: Arc<Confined>, order: Order) -> Self {
        let porter = Arc::new(Porter {
            pass,
            order: Arc::new(order),
            kind: OnceCell::new(),
            link: Mutex::default(),
            models: OnceCell::new(),
            meter: OnceLock::new(),
            room: Arc::new(Semaphore::new(MAX_BYTES_UNDER_WAY)),
        });
        let (stop, stopped) = oneshot::channel();
        let serving = tokio::spawn(serve(porter.clone(), confined, stopped));
        Self { porter, stop, serving }
    }

    /// Until then it lists models, and refuses calls.
    pub fn admit_by(&self, meter: Arc<dyn Meter>) {
        self.porter.meter.get_or_init(|| meter);
    }

    /// When it returns, the meter has been told of every request.
    pub async fn close(self) {
        drop(self.stop);
        if let Err(error) = self.serving.await {
            tracing::warn!(%error, "a worker's door to the models has failed");
        }
    }
}

async fn serve(porter: Arc<Porter>, confined: Arc<Confined>, stopped: oneshot::Receiver<()>) {
    let mut connections = JoinSet::new();
    tokio::select! {
        _ = stopped => {}
        () = accept(porter, confined, &mut connections) => {}
    }
    connections.shutdown().await;
}

async fn accept(porter: Arc<Porter>, confined: Arc<Confined>, connections: &mut JoinSet<()>) {
    let listener = match confined.models_door().await {
        Ok(listener) => listener,
        // The worker's own end says why.
        Err(error) => return tracing::debug!(%error, "a sandbox has no door to the models"),
    };
    for number in 1.. {
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => drop(connections.spawn(converse(porter.clone(), stream, RequestId(number)))),
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn converse(porter: Arc<Porter>, stream: TcpStream, id: RequestId) {
    if let Err(error) = stream.set_nodelay(true) {
        tracing::debug!(%error, "a model's words may be held back");
    }
    let service = service_fn(|request| async {
        let response = match porter.answer(request, id).await {
            Ok(body) => Response::new(body),
            Err(refusal) => refuse(refusal),
        };
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::trace!(%error, "a worker has left its door early");
    }
}

fn refuse((status, error): Refusal) -> Response<Body> {
    let line = failure(error, status.is_server_error().then_some(status.as_u16()));
    let mut response = Response::new(Full::from(line).boxed_unsync());
    *response.status_mut() = status;
    response
}

fn unavailable(cause: impl ToString) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

fn malformed(cause: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_REQUEST, format!("The call cannot be read: {cause}"))
}

impl Porter {
    async fn answer(&self, request: Request<Incoming>, id: RequestId) -> Result<Body, Refusal> {
        let path = request.uri().path().trim_start_matches('/');
        let (secret, route) = path.split_once('/').unwrap_or_default();
        // Digests, so that the time taken tells nothing.
        let knows_secret = ids::digest(secret) == ids::digest(&self.pass.secret);
        match (request.method(), route) {
            (&Method::GET, "models") if knows_secret => self.list().await,
            (&Method::POST, "call") if knows_secret => self.call(request, id).await,
            _ => Err((StatusCode::NOT_FOUND, "Only $LEMON_OMP_MODELS/models and /call are here".to_owned())),
        }
    }

    async fn link(&self) -> Result<Link, Refusal> {
        let known = lock(&self.link).clone();
        if let Some(link) = known.filter(Link::is_open) {
            return Ok(link);
        }
        let order = self.order.clone();
        let kind = self.kind.get_or_init(|| blocking(move || order.kind())).await;
        let link = self.pass.gateways.connect(kind.clone(), self.order.clone()).await.map_err(unavailable)?;
        *lock(&self.link) = Some(link.clone());
        Ok(link)
    }

    /// The gateway is asked once for each worker.
    async fn list(&self) -> Result<Body, Refusal> {
        let ask_gateway = || async {
            let mut exchange = self.link().await?.begin(ToGateway::List {}, None);
            match exchange.replies.recv().await {
                Some(FromGateway::Output(models)) => Ok(Bytes::from(models)),
                _ => Err(unavailable(exchange.cause_of_loss())),
            }
        };
        let models = self.models.get_or_try_init(ask_gateway).await?;
        Ok(Full::new(models.clone()).boxed_unsync())
    }

    async fn call(&self, request: Request<Incoming>, id: RequestId) -> Result<Body, Refusal> {
        let no_session = || (StatusCode::FORBIDDEN, "This omp has no session yet, so it may call no model".to_owned());
        let meter = self.meter.get().ok_or_else(no_session)?.clone();
        let agent = agent_in(request.uri().query().unwrap_or_default())?;

        let size = request.body().size_hint().upper().unwrap_or(MAX_CALL_BYTES as u64);
        if size > MAX_CALL_BYTES as u64 {
            let error = format!("The request is too large: a call may hold {} MiB", MAX_CALL_BYTES >> 20);
            return Err((StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        let room = Arc::new(self.room.clone().acquire_many_owned(size as u32).await.map_err(unavailable)?);
        let body = Limited::new(request.into_body(), MAX_CALL_BYTES).collect().await.map_err(malformed)?;
        let body = String::from_utf8(body.to_bytes().into()).map_err(malformed)?;

        let message = ToGateway::Call { worker: self.pass.secret.to_string(), body };
        let exchange = self.link().await?.begin(message, Some(room.clone()));
        let lines = stream::unfold(Call::new(exchange, meter, id, agent, room), |mut call| async {
            let lines = call.next().await?;
            Some((Ok(Frame::data(Bytes::from(lines))), call))
        });
        Ok(StreamBody::new(lines).boxed_unsync())
    }
}

fn agent_in(query: &str) -> Result<Option<Untrusted>, Refusal> {
    let Query { agent } = serde_urlencoded::from_str(query).map_err(malformed)?;
    Ok(Untrusted::new(agent.as_deref().unwrap_or(UNNAMED)).line(limits::NAME).unless_blank())
}
