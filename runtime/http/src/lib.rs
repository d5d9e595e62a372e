//! What the API, the web page and the metrics share: a TCP listener, and errors as HTTP.

mod guard;
mod listener;
mod responses;
mod tls;

pub use guard::Peer;
pub use listener::HttpListener;
pub use responses::{json, refusal, status};
