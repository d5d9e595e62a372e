//! What the model asks a person. One call of its `ask` tool may hold several questions, which are put one at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Millis, QuestionId};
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
