//! What a task does not say comes from the flags, or from the form.

use std::path::Path;

use lemon_omp_protocol::api::params::{NewTask, Start};
use lemon_omp_protocol::api::{Class, Folder, Result, failure, parse_params};
use lemon_omp_settings::options::{PlacementArgs, SessionArgs, TaskArgs, absolute_folder};
use lemon_omp_settings::value;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub struct Defaults<'a> {
    options: &'a SessionArgs,
    placement: &'a PlacementArgs,
    cwd: Folder,
}

impl<'a> Defaults<'a> {
    pub fn new(options: &'a SessionArgs, placement: &'a PlacementArgs) -> Result<Self> {
        Ok(Self { options, placement, cwd: absolute_folder(&options.cwd)? })
    }

    pub fn start(&self, written: Value) -> Result<Start> {
        Ok(self.complete(self.read(written)?))
    }

    pub fn task(&self, written: Value, usual: &TaskArgs) -> Result<NewTask> {
        let task: NewTask = self.read(in_wire_form(written)?)?;
        let common = NewTask::from(self.complete(task.to_start()));
        Ok(NewTask {
            name: task.name.or(usual.name.clone()),
            check: task.check.or(usual.check.clone()),
            repairs: task.repairs.or(usual.repairs),
            after: task.after.or((!usual.after.is_empty()).then(|| usual.after.clone())),
            ..common
        })
    }

    /// A written task as parameters, with its place filled in.
    fn read<T: DeserializeOwned>(&self, task: Value) -> Result<T> {
        let mut fields = match task {
            Value::Object(fields) => fields,
            Value::String(_) => Map::from_iter([("prompt".to_owned(), task)]),
            _ => {
                let rule = "a task must be a prompt in quotes, or an object with a \"prompt\"";
                return Err(Class::InvalidParams.error(rule));
            }
        };
        self.complete_place(&mut fields)?;
        parse_params(&serde_json::value::to_raw_value(&fields).map_err(failure)?)
    }

    fn complete(&self, task: Start) -> Start {
        let options = self.options;
        // A base implies isolation, so a task that declines that gets none.
        let usual_base = if task.isolate == Some(false) { None } else { options.base.clone() };
        Start {
            base: task.base.or(usual_base),
            model: task.model.or(options.model.clone()),
            thinking: task.thinking.or(options.thinking),
            approval_mode: task.approval_mode.or(options.approval_mode),
            fallback_model: task.fallback_model.or(options.fallback_model.clone()),
            budget: Some(task.budget.unwrap_or_default().or(options.budget.to_budget())),
            ..task
        }
    }

    fn complete_place(&self, fields: &mut Map<String, Value>) -> Result<()> {
        match fields.get("cwd") {
            None | Some(Value::Null) => {
                fields.entry("workspace").or_insert(json!(self.placement.workspace));
                fields.entry("on").or_insert(json!(self.placement.on));
                fields.entry("labels").or_insert(json!(self.placement.labels()));
                if fields.get("workspace").is_none_or(Value::is_null) {
                    fields.insert("cwd".to_owned(), json!(self.cwd));
                }
            }
            Some(Value::String(own)) => {
                let absolute = value::absolute(own.as_ref(), Path::new(&*self.cwd))
                    .map_err(|cause| Class::InvalidParams.error(format!("cwd: {cause}")).field("cwd"))?;
                fields.insert("cwd".to_owned(), json!(absolute));
            }
            // Reading the task refuses it.
            Some(_) => {}
        }
        Ok(())
    }
}

/// A file may give `after` as one name, and may have been written for `start-many --isolate --queue`.
fn in_wire_form(mut task: Value) -> Result<Value> {
    let Some(fields) = task.as_object_mut() else { return Ok(task) };
    if let Some(after) = fields.get_mut("after").filter(|after| after.is_string()) {
        *after = json!([after.take()]);
    }
    for key in ["isolate", "queue"] {
        if fields.remove(key).is_some_and(|value| !matches!(value, Value::Bool(true) | Value::Null)) {
            let error =
                Class::InvalidParams.error(format!("a task is always isolated and queued, so {key} must be true"));
            return Err(error.field(key).hint("leave it out, or use `lemon-omp start-many`"));
        }
    }
    Ok(task)
}
