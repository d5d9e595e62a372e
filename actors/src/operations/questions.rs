//! Answering the model's question.

use super::Caller;
use crate::api::params::AnswerQuestion;
use crate::api::results::Answered;
use crate::api::{GivenAnswer, Result};

/// `omp.sessions.answer`
pub async fn answer_question(caller: &Caller, params: AnswerQuestion) -> Result<Answered> {
    let live = caller.find_open(&params.id).await?;
    let session = live.snapshot();
    let question = session.open_question(params.question_id.as_ref())?;
    let text = question.read_answer(&params.options.unwrap_or_default(), params.answer.as_deref())?;
    let by = caller.name_for(params.by.as_ref()).into();
    live.answer(GivenAnswer { question: question.id.clone(), text: text.clone(), by }).await?;
    let next = live.snapshot().question.clone().filter(|_| !question.later.is_empty());
    Ok(Answered { answer: text, next })
}
