//! `config.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_protocol::setting::scalar;

use crate::assignment::Assignment;
use crate::table::{Definition, LISTS, PAIRS, SESSION_DIR, SWITCHES, TABLE};

pub struct SettingsFile {
    path: PathBuf,
    /// A file that was named must exist, and the state folder's need not.
    is_required: bool,
}

#[derive(Clone)]
pub struct FileContent {
    pub text: String,
    pub assignments: Vec<Assignment>,
}

impl SettingsFile {
    pub fn new(named: Option<PathBuf>, state_dir: &Path) -> Self {
        Self { is_required: named.is_some(), path: named.unwrap_or_else(|| state_dir.join("config.toml")) }
    }

    /// Empty for a file that may be missing, and is.
    pub fn read(&self) -> Result<String> {
        if !self.is_required && self.path.symlink_metadata().is_err() {
            return Ok(String::new());
        }
        std::fs::read_to_string(&self.path).map_err(|error| {
            failure(format!("cannot read {}: {error}", self.path.display())).hint("it must be a readable file in UTF-8")
        })
    }

    /// The same text always gives the same result.
    pub fn parse(&self, text: String) -> Result<FileContent> {
        let file = self.path.display();
        let folder = self.path.parent().unwrap_or(&self.path);
        let table: toml::Table = text.parse().map_err(|error| failure(format!("{file}: {error}").trim_end()))?;
        let mut keys_by_variable = BTreeMap::new();
        let mut assignments = Vec::new();
        for (key, value) in &table {
            let setting = self.setting_of(key)?;
            if let Some(other) = keys_by_variable.insert(setting.variable, key) {
                return Err(failure(format!("{file}: {other} and {key} are the same setting")).hint("keep one"));
            }
            let value = text_of(setting, value);
            let value = value.as_deref().ok_or("it must be a string or a number");
            assignments.extend(Assignment::new(setting, format!("{key} in {file}"), value, folder));
        }
        Ok(FileContent { text, assignments })
    }

    fn setting_of(&self, key: &str) -> Result<&'static Definition> {
        let found = TABLE.iter().find(|setting| setting.key() == key || setting.variable == key);
        found.ok_or_else(|| {
            let keys: Vec<_> = TABLE.iter().map(Definition::key).collect();
            let unknown = failure(format!("{}: unknown key {key:?}", self.path.display()));
            unknown.hint(format!("the keys are {}", keys.join(", ")))
        })
    }
}

/// The value as a variable would hold it.
fn text_of(setting: &Definition, value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text.clone()),
        _ if setting.variable == SESSION_DIR => None,
        // Their own rules then name the words to choose from.
        toml::Value::Boolean(flag) if ["LEMON_OMP_SANDBOX", "LEMON_OMP_NETWORK"].contains(&setting.variable) => {
            Some(flag.to_string())
        }
        toml::Value::Boolean(_) if !SWITCHES.contains(&setting.variable) => None,
        toml::Value::Table(pairs) if PAIRS.contains(&setting.variable) => {
            let mut texts = Vec::new();
            for (key, value) in pairs {
                texts.push(format!("{key}={}", scalar(value)?));
            }
            Some(texts.join(","))
        }
        toml::Value::Array(items) if LISTS.contains(&setting.variable) => {
            let texts: Option<Vec<_>> = items.iter().map(scalar).collect();
            Some(texts?.join(","))
        }
        value => scalar(value),
    }
}
