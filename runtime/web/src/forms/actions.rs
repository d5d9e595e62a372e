//! From a form about a task or a session to an operation, and from its result to a receipt.

use axum::http::StatusCode;
use lemon_omp_present::card::Card;
use lemon_omp_present::{format, phrases, question};
use lemon_omp_protocol::api::params::{
    AnswerQuestion, Cancel, Close, Configure, Discard, Get, Land, Merge, Publish, Resolve, Resume, Retry, SendToTask,
};
use lemon_omp_protocol::api::{Class, Prompt, Result, Task, counted};
use maud::html;
use serde::Deserialize;

use super::{FormReceipt, Submission};
use crate::pages::{self, task_url};
use crate::values::folder;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Start,
    Resume,
    Send,
    Configure,
    Cancel,
    Close,
    Decide,
    Answer,
    Land,
    Retry,
    Publish,
    Merge,
    Discard,
}

impl Submission {
    pub(super) async fn run(mut self, action: Action) -> Result<FormReceipt> {
        match action {
            Action::Start => self.start().await,
            Action::Resume => self.resume().await,
            Action::Send => self.send().await,
            Action::Configure => self.configure().await,
            Action::Cancel => self.cancel().await,
            Action::Close => self.close().await,
            Action::Decide => self.decide().await,
            Action::Answer => self.answer().await,
            Action::Land => self.land().await,
            Action::Retry => self.retry().await,
            Action::Publish => self.publish().await,
            Action::Merge => self.merge().await,
            Action::Discard => self.discard().await,
        }
    }

    /// A receipt names what was acted on, so that a slip shows.
    async fn label(&self) -> Result<String> {
        let report = self.omp.call(Get { id: self.fields.subject()? }).await?;
        Ok(report.task.as_ref().map_or(Card::Session(&report.session), |task| Card::Task(task, None)).label())
    }

    async fn resume(&self) -> Result<FormReceipt> {
        let fields = &self.fields;
        let prompt = fields.optional("message")?;
        let resume = Resume {
            r#continue: Some(fields.is_on("interrupted") && prompt.is_none()),
            prompt,
            approval_mode: fields.optional("approval_mode")?,
            idempotency_key: self.idempotency_key.clone(),
            ..Resume::new(folder(fields.text("workspace")).await?, fields.required("id")?)
        };
        let session = self.omp.call(resume).await?.session;
        Ok(FormReceipt::done(&format!("resumed as {}", session.id)).on(task_url(&session.id)))
    }

    async fn send(&mut self) -> Result<FormReceipt> {
        let words = self.fields.message()?;
        let message =
            Prompt::try_from(words).map_err(|rule| Class::InvalidParams.error(format!("the message {rule}")))?;
        let params = SendToTask {
            id: self.fields.subject()?,
            message: self.attached().await?.after(&message)?,
            mode: self.fields.optional("mode")?,
            idempotency_key: self.idempotency_key.clone(),
        };
        Ok(FormReceipt::done(phrases::delivery(self.omp.call(params).await?.delivery)))
    }

    async fn configure(&self) -> Result<FormReceipt> {
        let fields = &self.fields;
        let params = Configure {
            id: fields.subject()?,
            model: fields.optional("model")?,
            thinking: fields.optional("thinking")?,
        };
        let session = self.omp.call(params).await?.session;
        Ok(FormReceipt::done(&format!("it now uses {}", format::model(&session))).on(task_url(&session.id)))
    }

    async fn cancel(&self) -> Result<FormReceipt> {
        let label = self.label().await?;
        self.omp.call(Cancel { id: self.fields.subject()? }).await?;
        Ok(FormReceipt::done(&format!("cancelled the turn of {label}")))
    }

    async fn close(&self) -> Result<FormReceipt> {
        let label = self.label().await?;
        self.omp.call(Close { id: self.fields.subject()? }).await?;
        Ok(FormReceipt::done(&format!("closed {label}")))
    }

