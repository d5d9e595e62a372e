//! Tasks in JSON or JSON Lines.

use serde_json::{Map, Value};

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
