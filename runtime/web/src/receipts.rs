//! Each form is carried out once. Its answer is a redirect, so a reload only shows the receipt again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::State;
use axum::response::Redirect;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lemon_omp_actors::ids;
use lemon_omp_protocol::api::{Class, Error};
use maud::Markup;

use super::actions::{self, Form};
use super::login::Visitor;
use super::{Refusal, Web, pages};

const KEPT: usize = 256;

pub struct Receipt {
    pub is_done: bool,
    pub message: Markup,
    /// The page to show it on.
    pub page: String,
}

type Promised = Shared<BoxFuture<'static, Arc<Receipt>>>;

#[derive(Default)]
pub struct Receipts(Mutex<VecDeque<(String, Promised)>>);

impl Receipts {
    pub fn find(&self, key: &str) -> Option<Arc<Receipt>> {
        let receipts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        receipts.iter().find(|(known, _)| known == key)?.1.peek().cloned()
    }

    fn once(&self, key: &str, begin: impl FnOnce() -> Promised) -> Promised {
        let mut receipts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        receipts.iter().find(|(known, _)| known == key).map(|(_, first)| first.clone()).unwrap_or_else(|| {
            let promised = begin();
            receipts.truncate(KEPT - 1);
            receipts.push_front((key.to_owned(), promised.clone()));
            promised
        })
    }
}

/// A form holds a nonce, so the same bytes from the same browser are the same click.
pub async fn submit(State(web): State<Arc<Web>>, visitor: Visitor, body: String) -> Result<Redirect, Refusal> {
    let form: Form = serde_urlencoded::from_str(&body)
        .map_err(|error| Class::InvalidRequest.error(format!("a bad form: {error}")))?;
    let key = format!("{:.32}", ids::digest(&(visitor.secret + &body)));
    let promised = web.receipts.once(&key, || {
        let (back, key) = (form.back(), key.parse().ok());
        let failed = move |error: Error| Receipt { is_done: false, message: pages::failure(&error), page: back };
        // In a task, because the work goes on if the browser leaves.
        let work = tokio::spawn(async move { actions::run(&visitor.handle, &form, key).await });
        let crashed = |_| Err(Error::request_crashed());
        work.map(move |done| Arc::new(done.unwrap_or_else(crashed).unwrap_or_else(failed))).boxed().shared()
    });
    let page = &promised.await.page;
    Ok(Redirect::to(&format!("{page}{}receipt={key}", if page.contains('?') { '&' } else { '?' })))
}
