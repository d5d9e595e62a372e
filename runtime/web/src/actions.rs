//! From a form to an operation, and from its result to a receipt.

use lemon_omp_actors::Handle;
use lemon_omp_present::{format, phrases, question};
use lemon_omp_protocol::api::params::{
    AnswerQuestion, Cancel, Close, Configure, Discard, Merge, Resolve, Resume, SendToTask, Start, StartMany,
};
use lemon_omp_protocol::api::{Budget, Class, Name, Result};
use maud::html;

use crate::form::{Form, FormAction, optional, required, workspace};
use crate::pages::{self, FormReceipt, MAX_BATCH, session_url};

pub async fn run(omp: &Handle, form: &Form, idempotency_key: Option<Name>) -> Result<FormReceipt> {
    let action = form.operation.ok_or_else(|| Class::InvalidRequest.error("the form names no operation"))?;
    match action {
        FormAction::Start if form.parallel => start_many(omp, form).await,
        FormAction::Start => start(omp, form, idempotency_key).await,
        FormAction::Resume => resume(omp, form, idempotency_key).await,
        FormAction::Send => send(omp, form, idempotency_key).await,
        FormAction::Configure => configure(omp, form).await,
        FormAction::Cancel => cancel(omp, form).await,
        FormAction::Close => close(omp, form).await,
        FormAction::Decide => decide(omp, form).await,
        FormAction::Answer => answer(omp, form).await,
        FormAction::Merge => merge(omp, form).await,
        FormAction::Discard => discard(omp, form).await,
    }
}

fn done(page: String, message: &str) -> FormReceipt {
    FormReceipt { is_done: true, message: html! { p { (message) } }, page }
}

async fn task(form: &Form, prompt: &str) -> Result<Start> {
    let model = optional("model", &form.model)?;
    let thinking = optional("thinking level", &form.thinking)?;
    let approval_mode = optional("approval mode", &form.approval_mode)?;
    let budget = Budget { max_cost: optional("cost limit", &form.max_cost)?, ..Budget::default() };
    let plain = Start::new(workspace(&form.cwd).await?, required("prompt", prompt)?);
    Ok(Start { model, thinking, approval_mode, isolate: Some(form.isolate), budget: Some(budget), ..plain })
}

async fn start(omp: &Handle, form: &Form, idempotency_key: Option<Name>) -> Result<FormReceipt> {
    let task = task(form, &form.text).await?;
    let session = omp.call(Start { queue: Some(form.queue), idempotency_key, ..task }).await?.session;
    let verb = if form.queue { "queued" } else { "started" };
    Ok(done(session_url(&session.id), &format!("{verb} {}", session.id)))
}

/// Blank lines part the prompts.
async fn start_many(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    let lines: Vec<_> = form.text.lines().collect();
    let paragraphs = lines.split(|line| line.trim().is_empty()).filter(|lines| !lines.is_empty());
    let prompts: Vec<_> = paragraphs.map(|lines| lines.join("\n")).collect();
    let mut tasks = Vec::new();
    for (index, prompt) in prompts.iter().enumerate() {
        let task = task(form, prompt).await.map_err(|error| error.in_task(index))?;
        tasks.push(task);
    }
    let results = omp.call(StartMany { tasks, queue: Some(form.queue), isolate: None }).await?.results;
    let sessions = results.iter().filter_map(|result| result.session.as_ref());
    let ids: Vec<&str> = sessions.map(|session| &*session.id).collect();
    let page = match ids.len() {
        0 => form.back(),
        1..=MAX_BATCH => format!("/omp/batch?ids={}", ids.join(",")),
        _ => "/omp".to_owned(),
    };
    Ok(FormReceipt { is_done: ids.len() == results.len(), message: pages::task_receipts(&results), page })
}

async fn resume(omp: &Handle, form: &Form, idempotency_key: Option<Name>) -> Result<FormReceipt> {
    let prompt = optional("message", &form.text)?;
    let approval_mode = optional("approval mode", &form.approval_mode)?;
    let continues = form.interrupted && prompt.is_none();
    let plain = Resume::new(workspace(&form.cwd).await?, required("session", &form.session)?);
    let resume = Resume { r#continue: Some(continues), prompt, approval_mode, idempotency_key, ..plain };
    let session = omp.call(resume).await?.session;
    Ok(done(session_url(&session.id), &format!("resumed as {}", session.id)))
}

async fn send(omp: &Handle, form: &Form, idempotency_key: Option<Name>) -> Result<FormReceipt> {
    let message = required("message", &form.text)?;
    let mode = optional("mode", &form.mode)?;
    let sent = omp.call(SendToTask { id: form.session_id()?, message, mode, idempotency_key }).await?;
    Ok(done(form.back(), phrases::delivery(sent.delivery)))
}

async fn configure(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    let model = optional("model", &form.model)?;
    let thinking = optional("thinking level", &form.thinking)?;
    let session = omp.call(Configure { id: form.session_id()?, model, thinking }).await?.session;
    Ok(done(session_url(&session.id), &format!("it now uses {}", format::model(&session))))
}

async fn cancel(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    omp.call(Cancel { id: form.session_id()? }).await?;
    Ok(done(form.back(), "cancelled"))
}

async fn close(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    omp.call(Close { id: form.session_id()? }).await?;
    Ok(done(form.back(), "closed"))
}

async fn decide(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    let approval_id = required("approval", &form.approval)?;
    let choice = required("decision", &form.decision)?;
    let resolved = omp.call(Resolve::new(approval_id, choice)).await?;
    Ok(done(form.back(), &format!("{} the request of {}", resolved.decision.in_words(), resolved.run_id)))
}

async fn answer(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    let params = AnswerQuestion {
        id: form.session_id()?,
        answer: optional("answer", &form.text)?,
        options: Some(form.options.clone()),
        question_id: Some(required("question", &form.question)?),
        by: None,
    };
    let answered = omp.call(params).await?;
    Ok(done(form.back(), &question::receipt(&answered)))
}

async fn merge(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    let message = optional("commit message", &form.text)?;
    let state = required("state of the diff", &form.state)?;
    let merged = omp.call(Merge { id: form.session_id()?, message, state: Some(state) }).await?;
    Ok(done(form.back(), &phrases::merged_with_notes(&merged)))
}

async fn discard(omp: &Handle, form: &Form) -> Result<FormReceipt> {
    let id = form.session_id()?;
    let confirm = required("confirmation", &form.confirm)?;
    omp.call(Discard { id, confirm: Some(confirm) }).await?;
    Ok(done("/omp".to_owned(), "removed the worktree and its branch"))
}
