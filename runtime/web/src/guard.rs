//! What keeps other sites from using the page through a visitor's browser.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use lemon_omp_protocol::api::{Class, Result};

use crate::Web;
use crate::pages;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const RESPONSE_HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn guard(State(web): State<Arc<Web>>, request: Request, next: Next) -> Response {
    let mut response = match check(&request, web.public_host.as_deref()) {
        Ok(()) => next.run(request).await,
        Err(error) => {
            (lemon_omp_http::status(&error), Html(pages::error_document(&error).into_string())).into_response()
        }
    };
    for (name, value) in RESPONSE_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// The listener has already refused a request that names another origin. A form must also name ours.
fn check(request: &Request, public_host: Option<&str>) -> Result<()> {
    let site = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !site.is_some_and(|site| is_our_name(site.host(), public_host)) {
        let error = Class::Forbidden.error("this is not a name of this daemon");
        return Err(error.hint("use the link from `lemon-omp web`, or set LEMON_OMP_WEB_URL"));
    }
    if !request.method().is_safe() && !request.headers().contains_key(header::ORIGIN) {
        return Err(Class::Forbidden.error("the form does not say which page it comes from"));
    }
    Ok(())
}

/// Any other name may be one that a stranger has pointed at this machine.
fn is_our_name(host: &str, public_host: Option<&str>) -> bool {
    let is_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let is_public_host = public_host.is_some_and(|public_host| public_host.eq_ignore_ascii_case(host));
    is_address || is_public_host || host.eq_ignore_ascii_case("localhost")
}
