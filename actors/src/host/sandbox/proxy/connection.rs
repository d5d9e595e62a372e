//! One connection to the proxy: plain requests, or a `CONNECT` and then its tunnel.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use lemon_omp_protocol::network::Destination;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::dial::{Dialler, Failure, Purpose, causes};
use super::{doors, forward};
use crate::host::lock;

/// Also how long a connection may idle between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BUFFER_BYTES: usize = 64 << 10;

type Body = Either<Incoming, Full<Bytes>>;

struct Connection {
    dialler: Arc<Dialler>,
    /// What goes on after a response's head: a tunnel, or the line that its body comes by.
    ongoing: Mutex<JoinSet<()>>,
}

pub(super) async fn serve(stream: TcpStream, dialler: Arc<Dialler>) {
    let connection = Arc::new(Connection { dialler, ongoing: Mutex::default() });
    let service = service_fn(|request| {
        let connection = connection.clone();
        async move { Ok::<_, Infallible>(connection.answer(request).await) }
    });
    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    if let Err(error) = serving.await {
        return tracing::debug!(%error, "a connection to a sandbox's proxy broke");
    }
    let mut ongoing = std::mem::take(&mut *lock(&connection.ongoing));
    while ongoing.join_next().await.is_some() {}
}

impl Connection {
    async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let Some(destination) = destination_of(&request) else {
            let usage = "This is the sandbox's proxy. It takes CONNECT HOST:PORT, and requests for http:// URLs.";
            return text(StatusCode::BAD_REQUEST, usage);
        };
        let answered = match *request.method() {
            Method::CONNECT => self.open_tunnel(request, &destination).await,
            // Its answer repeats the request, which may have the log-in of the host's own proxy by then.
            Method::TRACE => return text(StatusCode::METHOD_NOT_ALLOWED, "The sandbox's proxy passes on no TRACE."),
            _ => self.pass_on(request, &destination).await,
        };
        answered.unwrap_or_else(|failure| match failure {
            Failure::Refused(_) => text(StatusCode::FORBIDDEN, &failure.to_string()),
            Failure::Unreachable(..) => text(StatusCode::BAD_GATEWAY, &failure.to_string()),
        })
    }

    async fn open_tunnel(&self, request: Request<Incoming>, to: &Destination) -> Result<Response<Body>, Failure> {
        let line = self.dialler.dial(to, Purpose::Tunnel).await?;
        self.go_on_with(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                doors::join(TokioIo::new(client), line.stream).await;
            }
        });
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn pass_on(&self, request: Request<Incoming>, to: &Destination) -> Result<Response<Body>, Failure> {
        let unreachable = |cause| Failure::Unreachable(to.clone(), cause);
        let line = self.dialler.dial(to, Purpose::Request).await?;
        let request =
            forward::outgoing(request, to, line.proxy.as_ref()).map_err(|error| unreachable(causes(&error)))?;
        let handshake = hyper::client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .handshake(TokioIo::new(line.stream))
            .await;
        let (mut sender, exchange) = handshake.map_err(|error| unreachable(causes(&error)))?;
        self.go_on_with(async move {
            if let Err(error) = exchange.await {
                tracing::debug!(%error, "a sandbox's request broke off");
            }
        });
        let mut response = sender.send_request(request).await.map_err(|error| unreachable(causes(&error)))?;
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(unreachable("the host's own proxy refused its log-in".to_owned()));
        }
        forward::drop_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    fn go_on_with(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut ongoing = lock(&self.ongoing);
        // Requests take turns, so an earlier one's line is done with, even if its server holds it open.
        ongoing.abort_all();
        while ongoing.try_join_next().is_some() {}
        ongoing.spawn(work);
    }
}

fn destination_of(request: &Request<Incoming>) -> Option<Destination> {
    let uri = request.uri();
    let port = match (request.method(), uri.scheme_str()) {
        (&Method::CONNECT, _) => uri.port_u16()?,
        (_, Some("http")) => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Destination::new(uri.host()?, port)
}

fn text(status: StatusCode, words: &str) -> Response<Body> {
    let mut response = Response::new(Either::Right(Full::from(format!("{words}\n"))));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
