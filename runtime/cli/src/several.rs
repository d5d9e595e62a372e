//! One operation on each of several sessions, where a refusal of one does not stop the others.

use lemon_omp_protocol::api::{Result, SessionRef};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{CommandResult, ExitStatus, Screen, hints};

/// Prints `{results: [{id, …} or {id, error}]}`, or the text of each result on stdout and each error on stderr.
pub fn report<T: Serialize>(
    screen: Screen,
    outcomes: &[(SessionRef, Result<T>)],
    describe: impl Fn(&SessionRef, &T) -> String,
) -> CommandResult {
    let errors: Vec<_> = outcomes.iter().filter_map(|(id, outcome)| Some((id, outcome.as_ref().err()?))).collect();
    let exit = errors.iter().map(|(_, error)| ExitStatus::for_code(error.code())).max().unwrap_or(ExitStatus::Done);
    let results: Vec<_> = outcomes.iter().map(|(id, outcome)| to_json(id, outcome)).collect();
    let printed = screen.verdict(exit, &json!({"results": results}), |_| {
        let texts = outcomes.iter().filter_map(|(id, outcome)| Some(describe(id, outcome.as_ref().ok()?)));
        texts.collect::<Vec<_>>().join("\n")
    });
    for (id, error) in errors {
        screen.note(&format!("{id}: {}", hints::describe(error)));
    }
    printed
}

fn to_json<T: Serialize>(id: &SessionRef, outcome: &Result<T>) -> Value {
    let mut entry = match outcome {
        Ok(result) => json!(result),
        Err(error) => json!({"error": hints::reworded(error)}),
    };
    entry["id"] = json!(id);
    entry
}
