//! Gives each missing field the empty value of its type: false, zero, or no text or items.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

pub fn fill(document: &mut Value, describe: fn(&mut SchemaGenerator) -> Schema) {
    let mut generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    fill_value(document, describe(&mut generator).as_value());
}

fn fill_value(value: &mut Value, schema: &Value) {
    for variant in items(&schema["oneOf"]).chain(items(&schema["anyOf"])) {
        if has_tag_of(value, variant) {
            fill_value(value, variant);
        }
    }
    match value {
        Value::Array(elements) => {
            for element in elements {
                fill_value(element, &schema["items"]);
            }
        }
        Value::Object(fields) => {
            for name in items(&schema["required"]).filter_map(Value::as_str) {
                if let Some(empty) = empty_value(&schema["properties"][name]) {
                    fields.entry(name).or_insert(empty);
                }
            }
            for (name, field) in fields {
                fill_value(field, &schema["properties"][name]);
            }
        }
        _ => {}
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn has_tag_of(value: &Value, variant: &Value) -> bool {
    let mut properties = variant["properties"].as_object().into_iter().flatten();
    properties.all(|(name, property)| property.get("const").is_none_or(|tag| value[name] == *tag))
}

/// A choice among words has none: any of them would be a guess.
fn empty_value(schema: &Value) -> Option<Value> {
    if schema.get("enum").is_some() || schema.get("const").is_some() {
        return None;
    }
    match schema["type"].as_str()? {
        "boolean" => Some(json!(false)),
        "integer" | "number" => Some(json!(0)),
        "string" => Some(json!("")),
        "array" => Some(json!([])),
        "object" => Some(json!({})),
        _ => None,
    }
}