    async fn decide(&self) -> Result<FormReceipt> {
        let label = self.label().await?;
        let params = Resolve::new(self.fields.required("approval")?, self.fields.required("decision")?);
        let resolved = self.omp.call(params).await?;
        Ok(FormReceipt::done(&format!("{} the request of {label}", resolved.decision.in_words())))
    }

    async fn answer(&self) -> Result<FormReceipt> {
        let params = AnswerQuestion {
            id: self.fields.subject()?,
            answer: self.fields.optional("answer")?,
            options: Some(self.fields.each("option")?),
            question_id: Some(self.fields.required("question")?),
            by: None,
        };
        Ok(FormReceipt::done(&question::receipt(&self.omp.call(params).await?)))
    }

    /// Each field `task` is an id, a blank, and the work that was shown.
    async fn land(&self) -> Result<FormReceipt> {
        let chosen = self.fields.all("task").filter_map(|task| task.split_once(' '));
        let (ids, work): (Vec<_>, Vec<_>) = chosen.map(|(id, work)| (id.parse().ok(), work.to_owned())).unzip();
        let ids: Vec<_> = ids.into_iter().flatten().collect();
        if ids.is_empty() {
            return Err(Class::InvalidParams.error("no task is selected").hint("tick those that are to land"));
        }
        let list = self.omp.call(Land { ids: Some(ids), work: Some(work), ..Land::default() }).await?;
        Ok(FormReceipt::done(&format!("in the merge queue: {}", labels(&list.tasks))))
    }

    async fn retry(&self) -> Result<FormReceipt> {
        let only_check = self.fields.is_on("only_check");
        let params =
            Retry { ids: Some(vec![self.fields.subject()?]), only_check: Some(only_check), ..Retry::default() };
        let list = self.omp.call(params).await?;
        let verb = if only_check { "checking" } else { "trying" };
        Ok(FormReceipt::done(&format!("{verb} {} again", labels(&list.tasks))))
    }

    async fn publish(&self) -> Result<FormReceipt> {
        let fields = &self.fields;
        let params = Publish {
            id: fields.subject()?,
            remote: fields.optional("remote")?,
            branch: fields.optional("branch")?,
            forge: fields.optional("forge")?,
            draft: Some(fields.is_on("draft")),
            push_only: Some(fields.is_on("push_only")),
            with_setup_files: Some(fields.is_on("with_setup_files")),
            work: Some(fields.text("work").to_owned()),
        };
        let published = self.omp.call(params).await?;
        let message = html! {
            p { (phrases::published(&published)) }
            @if let Some(request) = &published.pull_request { p { (pages::outside_link(&request.url, "Open it")) } }
            @for note in &published.notes { p { (note) } }
        };
        Ok(FormReceipt::with(StatusCode::OK, message))
    }

    async fn merge(&self) -> Result<FormReceipt> {
        let fields = &self.fields;
        let params = Merge {
            id: fields.subject()?,
            message: fields.optional("commit_message")?,
            state: Some(fields.required("state")?),
        };
        Ok(FormReceipt::done(&phrases::merged_with_notes(&self.omp.call(params).await?)))
    }

    async fn discard(&self) -> Result<FormReceipt> {
        let label = self.label().await?;
        self.omp.call(Discard { id: self.fields.subject()?, confirm: Some(self.fields.required("confirm")?) }).await?;
        Ok(FormReceipt::done(&format!("removed the worktree and the branch of {label}")).on("/omp".to_owned()))
    }
}

/// Many are counted, and not named.
pub fn labels(tasks: &[Task]) -> String {
    const MOST_NAMED: usize = 8;
    if tasks.len() > MOST_NAMED {
        return counted(tasks.len() as u64, "task");
    }
    tasks.iter().map(|task| Card::Task(task, None).label()).collect::<Vec<_>>().join(", ")
}
