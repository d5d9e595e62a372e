//! A file of tasks: a Markdown list, JSON or JSON Lines.

mod defaults;
mod item;
mod json;
mod markdown;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use defaults::Defaults;
use lemon_omp_protocol::api::{Class, Error};
use lemon_omp_protocol::text::Untrusted;
use serde_json::Value;

const JSON_HINT: &str =
    r#"write [{"prompt": "…"}, …], or one {"prompt": "…"} to a line, with straight quotes and no comments"#;
const LIST_HINT: &str =
    r#"write a Markdown list with `- ` or `- [ ] ` before each task, or JSON: [{"prompt": "…"}, …]"#;

/// Tasks as they were written, before anything is filled in.
#[derive(Clone, Debug, Default)]
pub struct WrittenTasks {
    /// Each is a prompt, or an object with the keys of a task.
    pub tasks: Vec<Value>,
    /// The file and line of each, for a Markdown list.
    places: Vec<String>,
}

impl WrittenTasks {
    pub fn of_prompts(prompts: impl IntoIterator<Item = String>) -> Self {
        Self { tasks: prompts.into_iter().map(Value::String).collect(), places: Vec::new() }
    }

    /// The name tells the format, if it has a known extension.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let refusal = |cause: String| Class::InvalidParams.error(cause);
        let mut written = Self::default();
        if is_json(name, text) {
            written.tasks =
                json::parse(text).map_err(|error| refusal(format!("{name} is not JSON: {error}")).hint(JSON_HINT))?;
        } else {
            let items = markdown::parse(text)
                .map_err(|fault| refusal(format!("{name}, line {}: {}", fault.line, fault.cause)).hint(fault.cure))?;
            for item in items {
                written.places.push(format!("{name}, line {}", item.line));
                written.tasks.push(item.fields.into());
            }
        }
        if written.tasks.is_empty() {
            return Err(refusal(format!("{name} holds no task that is still to do")).hint(LIST_HINT));
        }
        Ok(written)
    }

    /// Stops at the first task that `complete` refuses.
    pub fn complete_each<T>(&self, complete: impl Fn(Value) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let complete =
            |(index, task): (usize, &Value)| complete(task.clone()).map_err(|error| self.locate(error.in_task(index)));
        self.tasks.iter().enumerate().map(complete).collect()
    }

    /// An error about one task gets that task's line, since nobody counts the items of a long list.
    pub fn locate(&self, mut error: Error) -> Error {
        if let Some(place) = error.details.index.and_then(|index| self.places.get(index)) {
            error.message = Untrusted::from(format!("{place}: {}", error.message));
        }
        error
    }
}

fn is_json(name: &str, text: &str) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str() {
        Some("json" | "jsonl" | "ndjson") => true,
        Some("md" | "markdown") => false,
        _ => text.trim_start().starts_with(['[', '{', '"']),
    }
}
