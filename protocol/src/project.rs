//! A repository's own settings. Its keys and units are spelt as in the daemon's `config.toml`.

use std::time::Duration;

use crate::api::{Budget, Code, Error, MergeStyle, ModelSelector, Result, Revision};
use crate::setting::{checked, count, memory, milliseconds, scalar};

/// From the checkout's root.
pub const SETTINGS_FILE: &str = ".lemon/config.toml";

/// What is `None` has the default that a task has with no such file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProjectSettings {
    /// A shell command that prepares a new worktree.
    pub setup: Option<String>,
    /// A shell command that succeeds if the work is good.
    pub check: Option<String>,
    pub check_timeout: Option<Duration>,
    /// How often a failed check goes back to the worker.
    pub repairs: Option<u32>,
    /// The branch that tasks start from and land on.
    pub target: Option<Revision>,
    pub merge: Option<MergeStyle>,
    pub model: Option<ModelSelector>,
    pub budget: Budget,
}

const KEYS: [&str; 12] = [
    "setup",
    "check",
    "check_timeout",
    "repairs",
    "target",
    "merge",
    "model",
    "max_cost",
    "max_tokens",
    "max_turns",
    "max_time",
    "max_memory",
];

/// Read as text, `check = true` would be a command that always passes, and `target = 1.10` the branch `1.1`.
const QUOTED_KEYS: [&str; 4] = ["setup", "check", "target", "model"];

impl ProjectSettings {
    /// `path` names the file in an error.
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let table: toml::Table =
            text.parse().map_err(|error| Code::SettingsRefused.error(format!("{path}: {error}").trim_end()))?;
        let mut settings = Self::default();
        for (key, value) in &table {
            if !KEYS.contains(&key.as_str()) {
                return Err(unknown_key(path, key, value));
            }
            let text = text_of(key, value)
                .map_err(|rule| Code::SettingsRefused.error(format!("{key} in {path} is bad: {rule}")))?;
            settings
                .set(key, text.trim())
                .map_err(|rule| Code::SettingsRefused.error(format!("{key} in {path} is {text:?}, but {rule}")))?;
        }
        Ok(settings)
    }

    /// A blank value counts as not given.
    fn set(&mut self, key: &str, text: &str) -> Result<(), String> {
        match key {
            _ if text.is_empty() => {}
            "setup" => self.setup = Some(command(text)?),
            "check" => self.check = Some(command(text)?),
            "check_timeout" => self.check_timeout = Some(Duration::from_millis(milliseconds(text)?.get())),
            "repairs" => self.repairs = Some(text.parse().map_err(|_| "it must be a whole number, such as 0 or 2")?),
            "target" => self.target = Some(checked(text)?),
            "merge" => self.merge = Some(checked(text)?),
            "model" => self.model = Some(checked(text)?),
            "max_cost" => self.budget.max_cost = Some(checked(text)?),
            "max_tokens" => self.budget.max_tokens = count(text)?,
            "max_turns" => self.budget.max_turns = count(text)?,
            "max_time" => self.budget.max_time_ms = Some(milliseconds(text)?),
            "max_memory" => self.budget.max_memory_bytes = Some(memory(text)?),
            _ => return Err("there is no such setting".to_owned()),
        }
        Ok(())
    }
}

fn text_of(key: &str, value: &toml::Value) -> Result<String, &'static str> {
    if value.is_array() && ["setup", "check"].contains(&key) {
        return Err("it must be one string; join several commands with &&");
    }
    if QUOTED_KEYS.contains(&key) && !value.is_str() {
        return Err("it must be a string, in quotes");
    }
    scalar(value).ok_or("it must be a string or a number")
}

/// A set-up or a check as a person wrote it, in the form in which it is run.
pub fn command(text: &str) -> Result<String, &'static str> {
    if text.contains('\0') {
        return Err("a command cannot hold a NUL");
    }
    // A command that was pasted from a web page may have them, and would fail every task.
    if text.contains(|character: char| character.is_whitespace() && !character.is_ascii()) {
        return Err("it has a blank that no shell takes for one, such as a no-break space; type it again");
    }
    if could_hide_a_failure(text) {
        return Err(
            "a line with && or ! would not stop the lines after it; join them all with &&, or put one command on each",
        );
    }
    // Otherwise only its last line would decide whether it has passed.
    let stop_at_failure = if text.contains('\n') { "set -e\n" } else { "" };
    Ok(format!("{stop_at_failure}{text}"))
}

/// `set -e` passes over the failure of an `&&` list, unless that is of its last command, and over that of a `!`.
fn could_hide_a_failure(script: &str) -> bool {
    let mut commands = vec![String::new()];
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match commands.last_mut() {
            Some(command) if command.ends_with(['&', '|', '\\']) => command.push_str(line),
            _ => commands.push(line.to_owned()),
        }
    }
    commands.pop();
    commands.iter().any(|command| {
        let is_condition = ["if ", "elif ", "while ", "until "].iter().any(|word| command.starts_with(word));
        !is_condition && !command.contains("||") && (command.contains("&&") || command.starts_with("! "))
    })
}

fn unknown_key(path: &str, key: &str, value: &toml::Value) -> Error {
    let error = Code::SettingsRefused.error(format!("{path}: unknown key {key:?}"));
    if value.is_table() {
        return error.hint(format!("the file has no sections; its keys are {}", KEYS.join(", ")));
    }
    match similar::get_close_matches(key.to_lowercase().as_str(), &KEYS, 1, 0.6).first() {
        Some(nearest) => error.hint(format!("did you mean {nearest}?")),
        None => error.hint(format!("the keys are {}", KEYS.join(", "))),
    }
}

#[cfg(test)]
mod tests;
