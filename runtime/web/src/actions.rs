//! From a form to an operation, and from its result to a receipt.

use std::path::Path;
use std::str::FromStr;

use lemon_omp_actors::Handle;
use lemon_omp_protocol::api::params::{
    Cancel, Close, Configure, Discard, Merge, Resolve, Resume, SendMessage, Start, StartMany,
};
use lemon_omp_protocol::api::{BadValue, Budget, Class, Error, Folder, Name, Result, SessionRef};
use maud::{Markup, html};
use serde::Deserialize;

use super::pages::{self, session_url};
use super::receipts::Receipt;
use lemon_omp_present::{format, phrases};
use lemon_omp_settings::options::absolute_folder;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Start,
    Resume,
    Send,
    Configure,
    Cancel,
    Close,
    Decide,
    Merge,
    Discard,
}

/// The fields of all forms. A blank one is not given.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    operation: Option<Operation>,
    back: String,
    session: String,
    text: String,
    cwd: String,
    model: String,
    thinking: String,
    approval_mode: String,
    max_cost: String,
    isolate: bool,
    parallel: bool,
    queue: bool,
    interrupted: bool,
    mode: String,
    approval: String,
    decision: String,
    confirm: String,
    state: String,
}

pub fn given<T: FromStr<Err = BadValue>>(label: &str, text: &str) -> Result<Option<T>> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(|text| needed(label, text)).transpose()
}

fn needed<T: FromStr<Err = BadValue>>(label: &str, text: &str) -> Result<T> {
    text.trim().replace("\r\n", "\n").parse().map_err(|rule| Class::InvalidParams.error(format!("the {label} {rule}")))
}

/// `~` is the daemon's home folder, as the pages show it.
pub fn workspace(text: &str) -> Result<Folder> {
    if text.trim().starts_with('~') { absolute_folder(Path::new(text.trim())) } else { needed("workspace", text) }
}

impl Form {
    /// The page that it was on, which can only be one of ours.
    pub fn back(&self) -> String {
        let is_ours = self.back.starts_with("/omp") && self.back.bytes().all(|byte| byte.is_ascii_graphic());
        if is_ours { self.back.clone() } else { "/omp".to_owned() }
    }

    fn task(&self, prompt: &str) -> Result<Start> {
        Ok(Start {
            model: given("model", &self.model)?,
            thinking: given("thinking level", &self.thinking)?,
            approval_mode: given("approval mode", &self.approval_mode)?,
            isolate: Some(self.isolate),
            budget: Some(Budget { max_cost: given("cost limit", &self.max_cost)?, ..Budget::default() }),
            ..Start::new(workspace(&self.cwd)?, needed("prompt", prompt)?)
        })
    }
}

pub async fn run(omp: &Handle, form: &Form, idempotency_key: Option<Name>) -> Result<Receipt> {
    let on = |page: String, message: Markup| Ok(Receipt { is_done: true, message, page });
    let here = |message: &str| on(form.back(), html! { p { (message) } });
    let id = || needed::<SessionRef>("session", &form.session);
    match form.operation.ok_or_else(|| Class::InvalidRequest.error("the form names no operation"))? {
        Operation::Start if form.parallel => start_many(omp, form).await,
        Operation::Start => {
            let session =
                omp.call(Start { queue: Some(form.queue), idempotency_key, ..form.task(&form.text)? }).await?.session;
            on(session_url(&session.id), html! { p { (if form.queue { "queued " } else { "started " }) (session.id) } })
        }
        Operation::Resume => {
            let prompt = given("message", &form.text)?;
            let resume = Resume {
                r#continue: Some(form.interrupted && prompt.is_none()),
                prompt,
                approval_mode: given("approval mode", &form.approval_mode)?,
                idempotency_key,
                ..Resume::new(workspace(&form.cwd)?, needed("session", &form.session)?)
            };
            let session = omp.call(resume).await?.session;
            on(session_url(&session.id), html! { p { "resumed as " (session.id) } })
        }
        Operation::Send => {
            let (message, mode) = (needed("message", &form.text)?, given("mode", &form.mode)?);
            here(phrases::delivery(omp.call(SendMessage { id: id()?, message, mode, idempotency_key }).await?.delivery))
        }
        Operation::Configure => {
            let (model, thinking) = (given("model", &form.model)?, given("thinking level", &form.thinking)?);
            let session = omp.call(Configure { id: id()?, model, thinking }).await?.session;
            on(session_url(&session.id), html! { p { "it now uses " (format::model(&session)) } })
        }
        Operation::Cancel => omp.call(Cancel { id: id()? }).await.and_then(|_| here("cancelled")),
        Operation::Close => omp.call(Close { id: id()? }).await.and_then(|_| here("closed")),
        Operation::Decide => {
            let resolved = omp
                .call(Resolve::new(needed("approval", &form.approval)?, needed("decision", &form.decision)?))
                .await?;
            here(&format!("{} the request of {}", resolved.decision.in_words(), resolved.run_id))
        }
        Operation::Merge => {
            let message = given("commit message", &form.text)?;
            let state = Some(needed("state of the diff", &form.state)?);
            here(&phrases::merged_with_notes(&omp.call(Merge { id: id()?, message, state }).await?))
        }
        Operation::Discard => {
            omp.call(Discard { id: id()?, confirm: Some(needed("confirmation", &form.confirm)?) }).await?;
            on("/omp".to_owned(), html! { p { "removed the worktree and its branch" } })
        }
    }
}

async fn start_many(omp: &Handle, form: &Form) -> Result<Receipt> {
    let lines: Vec<_> = form.text.lines().collect();
    let prompts = lines.split(|line| line.trim().is_empty()).filter(|lines| !lines.is_empty());
    let tasks = prompts
        .enumerate()
        .map(|(index, lines)| form.task(&lines.join("\n")).map_err(|error: Error| error.in_task(index)));
    let results = omp
        .call(StartMany { tasks: tasks.collect::<Result<_>>()?, queue: Some(form.queue), isolate: None })
        .await?
        .results;
    let ids: Vec<_> = results.iter().filter_map(|result| Some(&*result.session.as_ref()?.id)).collect();
    let page = match ids.len() {
        0 => form.back(),
        1..=8 => format!("/omp/batch?ids={}", ids.join(",")),
        _ => "/omp".to_owned(),
    };
    Ok(Receipt { is_done: ids.len() == results.len(), message: pages::task_receipts(&results), page })
}
