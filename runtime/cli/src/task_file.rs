//! The file that `start-many --tasks` reads.

use std::fs::File;
use std::path::Path;

use lemon_omp_protocol::api::Class;
use serde_json::{Map, Value};

use crate::exit::{CommandError, CommandResult};
use crate::input::read_text;

const HINT: &str =
    r#"write [{"prompt": "…"}, …], or one {"prompt": "…"} to a line, with straight quotes and no comments"#;

/// `-` is stdin.
pub fn read(path: &Path) -> CommandResult<Vec<Value>> {
    let name = path.display().to_string();
    let text = if name == "-" {
        read_text(std::io::stdin(), "stdin")?
    } else {
        let file = File::open(path).map_err(|error| CommandError::usage(format!("cannot read {name}: {error}")))?;
        read_text(file, &name)?
    };
    let not_json = |error| Class::InvalidParams.error(format!("{name} is not JSON: {error}")).hint(HINT);
    let tasks = parse(&text).map_err(|error| CommandError::Usage(not_json(error)))?;
    if tasks.is_empty() {
        return Err(CommandError::usage(format!("{name} holds no task")));
    }
    Ok(tasks)
}

/// A list of tasks, an object that holds one as `tasks`, or one task after another.
pub fn parse(text: &str) -> serde_json::Result<Vec<Value>> {
    let mut tasks = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        match value? {
            Value::Array(list) => tasks.extend(list),
            Value::Object(mut batch) if let Some(Value::Array(list)) = batch.get("tasks").cloned() => {
                // The batch's other keys, such as `isolate`, are its tasks' defaults.
                batch.remove("tasks");
                tasks.extend(list.into_iter().map(|task| with_defaults(task, &batch)));
            }
            task => tasks.push(task),
        }
    }
    Ok(tasks)
}

fn with_defaults(task: Value, defaults: &Map<String, Value>) -> Value {
    let mut fields = defaults.clone();
    match task {
        Value::Object(own) => fields.extend(own),
        prompt => {
            fields.insert("prompt".to_owned(), prompt);
        }
    }
    fields.into()
}
