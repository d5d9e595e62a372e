//! What the model asks a person. One call of its `ask` tool may hold several questions, which are put one at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Entry, Error, Millis, ParkCause, Prompt, QuestionId, Result, SessionId, Snapshot};
use crate::mentions;
use crate::text::Untrusted;

/// A question of the model's that waits for a person's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: QuestionId,
    pub text: Untrusted,
    /// Numbered from 1. An answer in the person's own words is always allowed.
    pub options: Vec<QuestionOption>,
    /// More than one option may be chosen.
    pub multi: bool,
    pub asked_at: Millis,
    /// The questions that came with it and have their answers. The model gets all the answers together.
    pub earlier: Vec<AnsweredQuestion>,
    /// Those that are put after it.
    pub later: Vec<LaterQuestion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct QuestionOption {
    pub label: Untrusted,
    pub description: Option<Untrusted>,
    /// By the model. Nothing chooses it for the person.
    pub recommended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnsweredQuestion {
    pub text: Untrusted,
    pub answer: Untrusted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LaterQuestion {
    pub id: QuestionId,
    pub text: Untrusted,
    pub options: Vec<QuestionOption>,
    pub multi: bool,
}

/// A person's answer to one question, once it is known which options they meant.
#[derive(Clone, Debug, PartialEq)]
pub struct GivenAnswer {
    pub question: QuestionId,
    /// The labels of the chosen options, and then the person's own words.
    pub text: Untrusted,
    pub by: Untrusted,
}

/// What is left to do when a question has its answer.
#[derive(Debug, PartialEq)]
pub enum AfterAnswer {
    Ask(Question),
    /// It was the last. This has every question with its answer.
    TellModel(String),
}

impl GivenAnswer {
    pub fn entry(&self) -> Entry {
        Entry::Answered { text: self.text.clone(), by: self.by.clone() }
    }
}

impl Question {
    pub fn entry(&self) -> Entry {
        Entry::Asked { text: self.describe().into() }
    }

    /// Such as `Question 2 of 3`.
    pub fn heading(&self) -> String {
        let number = self.earlier.len() + 1;
        match number + self.later.len() {
            1 => "Question".to_owned(),
            count => format!("Question {number} of {count}"),
        }
    }

    /// The text, and a line for each option.
    pub fn describe(&self) -> String {
        let mut lines = vec![self.text.trim().to_owned()];
        for (number, option) in (1..).zip(&self.options) {
            let mark = if option.recommended { " (recommended)" } else { "" };
            let description = option.description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
            lines.push(format!("  {number}. {}{mark}{description}", option.label));
        }
        lines.join("\n")
    }

    /// What a person may type.
    pub fn ways_to_answer(&self) -> &'static str {
        if self.options.is_empty() {
            "your own words"
        } else if self.multi {
            "numbers such as 1,2, or your own words"
        } else {
            "a number, or your own words"
        }
    }

    /// The answer in words. With no `numbers`, the text may itself name options.
    pub fn read_answer(&self, numbers: &[usize], text: Option<&str>) -> Result<Untrusted> {
        let text = text.map(Untrusted::new).and_then(Untrusted::unless_blank);
        let text = text.as_deref().map(str::trim);
        if !numbers.is_empty() {
            return self.in_words(numbers, text);
        }
        let Some(text) = text else {
            return Err(Code::InvalidParams.error("the answer is empty: choose an option, or write something"));
        };
        match self.options_named_by(text)? {
            Some(numbers) => self.in_words(&numbers, None),
            None => Ok(Untrusted::new(text)),
        }
    }

    fn in_words(&self, numbers: &[usize], own_words: Option<&str>) -> Result<Untrusted> {
        let refusal = |message: String| Code::InvalidParams.error(message).field("options");
        if let Some(unknown) = numbers.iter().find(|number| !self.has_option(**number)) {
            return Err(refusal(format!("the question has no option {unknown}")));
        }
        let chosen = (1..).zip(&self.options).filter(|(number, _)| numbers.contains(number));
        let labels: Vec<&str> = chosen.map(|(_, option)| &*option.label).collect();
        if labels.len() > 1 && !self.multi {
            return Err(refusal("the question takes only one option".to_owned()));
        }
        let mut answer = labels.join("; ");
        if let Some(words) = own_words {
            answer += &format!("\n{words}");
        }
        Ok(answer.into())
    }

    fn has_option(&self, number: usize) -> bool {
        (1..=self.options.len()).contains(&number)
    }

    /// `None` unless all of the text names options.
    fn options_named_by(&self, text: &str) -> Result<Option<Vec<usize>>> {
        if let Some(number) = self.option_named_by(text)? {
            return Ok(Some(vec![number]));
        }
        if !self.multi {
            return Ok(None);
        }
        let has_commas = text.contains(',');
        let names = text.split(if has_commas { ',' } else { ' ' }).map(str::trim).filter(|name| !name.is_empty());
        let numbers = names.map(|name| self.option_named_by(name)).collect::<Result<Option<Vec<_>>>>()?;
        Ok(numbers.filter(|numbers| !numbers.is_empty()))
    }

    fn option_named_by(&self, name: &str) -> Result<Option<usize>> {
        let by_number = name.parse().ok().filter(|number| self.has_option(*number));
        let labelled = |fits: &dyn Fn(&str) -> bool| self.options.iter().position(|option| fits(&option.label));
        let place = labelled(&|label| label == name).or(labelled(&|label| label.eq_ignore_ascii_case(name)));
        match (by_number, place.map(|place| place + 1)) {
            (Some(number), Some(other)) if number != other => Err(Code::InvalidParams
                .error(format!("{name} is the number of one option and the label of option {other}"))
                .hint(format!("write \"option {number}\" or \"option {other}\""))),
            (None, None) => Ok(self.option_spelled_out(name)),
            (by_number, by_label) => Ok(by_number.or(by_label)),
        }
    }

    /// As in `option 2`.
    fn option_spelled_out(&self, name: &str) -> Option<usize> {
        let number = name.to_ascii_lowercase().strip_prefix("option ")?.parse().ok()?;
        self.has_option(number).then_some(number)
    }

    pub fn after(mut self, answer: Untrusted, now: Millis) -> AfterAnswer {
        self.earlier.push(AnsweredQuestion { text: self.text, answer });
        if self.later.is_empty() {
            let pairs = self.earlier.iter().map(|pair| format!("\n\nQuestion: {}\nAnswer: {}", pair.text, pair.answer));
            return AfterAnswer::TellModel(format!("The user has answered.{}", pairs.collect::<String>()));
        }
        let next = self.later.remove(0);
        AfterAnswer::Ask(next.put(self.earlier, self.later, now))
    }
}

impl LaterQuestion {
    pub(crate) fn put(self, earlier: Vec<AnsweredQuestion>, later: Vec<Self>, now: Millis) -> Question {
        let Self { id, text, options, multi } = self;
        Question { id, text, options, multi, asked_at: now, earlier, later }
    }
}

impl Snapshot {
    /// Its question, if that is the one that is `meant`, or none is named.
    pub fn open_question(&self, meant: Option<&QuestionId>) -> Result<&Question> {
        match (&self.question, meant) {
            (None, _) => Err(Error::no_question(&self.id, "has no open question")),
            (Some(open), Some(meant)) if open.id != *meant => {
                Err(Error::no_question(&self.id, "now asks another question"))
            }
            (Some(open), _) => Ok(open),
        }
    }

    /// Only an answer lets it go on.
    pub fn is_parked_on_question(&self) -> bool {
        self.question.is_some() && self.parked.as_ref().is_some_and(|park| park.cause == ParkCause::Question)
    }
}

/// For answers that can no longer be the tool's result. omp would attach each file that a message names with `@`.
pub fn answers_as_message(answers: &str) -> Result<Prompt> {
    mentions::escape(answers).parse().map_err(|rule| Code::InvalidParams.error(format!("the answer {rule}")))
}

impl Error {
    pub fn no_question(id: &SessionId, state: &str) -> Self {
        Code::NoQuestion
            .error(format!("session {id} {state}, so this answer was not used"))
            .hint("its log shows what was asked and answered")
            .session(id)
    }
}

#[cfg(test)]
mod tests;
