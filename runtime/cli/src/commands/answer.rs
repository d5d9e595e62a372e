use lemon_omp_present::question;
use lemon_omp_protocol::api::params::{AnswerQuestion, Get};
use lemon_omp_protocol::api::{AnswerText, QuestionId, SessionRef};
use serde_json::json;

use crate::exit::CommandError;
use crate::{CommandContext, CommandResult, format, input};

#[derive(clap::Args)]
pub struct AnswerArgs {
    /// Answer only if this question is still the open one
    #[arg(long, value_name = "QUESTION_ID", requires = "answer")]
    question: Option<QuestionId>,
    /// A session id, or a unique prefix
    id: SessionRef,
    /// An option's number or label, or your own words; `-` reads them from stdin. With none, the question is shown
    answer: Vec<String>,
}

impl AnswerArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        if self.answer.is_empty() {
            return show_question(context, self.id).await;
        }
        let text = AnswerText::try_from(input::text(&self.answer)?)
            .map_err(|rule| CommandError::usage(format!("the answer {rule}")))?;
        let params =
            AnswerQuestion { id: self.id, answer: Some(text), options: None, question_id: self.question, by: None };
        let answered = context.call(params).await?;
        context.screen.result(&answered, |answered| {
            let receipt = question::receipt(answered);
            match &answered.next {
                Some(next) => format::block(format!("{receipt}\n{}:", next.heading()), "  ", &next.describe()),
                None => receipt,
            }
        })
    }
}

async fn show_question(context: &CommandContext, id: SessionRef) -> CommandResult {
    let session = context.call(Get { id }).await?.session;
    let id = &session.id;
    context.screen.result(&json!({"id": id, "question": session.question}), |_| match &session.question {
        Some(asked) => format!("{}\n{}", question::describe(id, asked), question::command(id, asked)),
        None => format!("{id} has no open question"),
    })
}
