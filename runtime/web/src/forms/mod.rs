//! What the page's forms do. Each is one operation of the visitor's handle.

mod actions;
mod fields;
mod start;

use std::sync::Arc;

use actions::Action;
use axum::extract::{Multipart, Path, State};
use fields::Fields;
pub use fields::MAX_BYTES;
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::Name;

use crate::Web;
use crate::login::Visitor;
use crate::receipts::FormReceipt;

/// One click on a form's button.
struct Submission {
    web: Arc<Web>,
    omp: Handle,
    fields: Fields,
    /// The same for a repeat of that click, also to a later daemon.
    idempotency_key: Option<Name>,
}

/// A form holds a nonce, so the same fields from the same browser are the same click.
pub async fn submit(
    State(web): State<Arc<Web>>,
    Path(action): Path<Action>,
    visitor: Visitor,
    body: Multipart,
) -> Result<FormReceipt, FormReceipt> {
    let fields = Fields::read(body).await?;
    let key = format!("{:.32}", ids::digest(&format!("{} {action:?} {}", visitor.secret, fields.digest())));
    let submission = Submission { web: web.clone(), omp: visitor.handle, fields, idempotency_key: key.parse().ok() };
    Ok(web.receipts.once(key, submission.run(action)).await)
}
