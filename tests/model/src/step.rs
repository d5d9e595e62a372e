//! What the model does on one call.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MARK: &str = "SCRIPT ";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// This many more words, each a delta of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<usize>,
    /// Streams the thinking and the tools' arguments in deltas of this size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fragment_bytes: Option<usize>,
    /// After the text, the answer waits here until the test opens it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<(String, Value)>,
    /// An HTTP error in place of an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// That error's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The prompt tokens to report, in place of the usual number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    /// How many of them came from the cache. Only Chat Completions has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    /// Makes the failure one that passes; then the step is answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fails: Option<Fails>,
    /// The stream ends after the text, until so many of that format have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cuts: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub omits_usage: bool,
    /// OpenAI's `finish_reason`, where it is not the natural one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Fails {
    OnModel(String),
    /// Until so many calls have failed. omp announces a retry only after several tries of its own.
    Times(usize),
}

impl Step {
    pub fn say(text: &str) -> Self {
        Self { text: Some(text.to_owned()), ..Self::default() }
    }

    pub fn stream(words: usize) -> Self {
        Self { words: Some(words), ..Self::default() }
    }

    pub fn fail(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    pub fn tool(name: &str, arguments: Value) -> Self {
        Self::default().and_tool(name, arguments)
    }

    pub fn and_tool(mut self, name: &str, arguments: Value) -> Self {
        self.tools.push((name.to_owned(), arguments));
        self
    }

    pub fn bash(command: &str) -> Self {
        Self::tool("bash", json!({"command": command}))
    }

    pub fn background(command: &str) -> Self {
        Self::tool("bash", json!({"command": command, "async": true}))
    }

    pub fn write(path: &str, content: &str) -> Self {
        Self::tool("write", json!({"path": path, "content": content}))
    }

    pub fn ask(question: &str, labels: &[&str]) -> Self {
        let options: Vec<_> = labels.iter().map(|label| json!({"label": label})).collect();
        Self::tool("ask", json!({"questions": [{"question": question, "options": options}]}))
    }

    pub fn subagent(name: &str, steps: impl IntoIterator<Item = Step>) -> Self {
        Self::tool(
            "task",
            json!({"context": "A test.", "tasks": [{"name": name, "agent": "task", "task": script(steps)}]}),
        )
    }

    /// A subagent's last step.
    pub fn hand_back(result: &str) -> Self {
        Self::tool("yield", json!({"data": result}))
    }

    pub fn gated(self, gate: &str) -> Self {
        Self { gate: Some(gate.to_owned()), ..self }
    }
}

/// Text that a prompt can hold anywhere.
pub fn script(steps: impl IntoIterator<Item = Step>) -> String {
    format!("{MARK}{}", json!(steps.into_iter().collect::<Vec<_>>()))
}

/// The step for a conversation: that of its newest script, by the number of answers since.
pub fn choose(messages: &[(String, String)], fallback: &[Step]) -> Step {
    let mut answers = 0;
    for (role, text) in messages.iter().rev() {
        answers += usize::from(role == "assistant");
        let steps = text.split_once(MARK).filter(|_| role == "user");
        if let Some(Ok(steps)) =
            steps.and_then(|(_, json)| serde_json::Deserializer::from_str(json).into_iter::<Vec<Step>>().next())
        {
            return steps.get(answers).cloned().unwrap_or_else(|| Step::say("The script is over."));
        }
    }
    fallback.get(answers).cloned().unwrap_or_else(|| Step::say("There is no script."))
}
