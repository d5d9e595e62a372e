//! One-time links, and the cookie that each is traded for. The cookie is a token, so it outlives the daemon and can be
//! revoked like any other.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect, Response};
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::params::{CreateToken, RevokeToken};
use lemon_omp_protocol::api::wire::{WEB_LINK, WebLink};
use lemon_omp_protocol::api::{Class, Error, Result, Scope};

use super::{Refusal, Web};

const TOKEN_KIND: &str = "web";
pub const TOKEN_PREFIX: &str = "web_";
const LINK_LIFE: Duration = Duration::from_secs(600);
const MAX_LINKS: usize = 64;
const COOKIE_SECONDS: u64 = 30 * 24 * 3600;

struct Link {
    digest: String,
    made: Instant,
    maker: Handle,
}

#[derive(Default)]
pub struct Links(Mutex<VecDeque<Link>>);

impl Links {
    fn valid(&self) -> MutexGuard<'_, VecDeque<Link>> {
        let mut links = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        links.retain(|link| link.made.elapsed() < LINK_LIFE);
        links
    }
}

impl Web {
    pub fn link(self: &Arc<Self>, maker: &Handle) -> Result<WebLink> {
        if !maker.scopes().contains(&Scope::Admin) {
            return Err(Class::Forbidden.error(format!("{WEB_LINK} needs the scope admin")));
        }
        let (base, code) = (self.listen()?, ids::named("once", 24)?);
        let mut links = self.links.valid();
        links.truncate(MAX_LINKS - 1);
        links.push_front(Link { digest: ids::digest(&code), made: Instant::now(), maker: maker.clone() });
        Ok(WebLink { url: format!("{base}/omp/login/{code}") })
    }

    fn set_cookie(&self, headers: &HeaderMap, value: &str, seconds: u64) -> Response {
        let secure = if self.public_host.is_some() { "; Secure" } else { "" };
        let name = cookie_name(headers);
        let cookie = format!("{name}={value}; Path=/omp; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        ([(header::SET_COOKIE, cookie)], Redirect::to("/omp")).into_response()
    }
}

/// A browser keeps one jar for all ports of a host, and each daemon needs a cookie of its own.
fn cookie_name(headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
    format!("lemon_omp_{:.8}", ids::digest(host.unwrap_or_default()))
}

fn unknown(cause: &str) -> Error {
    Class::Unauthorized.error(cause).hint("run `lemon-omp web` on the host, and open the link that it prints")
}

pub async fn log_in(
    State(web): State<Arc<Web>>,
    Path(code): Path<String>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let link = {
        let (mut links, digest) = (web.links.valid(), ids::digest(&code));
        links.iter().position(|link| link.digest == digest).and_then(|at| links.remove(at))
    };
    let maker = link.ok_or_else(|| unknown("this link has been used, or is too old"))?.maker;
    let scopes =
        maker.scopes().iter().copied().filter(|scope| [Scope::Read, Scope::Write, Scope::Approvals].contains(scope));
    let name = ids::named(TOKEN_KIND, 4)?;
    let made =
        maker.call(CreateToken { name, scopes: Some(scopes.collect()), owner: None, min_approval_mode: None }).await?;
    Ok(web.set_cookie(&headers, &made.token, COOKIE_SECONDS))
}

pub async fn log_out(State(web): State<Arc<Web>>, visitor: Visitor, headers: HeaderMap) -> Result<Response, Refusal> {
    if let Some(name) = visitor.handle.token_name().cloned() {
        web.operator.call(RevokeToken { name }).await?;
    }
    Ok(web.set_cookie(&headers, "", 0))
}

/// A browser that has logged in.
pub struct Visitor {
    pub handle: Handle,
    pub secret: String,
}

impl FromRequestParts<Arc<Web>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, web: &Arc<Web>) -> Result<Self, Refusal> {
        let name = cookie_name(&request.headers) + "=";
        let cookies =
            request.headers.get_all(header::COOKIE).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let secret = cookies
            .filter_map(|line| line.split(';').find_map(|cookie| cookie.trim().strip_prefix(&name).map(str::to_owned)))
            .next();
        let secret = secret.unwrap_or_default();
        let handle = web.operator.with_token(&secret).await.map_err(|error| match error.class {
            Class::Unauthorized => unknown("you are not logged in"),
            _ => error,
        })?;
        Ok(Self { handle, secret })
    }
}
