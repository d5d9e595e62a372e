//! From what the prelude has recorded to the manifest that the supervisor gets.

use lemon_omp_protocol::api::script::{Manifest, Options, Point, SETTINGS, ScriptCommand, ScriptTool, Setting};
use lemon_omp_protocol::text::Untrusted;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use steel::SteelVal;

use crate::interpreter::print;
use crate::json::from_lisp;

#[derive(Deserialize)]
pub struct RecordedDefinitions {
    hooks: Vec<Point>,
    tools: Vec<ScriptTool>,
    commands: Vec<ScriptCommand>,
    settings: Vec<DeclaredSetting>,
}

#[derive(Deserialize)]
struct DeclaredSetting {
    name: Untrusted,
    doc: Untrusted,
    secret: bool,
}

pub struct BadDefinition {
    pub name: String,
    /// Worded to follow the name.
    pub rule: String,
}

impl BadDefinition {
    fn new(name: &str, rule: &str) -> Self {
        Self { name: name.to_owned(), rule: rule.to_owned() }
    }
}

impl RecordedDefinitions {
    pub fn into_manifest(mut self, value_of: impl Fn(&str) -> SteelVal) -> Result<Manifest, BadDefinition> {
        let is_plain = |name: &str| {
            name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if let Some(tool) = self.tools.iter().find(|tool| !is_plain(&tool.name)) {
            return Err(BadDefinition::new(&tool.name, "cannot name a tool: use at most 64 letters, digits, - and _"));
        }
        self.hooks.sort_by_key(|point| point.as_str());
        let settings = self.settings.into_iter().map(|declared| declared.with_value(&value_of)).collect();
        Ok(Manifest {
            hooks: self.hooks,
            tools: self.tools,
            commands: self.commands,
            settings,
            options: options(&value_of)?,
        })
    }
}

impl DeclaredSetting {
    fn with_value(self, value_of: impl Fn(&str) -> SteelVal) -> Setting {
        let value = print(value_of(&self.name));
        let name = self.name.to_lowercase();
        let is_named_as_secret =
            name.split(['-', '_']).any(|word| ["key", "token", "secret", "password"].contains(&word));
        let may_be_url_with_secret = value.contains("://") && value.contains(['@', '?']);
        let is_secret = self.secret || is_named_as_secret || may_be_url_with_secret;
        let value = if is_secret && value != "#false" { "(secret)" } else { &value };
        Setting { name: self.name, value: Untrusted::new(value).line(200), doc: self.doc.line(1000) }
    }
}

/// No message quotes a value, which may be a key.
fn options(value_of: impl Fn(&str) -> SteelVal) -> Result<Options, BadDefinition> {
    let mut fields = Map::new();
    for (name, ..) in SETTINGS {
        let rule = match name {
            "model" => "a provider/id in a string",
            "base-url" | "api-key" => "a string",
            "send-reasoning?" => "'default, #true",
            _ => "a whole number above zero",
        };
        let bad_value = || BadDefinition::new(name, &format!("must be {rule}, or #false"));
        // A switch can be set to #false, so it needs another value for "not set".
        let unset = if name.ends_with('?') { json!("default") } else { json!(false) };
        let value = from_lisp(&value_of(name)).map_err(|_| bad_value())?;
        if value == unset {
            continue;
        }
        if Options::deserialize(json!({name: value})).is_err() {
            return Err(bad_value());
        }
        fields.insert(name.to_owned(), value);
    }
    let options = Options::deserialize(Value::Object(fields)).unwrap_or_default();
    match options.model.as_ref().and_then(|model| model.split_once('/')) {
        None if options.base_url.is_some() || options.api_key.is_some() => {
            Err(BadDefinition::new("model", "must be a provider/id where base-url or api-key is set; set it first"))
        }
        Some(("custom", _)) if options.base_url.is_none() => {
            Err(BadDefinition::new("model", "is a custom one, which needs base-url"))
        }
        _ => Ok(options),
    }
}
