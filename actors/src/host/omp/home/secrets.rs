//! Takes out of a tree of settings whatever may be a key.

use serde_json::Value;

/// How the name of such a setting ends.
const SECRET_NAMES: [&str; 10] =
    ["key", "token", "secret", "password", "passphrase", "credentials", "auth", "authorization", "headers", "env"];
/// In these, names are the user's own, such as a tool `get_token` that is denied.
const RULES: [&str; 3] = ["tools", "bash", "modelRoles"];
/// So many letters and digits in a row are no word.
const KEY_LENGTH: usize = 20;

pub fn remove(settings: &mut Value) {
    match settings {
        Value::Array(items) => items.iter_mut().for_each(remove),
        Value::Object(fields) => {
            fields.retain(|name, value| !is_secret(name, value));
            for (name, value) in fields {
                match value {
                    Value::Object(servers) if name == "mcpServers" => servers.retain(|_, it| !may_hold_key(it)),
                    _ if RULES.contains(&name.as_str()) => {}
                    _ => remove(value),
                }
            }
        }
        _ => {}
    }
}

/// For omp's list of what to mask, whose plain entries are the secrets themselves.
pub fn keep_only_patterns(list: &mut Value) {
    let patterns = list.as_array().into_iter().flatten().filter(|entry| entry["type"] == "regex");
    *list = patterns.cloned().collect();
}

fn is_secret(name: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        Value::Object(fields) if fields.is_empty() => false,
        Value::String(text) if is_address_with_key(text) => true,
        _ => has_secret_name(name) || name.starts_with("auth."),
    }
}

fn has_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|ending| name.ends_with(ending))
}

fn is_address_with_key(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
}

/// An MCP server is of no use without its key, so it goes as a whole. Its key may be anywhere in its command.
fn may_hold_key(server: &Value) -> bool {
    let is_like_key = |run: &str| run.len() >= KEY_LENGTH && run.contains(|it: char| it.is_ascii_digit());
    match server {
        Value::Object(fields) => fields.iter().any(|(name, value)| is_secret(name, value) || may_hold_key(value)),
        Value::Array(items) => items.iter().any(may_hold_key),
        Value::String(text) => {
            is_address_with_key(text)
                || text.split([' ', '=', ':']).any(has_secret_name)
                || text.split(|it: char| !it.is_ascii_alphanumeric()).any(is_like_key)
        }
        _ => false,
    }
}
