//! What changes in a plain request on its way through the proxy.

use hyper::header::{CONNECTION, HOST, PROXY_AUTHORIZATION};
use hyper::{HeaderMap, Request, http};
use hyper_util::client::proxy::matcher::Intercept;
use lemon_omp_protocol::network::Destination;

/// hyper sees to `Transfer-Encoding` itself.
const HOP_HEADERS: [&str; 7] =
    ["connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "upgrade"];

/// It names only the host that was judged, in the spelling that was judged.
pub(super) fn outgoing<Body>(
    mut request: Request<Body>,
    destination: &Destination,
    proxy: Option<&Intercept>,
) -> http::Result<Request<Body>> {
    let authority = if destination.port() == 80 { destination.host().to_string() } else { destination.to_string() };
    let mut target = request.uri().path().to_owned();
    if let Some(query) = request.uri().query() {
        target = format!("{target}?{query}");
    }
    if proxy.is_some() {
        target = format!("http://{authority}{target}");
    }
    *request.uri_mut() = target.parse()?;

    let headers = request.headers_mut();
    drop_hop_headers(headers);
    headers.insert(HOST, authority.parse()?);
    if let Some(login) = proxy.and_then(Intercept::basic_auth) {
        headers.insert(PROXY_AUTHORIZATION, login.clone());
    }
    Ok(request)
}

/// Those that speak of one connection, and not of the message.
pub(super) fn drop_hop_headers(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}
