//! Reading a caller's parameters, and saying which one is at fault.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_path_to_error::{Path, Segment};

use super::{Class, Error, Result};

/// A missing key or a wrong type is a bad request; a bad value is a bad parameter, except that Lemon counts an
/// unknown `decision` as a bad request.
pub fn parse_params<T: DeserializeOwned>(json: &RawValue) -> Result<T> {
    // By way of a tree, so that messages hold no line and column of text that the caller never saw.
    let tree: Map<_, _> = serde_json::from_str(json.get())
        .map_err(|error| Class::InvalidRequest.error(format!("the parameters must be a JSON object: {error}")))?;
    serde_path_to_error::deserialize(Value::Object(tree)).map_err(|fault| {
        let error = refusal(&fault.inner().to_string(), innermost_key(fault.path()));
        match task_index(fault.path()) {
            Some(index) => error.in_task(index),
            None => error,
        }
    })
}

fn refusal(cause: &str, field: Option<&str>) -> Error {
    if cause.starts_with("missing field") {
        return Class::InvalidRequest.error(cause);
    }
    let is_malformed = cause.starts_with("invalid type") || field == Some("decision");
    let class = if is_malformed { Class::InvalidRequest } else { Class::InvalidParams };
    match field {
        Some(field) => class.error(format!("{field}: {cause}")).field(field),
        None => class.error(cause),
    }
}

fn innermost_key(path: &Path) -> Option<&str> {
    path.iter().rev().find_map(|segment| match segment {
        Segment::Map { key } => Some(key.as_str()),
        _ => None,
    })
}

/// Where the fault is in one task of a batch.
fn task_index(path: &Path) -> Option<usize> {
    let segments: Vec<_> = path.iter().collect();
    match segments[..] {
        [Segment::Map { key }, Segment::Seq { index }, ..] if key == "tasks" => Some(*index),
        _ => None,
    }
}
