//! The model's question on a terminal, and as the form that MCP and ACP have in common.

use lemon_omp_protocol::api::params::AnswerQuestion;
use lemon_omp_protocol::api::results::Answered;
use lemon_omp_protocol::api::{BadValue, Question, SessionId, Snapshot};
use serde_json::{Map, Value, json};

use crate::format::{self, BOLD, paint};

const OPTION_FIELD: &str = "option";
const WORDS_FIELD: &str = "words";

pub fn describe(session: &SessionId, question: &Question) -> String {
    format::block(paint(BOLD, format!("{} from {session}:", question.heading())), "  ", &question.describe())
}

pub fn command(session: &SessionId, question: &Question) -> String {
    format!("`lemon-omp answer {session} ANSWER` takes {}", question.ways_to_answer())
}

/// What `send` says to a session that has a question open.
pub fn still_open(session: &Snapshot) -> Option<String> {
    let question = session.question.as_ref()?;
    Some(format!(
        "its question is still open, and the message waits for your answer: {}",
        command(&session.id, question)
    ))
}

/// What a command says as it leaves a session that is parked on its question.
pub fn parked(session: &Snapshot) -> Option<String> {
    let question = session.question.as_ref().filter(|_| session.is_parked_on_question())?;
    let id = &session.id;
    Some(format!("{}\nit is parked until you answer: {}", describe(id, question), command(id, question)))
}

pub fn receipt(answered: &Answered) -> String {
    format!("answered: {}", answered.answer.line(200))
}

/// The parameters of an elicitation. No field has a default, which a client might send for the person.
pub fn form(session: &SessionId, question: &Question) -> Value {
    let mut fields = Map::new();
    if question.multi {
        // Not every client has lists of choices.
        for (number, name) in (1..).zip(option_names(question)) {
            fields.insert(checkbox(number), json!({"type": "boolean", "title": name}));
        }
    } else if !question.options.is_empty() {
        let menu = json!({"type": "string", "title": "Option", "enum": option_names(question)});
        fields.insert(OPTION_FIELD.to_owned(), menu);
    }
    fields.insert(WORDS_FIELD.to_owned(), json!({"type": "string", "title": "In your own words"}));
    let message = format!("{} from {session}: {}", question.heading(), question.describe());
    json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": fields}})
}

/// From the result of that elicitation. `None` where the person has given no answer.
pub fn read_form(session: &SessionId, question: &Question, result: &Value) -> Result<Option<AnswerQuestion>, BadValue> {
    let content = &result["content"];
    let is_chosen =
        |(number, name): &(usize, String)| content[OPTION_FIELD] == **name || content[checkbox(*number)] == true;
    let chosen = (1..).zip(option_names(question)).filter(is_chosen);
    let options: Vec<_> = chosen.map(|(number, _)| number).collect();
    let words = content[WORDS_FIELD].as_str().filter(|words| !words.trim().is_empty());
    if result["action"] != "accept" || (options.is_empty() && words.is_none()) {
        return Ok(None);
    }
    let answer = words.map(str::parse).transpose()?;
    Ok(Some(AnswerQuestion { answer, options: Some(options), ..AnswerQuestion::to(session, &question.id) }))
}

/// With their numbers, because labels may repeat.
fn option_names(question: &Question) -> Vec<String> {
    (1..).zip(&question.options).map(|(number, option)| format!("{number}. {}", option.label)).collect()
}

/// The leading zero keeps the fields in order where they are sorted.
fn checkbox(number: usize) -> String {
    format!("{OPTION_FIELD}{number:02}")
}

#[cfg(test)]
mod tests;
