//! The settings as they were written: in the file, in variables and in flags.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::Result;

use super::refusal;
use super::table::{PAIRS, SESSION_DIR, SWITCHES, Setting, TABLE};

pub type Variables = BTreeMap<OsString, OsString>;

/// One value of one setting. In a list, the later beats the earlier.
#[derive(Clone)]
pub struct Given {
    pub setting: &'static Setting,
    /// Names it in a message.
    pub place: String,
    /// Or why it has none.
    pub text: Result<String, &'static str>,
    /// What a relative path starts from.
    pub base: PathBuf,
}

impl Given {
    /// A blank value counts as not given.
    pub fn new(
        setting: &'static Setting,
        place: String,
        text: Result<&str, &'static str>,
        base: &Path,
    ) -> Option<Self> {
        let text = text.map(|text| text.trim().to_owned());
        (text.as_deref() != Ok("")).then(|| Self { setting, place, text, base: base.to_owned() })
    }
}

/// The text that holds for this setting.
pub fn in_force<'a>(all: &'a [Given], setting: &Setting) -> Option<&'a str> {
    all.iter().rfind(|given| given.setting.variable == setting.variable)?.text.as_deref().ok()
}

pub fn in_variables(variables: &Variables, base: &Path) -> Vec<Given> {
    let given = |setting: &'static Setting| {
        let text = variables.get(&OsString::from(setting.variable))?.to_str().ok_or("it is not UTF-8");
        Given::new(setting, setting.variable.to_owned(), text, base)
    };
    TABLE.iter().filter_map(given).collect()
}

/// A file that was named must exist, and the state folder's need not.
pub fn in_file(named: Option<&Path>, state_dir: &Path) -> Result<Vec<Given>> {
    let usual = state_dir.join("config.toml");
    if named.is_none() && usual.symlink_metadata().is_err() {
        return Ok(Vec::new());
    }
    let path = named.unwrap_or(&usual);
    let file = path.display();
    let unreadable =
        |error| refusal(format!("cannot read {file}: {error}")).hint("it must be a readable file in UTF-8");
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    let table: toml::Table = text.parse().map_err(|error| refusal(format!("{file}: {error}").trim_end().to_owned()))?;
    let mut seen = BTreeMap::new();
    let mut all = Vec::new();
    for (key, value) in &table {
        let Some(setting) = TABLE.iter().find(|setting| setting.key() == *key || setting.variable == key) else {
            let keys: Vec<_> = TABLE.iter().map(Setting::key).collect();
            return Err(
                refusal(format!("{file}: unknown key {key:?}")).hint(format!("the keys are {}", keys.join(", ")))
            );
        };
        if let Some(other) = seen.insert(setting.variable, key) {
            return Err(refusal(format!("{file}: {other} and {key} are the same setting")).hint("keep one"));
        }
        let text = text_of(setting, value);
        let text = text.as_deref().ok_or("it must be a string or a number");
        all.extend(Given::new(setting, format!("{key} in {file}"), text, path.parent().unwrap_or(state_dir)));
    }
    Ok(all)
}

fn text_of(setting: &Setting, value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text.clone()),
        _ if setting.variable == SESSION_DIR => None,
        toml::Value::Boolean(_) if !SWITCHES.contains(&setting.variable) => None,
        toml::Value::Table(pairs) if PAIRS.contains(&setting.variable) => {
            let pair = |(key, value): (&String, &toml::Value)| Some(format!("{key}={}", scalar(value)?));
            pairs.iter().map(pair).collect::<Option<Vec<_>>>().map(|pairs| pairs.join(","))
        }
        value => scalar(value),
    }
}

fn scalar(value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text.clone()),
        toml::Value::Integer(number) => Some(number.to_string()),
        // With its point, or `max_tokens = 50.000` would pass for 50.
        toml::Value::Float(number) => Some(format!("{number:?}")),
        toml::Value::Boolean(truth) => Some(truth.to_string()),
        _ => None,
    }
}
