//! Writes the bridge's TypeScript types from the JSON Schemas of the Rust ones.
//!
//! This is a unit test of `omp::bridge`, because most of those types have a schema only under `cfg(test)`.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::{FromBridge, NumberedDirective, PendingWork, Setup};
use crate::api::results::{Completion, Messages, ToolResult};
use crate::api::script::JobStep;
use crate::omp::gateway::{FromGateway, ToGateway};
use crate::text::Untrusted;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../actors/src/host/omp/bridge/protocol.d.ts");

const HEADER: &str = "\
// What the bridge and the gateway say to lemon-omp, and hear from it. Generated from protocol/src/omp/; do not edit.
// To write it anew: UPDATE_DOCS=1 cargo test -p lemon-omp-protocol --lib
// biome-ignore-all format: generated
";

/// What lemon-omp answers to each message that waits for an answer.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Answers {
    listening: Vec<NumberedDirective>,
    hook: JobStep,
    /// Whether the call may start.
    gate: bool,
    /// The dialog is only dismissed.
    announcement: (),
    questions: ToolResult,
}

/// What the `Ok` of a `done` holds, for each directive whose result is read.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
struct DirectiveResults {
    transcript: Messages,
    call_tool: ToolResult,
    complete: Completion,
    pending_work: PendingWork,
}

#[test]
fn the_bridges_types_are_current() {
    let expected = declarations();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(FILE, &expected).unwrap();
    }
    assert!(std::fs::read_to_string(FILE).unwrap() == expected, "{FILE} is stale; run this test with UPDATE_DOCS=1");
}

fn declarations() -> String {
    let mut generator = SchemaGenerator::default();
    generator.subschema_for::<Setup>();
    generator.subschema_for::<FromBridge>();
    generator.subschema_for::<Answers>();
    generator.subschema_for::<DirectiveResults>();
    generator.subschema_for::<ToGateway>();
    generator.subschema_for::<FromGateway>();
    let mut definitions: Vec<_> = generator.definitions().iter().collect();
    definitions.sort_by_key(|(name, _)| type_name(name));

    let mut file = HEADER.to_owned();
    for (name, schema) in definitions {
        file += &format!("\n{}{}\n", comment(schema, ""), declaration(name, schema));
    }
    file
}

/// With a line for each field or variant.
fn declaration(name: &str, schema: &Value) -> String {
    let name = type_name(name);
    if schema["properties"].is_object() {
        let lines: String =
            fields(schema).map(|(text, field)| format!("{}  {text};\n", comment(field, "  "))).collect();
        format!("export interface {name} {{\n{lines}}}")
    } else if let Some(variants) = variants(schema) {
        let lines: String = variants.iter().map(|it| format!("\n{}  | {}", comment(it, "  "), type_of(it))).collect();
        format!("export type {name} ={lines};")
    } else {
        format!("export type {name} = {};", type_of(schema))
    }
}

fn type_name(schema_name: &str) -> &str {
    match schema_name {
        // An alias has no schema of its own.
        _ if schema_name.starts_with("Result_of_") => "Outcome",
        // JavaScript has taken these two. The first is the name that serde writes as its tag.
        "function" => "ToolCall",
        "Function" => "FunctionCall",
        _ => schema_name,
    }
}

fn comment(schema: &Value, indent: &str) -> String {
    let Some(description) = schema["description"].as_str() else { return String::new() };
    // This one says what the text is once we have read it, not what the bridge must write.
    if schemars::schema_for!(Untrusted).get("description") == schema.get("description") {
        return String::new();
    }
    format!("{indent}/** {} */\n", description.replace('\n', " "))
}

fn variants(schema: &Value) -> Option<&Vec<Value>> {
    schema["oneOf"].as_array().or(schema["anyOf"].as_array())
}

/// Each as `name?: type`, with its schema.
fn fields(object: &Value) -> impl Iterator<Item = (String, &Value)> {
    object["properties"].as_object().into_iter().flatten().map(|(name, field)| {
        let is_required = object["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        let is_identifier = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let key = if is_identifier { name.clone() } else { format!("{name:?}") };
        let mark = if is_required { "" } else { "?" };
        (format!("{key}{mark}: {}", type_of(field)), field)
    })
}

fn type_of(schema: &Value) -> String {
    if let Some(path) = schema["$ref"].as_str() {
        type_name(path.trim_start_matches("#/$defs/")).to_owned()
    } else if let Some(constant) = schema.get("const") {
        constant.to_string()
    } else if let Some(words) = schema["enum"].as_array() {
        join(words, Value::to_string, " | ")
    } else if let Some(variants) = variants(schema) {
        join(variants, type_of, " | ")
    } else if let Some(kinds) = schema["type"].as_array() {
        join(kinds, |kind| type_of_kind(kind, schema), " | ")
    } else {
        type_of_kind(&schema["type"], schema)
    }
}

fn type_of_kind(kind: &Value, schema: &Value) -> String {
    match kind.as_str() {
        None => "unknown".to_owned(),
        Some("integer") => "number".to_owned(),
        Some("array") => match schema["prefixItems"].as_array() {
            Some(items) => format!("[{}]", join(items, type_of, ", ")),
            None => format!("Array<{}>", type_of(&schema["items"])),
        },
        Some("object") => {
            let fields: Vec<_> = fields(schema).map(|(text, _)| text).collect();
            if fields.is_empty() { "Record<string, never>".to_owned() } else { format!("{{ {} }}", fields.join("; ")) }
        }
        Some(primitive) => primitive.to_owned(),
    }
}

fn join(values: &[Value], show: impl Fn(&Value) -> String, separator: &str) -> String {
    values.iter().map(show).collect::<Vec<_>>().join(separator)
}
