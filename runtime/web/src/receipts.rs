//! Each form is carried out once. Its answer is a redirect, so a reload only shows the receipt again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::State;
use axum::response::Redirect;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lemon_omp_actors::{Handle, ids};
use lemon_omp_protocol::api::Error;

use crate::error_page::ErrorPage;
use crate::form::Form;
use crate::login::Visitor;
use crate::pages::{self, FormReceipt};
use crate::{Web, actions};

const KEPT: usize = 256;

type FutureReceipt = Shared<BoxFuture<'static, Arc<FormReceipt>>>;

struct Submission {
    key: String,
    receipt: FutureReceipt,
}

/// Of the latest forms, newest first.
#[derive(Default)]
pub struct Receipts(Mutex<VecDeque<Submission>>);

impl Receipts {
    fn submissions(&self) -> MutexGuard<'_, VecDeque<Submission>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` also while the form is still being carried out.
    pub fn find(&self, key: &str) -> Option<Arc<FormReceipt>> {
        let submissions = self.submissions();
        let submission = submissions.iter().find(|submission| submission.key == key)?;
        submission.receipt.peek().cloned()
    }

    fn join_or_begin(&self, key: &str, begin: impl FnOnce() -> FutureReceipt) -> FutureReceipt {
        let mut submissions = self.submissions();
        if let Some(first) = submissions.iter().find(|submission| submission.key == key) {
            return first.receipt.clone();
        }
        let receipt = begin();
        submissions.truncate(KEPT - 1);
        submissions.push_front(Submission { key: key.to_owned(), receipt: receipt.clone() });
        receipt
    }
}

/// A form holds a nonce, so the same bytes from the same browser are the same click.
pub async fn submit(State(web): State<Arc<Web>>, visitor: Visitor, body: String) -> Result<Redirect, ErrorPage> {
    let form = Form::parse(&body)?;
    let key = format!("{:.32}", ids::digest(&(visitor.secret + &body)));
    let receipt = web.receipts.join_or_begin(&key, || begin(visitor.handle, form, &key)).await;
    let separator = if receipt.page.contains('?') { '&' } else { '?' };
    Ok(Redirect::to(&format!("{}{separator}receipt={key}", receipt.page)))
}

fn begin(omp: Handle, form: Form, key: &str) -> FutureReceipt {
    let back = form.back();
    let idempotency_key = key.parse().ok();
    // In a task, because the work goes on if the browser leaves.
    let work = tokio::spawn(async move { actions::run(&omp, &form, idempotency_key).await });
    let receipt = async move {
        let result = work.await.unwrap_or_else(|_| Err(Error::request_crashed()));
        let failed = |error| FormReceipt { is_done: false, message: pages::error_sentences(&error), page: back };
        Arc::new(result.unwrap_or_else(failed))
    };
    receipt.boxed().shared()
}
