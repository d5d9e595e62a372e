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
use lemon_omp_protocol::api::{Area, Class, Error, Result, Scope};

use crate::Web;
use crate::error_page::ErrorPage;

const TOKEN_KIND: &str = "web";
pub const TOKEN_PREFIX: &str = "web_";
const LINK_LIFE: Duration = Duration::from_secs(600);
/// A browser gets those of them that its link's maker has.
const BROWSER_SCOPES: [Scope; 3] = [Scope::Read, Scope::Write, Scope::Approvals];
const MAX_LINKS: usize = 64;
const COOKIE_SECONDS: u64 = 30 * 24 * 3600;

struct LoginLink {
    digest: String,
    made: Instant,
    maker: Handle,
}

#[derive(Default)]
pub struct LoginLinks(Mutex<VecDeque<LoginLink>>);

impl LoginLinks {
    fn valid(&self) -> MutexGuard<'_, VecDeque<LoginLink>> {
        let mut links = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        links.retain(|link| link.made.elapsed() < LINK_LIFE);
        links
    }

    fn add(&self, code: &str, maker: Handle) {
        let mut links = self.valid();
        links.truncate(MAX_LINKS - 1);
        links.push_front(LoginLink { digest: ids::digest(code), made: Instant::now(), maker });
    }

    fn redeem(&self, code: &str) -> Option<LoginLink> {
        let digest = ids::digest(code);
        let mut links = self.valid();
        let index = links.iter().position(|link| link.digest == digest)?;
        links.remove(index)
    }
}

impl Web {
    pub async fn link(self: &Arc<Self>, maker: &Handle) -> Result<WebLink> {
        if !maker.scopes().contains(&Scope::Admin) {
            return Err(Class::Forbidden.error(format!("{WEB_LINK} needs the scope admin")));
        }
        let base_url = self.ensure_listening().await?;
        let code = ids::named("once", 24)?;
        self.links.add(&code, maker.clone());
        Ok(WebLink { url: format!("{base_url}/omp/login/{code}") })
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

fn read_cookie(headers: &HeaderMap) -> Option<String> {
    let prefix = cookie_name(headers) + "=";
    headers.get_all(header::COOKIE).iter().find_map(|line| {
        let cookies = String::from_utf8_lossy(line.as_bytes());
        let value = cookies.split(';').find_map(|cookie| cookie.trim().strip_prefix(&prefix))?;
        Some(value.to_owned())
    })
}

fn not_logged_in(cause: &str) -> Error {
    Class::Unauthorized.error(cause).hint("run `lemon-omp web` on the host, and open the link that it prints")
}

pub async fn log_in(
    State(web): State<Arc<Web>>,
    Path(code): Path<String>,
    headers: HeaderMap,
) -> Result<Response, ErrorPage> {
    let link = web.links.redeem(&code).ok_or_else(|| not_logged_in("this link has been used, or is too old"))?;
    let scopes = link.maker.scopes().iter().copied().filter(|scope| BROWSER_SCOPES.contains(scope)).collect();
    let name = ids::named(TOKEN_KIND, 4)?;
    // The browser stands for the link's maker, so it works wherever that one does.
    let folders = (!link.maker.is_bound()).then(|| vec![Area::anywhere()]);
    let token = CreateToken { name, scopes: Some(scopes), owner: None, min_approval_mode: None, folders };
    let made = link.maker.call(token).await?;
    Ok(web.set_cookie(&headers, &made.token, COOKIE_SECONDS))
}

pub async fn log_out(State(web): State<Arc<Web>>, visitor: Visitor, headers: HeaderMap) -> Result<Response, ErrorPage> {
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
    type Rejection = ErrorPage;

    async fn from_request_parts(request: &mut Parts, web: &Arc<Web>) -> Result<Self, ErrorPage> {
        let secret = read_cookie(&request.headers).unwrap_or_default();
        let handle = web.operator.with_token(&secret).await.map_err(|error| match error.class {
            Class::Unauthorized => not_logged_in("you are not logged in"),
            _ => error,
        })?;
        Ok(Self { handle, secret })
    }
}
