//! The reference page, made from the doc strings.

use lemon_omp_protocol::api::script::SETTINGS;

use crate::interpreter::Interpreter;
use crate::watchdog::Watchdog;

const INTRODUCTION: &str =
    "# Lisp reference\n\nThis page is generated from the doc strings. [Scripting](scripting.md) is the guide.\n";

#[derive(serde::Deserialize)]
struct DocString {
    section: String,
    usage: String,
    doc: String,
}

pub fn page(watchdog: &'static Watchdog) -> Result<String, String> {
    let docs = Interpreter::new(watchdog)?.evaluate("%docs")?;
    let docs: Vec<DocString> = serde_json::from_value(docs).map_err(|error| error.to_string())?;
    let mut page = INTRODUCTION.to_owned();
    for section in docs.chunk_by(|one, other| one.section == other.section) {
        page += &format!("\n## {}\n", section[0].section);
        for DocString { usage, doc, .. } in section {
            let words: Vec<_> = doc.split_whitespace().collect();
            page += &format!("\n### `{usage}`\n\n{}\n", words.join(" "));
        }
    }
    page += "\n## Settings\n\nChange one with `set!`. Where it is left at its default, omp's own setting applies.\n";
    page += "\n| name | default | |\n|---|---|---|\n";
    for (name, value, doc) in SETTINGS {
        page += &format!("| `{name}` | `{value}` | {doc} |\n");
    }
    Ok(page)
}
