//! From what the prelude has recorded to the manifest that the supervisor gets.

use lemon_omp_protocol::api::script::{Manifest, Options, Point, SETTINGS, ScriptCommand, ScriptTool, Setting};
use lemon_omp_protocol::text::Untrusted;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use steel::SteelVal;

use super::interpreter::print;
use super::json::from_lisp;

#[derive(Deserialize)]
pub struct Defined {
    hooks: Vec<Point>,
    tools: Vec<ScriptTool>,
    commands: Vec<ScriptCommand>,
    settings: Vec<Declared>,
}

#[derive(Deserialize)]
struct Declared {
    name: Untrusted,
    doc: Untrusted,
    secret: bool,
}

/// A name, and the rule that it breaks.
type Fault = (String, String);

impl Defined {
    pub fn into_manifest(mut self, value_of: impl Fn(&str) -> SteelVal) -> Result<Manifest, Fault> {
        let is_plain = |name: &str| {
            name.len() <= 64 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if let Some(tool) = self.tools.iter().find(|tool| !is_plain(&tool.name)) {
            return Err((tool.name.clone(), "cannot name a tool: use at most 64 letters, digits, - and _".to_owned()));
        }
        self.hooks.sort_by_key(|point| point.as_str());
        let settings = self.settings.into_iter().map(|declared| declared.with(&value_of)).collect();
        Ok(Manifest {
            hooks: self.hooks,
            tools: self.tools,
            commands: self.commands,
            settings,
            options: options(&value_of)?,
        })
    }
}

impl Declared {
    fn with(self, value_of: impl Fn(&str) -> SteelVal) -> Setting {
        let value = print(value_of(&self.name));
        let is_named_so = self
            .name
            .to_lowercase()
            .split(['-', '_'])
            .any(|word| ["key", "token", "secret", "password"].contains(&word));
        let is_secret = self.secret || is_named_so || (value.contains("://") && value.contains(['@', '?']));
        let value = if is_secret && value != "#false" { "(secret)" } else { &value };
        Setting { name: self.name, value: Untrusted::new(value).line(200), doc: self.doc.line(1000) }
    }
}

/// No message quotes a value, which may be a key.
fn options(value_of: impl Fn(&str) -> SteelVal) -> Result<Options, Fault> {
    let mut fields = Map::new();
    for (name, ..) in SETTINGS {
        let fault = |rule: &str| (name.to_owned(), format!("must be {rule}, or #false"));
        let rule = match name {
            "model" => "a provider/id in a string",
            "base-url" | "api-key" => "a string",
            "send-reasoning?" => "'default, #true",
            _ => "a whole number above zero",
        };
        // A switch can be set to #false, so it needs another value for "not set".
        let unset = if name.ends_with('?') { json!("default") } else { json!(false) };
        match from_lisp(&value_of(name)).map_err(|_| fault(rule))? {
            value if value == unset => {}
            value if Options::deserialize(json!({name: value})).is_err() => return Err(fault(rule)),
            value => _ = fields.insert(name.to_owned(), value),
        }
    }
    let options = Options::deserialize(Value::Object(fields)).unwrap_or_default();
    match options.model.as_ref().and_then(|model| model.split_once('/')) {
        None if options.base_url.is_some() || options.api_key.is_some() => {
            Err(("model".to_owned(), "must be a provider/id where base-url or api-key is set; set it first".to_owned()))
        }
        Some(("custom", _)) if options.base_url.is_none() => {
            Err(("model".to_owned(), "is a custom one, which needs base-url".to_owned()))
        }
        _ => Ok(options),
    }
}
