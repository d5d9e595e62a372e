//! Writes the reference page from the table of operations and their JSON Schemas.

use schemars::SchemaGenerator;
use serde_json::Value;

use super::{ApprovalResolved, Code, Details, OPERATIONS, SessionEvent, Spec};

pub fn reference_page() -> String {
    let mut generator = SchemaGenerator::default();
    let mut page = "# Operations\n\nThis page is generated from the table of operations. \
                    [The control plane](control-plane.md) says how to call them. A `?` marks what may be null or absent.\n"
        .to_owned();
    for spec in OPERATIONS {
        page += &operation(spec, &mut generator);
    }
    page += &error_codes();
    // No operation returns these, so their definitions must be asked for.
    generator.subschema_for::<SessionEvent>();
    generator.subschema_for::<ApprovalResolved>();
    generator.subschema_for::<Details>();
    page += &types(&generator);
    page.trim_end().to_owned() + "\n"
}

fn operation(spec: &Spec, generator: &mut SchemaGenerator) -> String {
    let params = (spec.params)(generator);
    let result = (spec.result)(generator);
    let scope = spec.scope.map_or("none", |scope| scope.as_str());
    let mut section = format!("\n## `{}`\n\n{}\n\n", spec.method, spec.doc.trim());
    section += &fields(params.as_value());
    section += &format!("Scope: {scope}. Returns {}.", type_name(result.as_value()));
    if !spec.errors.is_empty() {
        let codes: Vec<_> = spec.errors.iter().map(|code| format!("`{code}`")).collect();
        section += &format!(" Errors: {}.", codes.join(", "));
    }
    section + "\n"
}

fn error_codes() -> String {
    let mut section = "\n## Error codes\n\n| `details.code` | `code` |\n|---|---|\n".to_owned();
    for code in Code::WORDS.iter().filter_map(|word| word.parse::<Code>().ok()) {
        section += &format!("| `{code}` | `{}` |\n", code.class());
    }
    section
}

fn types(generator: &SchemaGenerator) -> String {
    let mut section = "\n## Types\n\n".to_owned();
    let mut types: Vec<_> = generator.definitions().iter().collect();
    types.sort_by_key(|(name, _)| *name);
    for (name, schema) in types {
        section += &format!("### {name}\n\n");
        for paragraph in [description(schema), choices(schema)].iter().filter(|text| !text.is_empty()) {
            section += &format!("{paragraph}\n\n");
        }
        section += &fields(schema);
    }
    section
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn fields(schema: &Value) -> String {
    let row = |(name, field)| format!("| `{name}` | {} | {} |\n", type_name(field), description(field));
    let rows: String = properties(schema).map(row).collect();
    if rows.is_empty() { rows } else { format!("| key | type | |\n|---|---|---|\n{rows}\n") }
}

fn choices(schema: &Value) -> String {
    let variant = |variant| {
        let keys = properties(variant).map(|(name, field)| format!("`{name}`: {}", type_name(field)));
        format!("- {}", keys.collect::<Vec<_>>().join(", "))
    };
    let words: Vec<_> = items(&schema["enum"]).filter_map(Value::as_str).map(|word| format!("`{word}`")).collect();
    words.join(", ") + &items(&schema["oneOf"]).map(variant).collect::<Vec<_>>().join("\n")
}

fn type_name(schema: &Value) -> String {
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    if let Some(word) = schema["const"].as_str() {
        return format!("`{word}`");
    }
    if let Some(present) = items(&schema["anyOf"]).next() {
        return type_name(present) + "?";
    }
    let optional = if schema["type"].is_array() { "?" } else { "" };
    match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("any JSON") {
        "array" => format!("list of {}{optional}", type_name(&schema["items"])),
        _ if schema["maximum"].is_number() => format!("{} to {}{optional}", schema["minimum"], schema["maximum"]),
        name => format!("{name}{optional}"),
    }
}
