//! Makes a confined omp choose its model only once it has the gateway's list.
//!
//! omp reads `--model` before it loads any extension. It would take a model of its catalog that merely has a like name,
//! or fail. But it waits where the selector is the name of a role whose first choice is missing. So we add that role.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::api::Thinking;
use crate::host::places;

const MISSING_MODEL: &str = "no-such-provider/no-such-model";

#[derive(Default, Serialize, Deserialize)]
struct Settings {
    #[serde(rename = "modelRoles")]
    roles: Option<Map<String, Value>>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// `agent_dir` is the private one, whose settings are JSON. It blocks.
pub(super) fn defer(agent_dir: &Path, selector: &str) -> io::Result<()> {
    let file = places::settings_file(agent_dir);
    let mut settings = if file.exists() { serde_json::from_slice(&fs::read(&file)?)? } else { Settings::default() };
    let name = without_thinking(selector);
    settings.roles.get_or_insert_default().entry(name).or_insert(format!("{MISSING_MODEL},{name}").into());
    fs::write(file, serde_json::to_vec(&settings)?)
}

fn without_thinking(selector: &str) -> &str {
    match selector.rsplit_once(':') {
        Some((name, level)) if level.parse::<Thinking>().is_ok() => name,
        _ => selector,
    }
}
