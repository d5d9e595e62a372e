//! One-time links, and the token that each is traded for. It outlives the daemon, and can be revoked like any other.
//!
//! The page keeps it in its origin's own storage, and sends it itself. A cookie would also go to every other port of
//! the host, such as that of a worker's dev server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{FromRequestParts, Path, State};
use axum::http::header;
use axum::http::request::Parts;
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::limits::DAY_MS;
use lemon_omp_protocol::api::params::{CreateToken, RevokeToken};
use lemon_omp_protocol::api::wire::{WEB_LINK, WebLink};
use lemon_omp_protocol::api::{Area, Class, Error, Result, Scope};

use crate::Web;
use crate::receipts::FormReceipt;

const TOKEN_KIND: &str = "web";
pub const TOKEN_PREFIX: &str = "web_";
const LINK_LIFE: Duration = Duration::from_secs(600);
/// A browser gets those of them that its link's maker has.
const BROWSER_SCOPES: [Scope; 4] = [Scope::Read, Scope::Write, Scope::Approvals, Scope::Publish];
const MAX_LINKS: usize = 64;
const LOGIN_LIFE_MS: u64 = 30 * DAY_MS;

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

    pub(crate) async fn visitor(&self, secret: &str) -> Result<Handle> {
        self.operator.with_token(secret).await.map_err(|error| match error.class {
            Class::Unauthorized => not_logged_in("you are not logged in"),
            _ => error,
        })
    }

    async fn end_login(&self, visitor: &Handle) -> Result<()> {
        if let Some(name) = visitor.token_name().cloned() {
            self.operator.call(RevokeToken { name }).await?;
        }
        Ok(())
    }
}

fn not_logged_in(cause: &str) -> Error {
    Class::Unauthorized.error(cause).hint("run `lemon-omp web` on the host, and open the link that it prints")
}

/// Only a POST spends a link, so a chat's preview of it does not. It ends the log-in that the browser had before.
pub async fn log_in(
    State(web): State<Arc<Web>>,
    Path(code): Path<String>,
    earlier: Result<Visitor, FormReceipt>,
) -> Result<String, FormReceipt> {
    let link = web.links.redeem(&code).ok_or_else(|| not_logged_in("this link has been used, or is too old"))?;
    if let Ok(earlier) = earlier {
        web.end_login(&earlier.handle).await?;
    }
    let scopes = link.maker.scopes().iter().copied().filter(|scope| BROWSER_SCOPES.contains(scope)).collect();
    let token = CreateToken {
        name: ids::named(TOKEN_KIND, 4)?,
        scopes: Some(scopes),
        owner: None,
        min_approval_mode: None,
        // The browser stands for the link's maker, so it works wherever that one does.
        folders: (!link.maker.is_bound()).then(|| vec![Area::anywhere()]),
        lifetime_ms: Some(LOGIN_LIFE_MS),
    };
    Ok(link.maker.call(token).await?.token)
}

pub async fn log_out(State(web): State<Arc<Web>>, visitor: Visitor) -> Result<(), FormReceipt> {
    Ok(web.end_login(&visitor.handle).await?)
}

/// A browser that has logged in.
pub struct Visitor {
    pub handle: Handle,
    pub secret: String,
}

impl FromRequestParts<Arc<Web>> for Visitor {
    type Rejection = FormReceipt;

    async fn from_request_parts(request: &mut Parts, web: &Arc<Web>) -> Result<Self, FormReceipt> {
        let credentials = request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let secret = credentials.and_then(|text| text.strip_prefix("Bearer ")).unwrap_or_default();
        Ok(Self { handle: web.visitor(secret).await?, secret: secret.to_owned() })
    }
}
