//! What a task does not say comes from the command line.

use std::path::Path;

use lemon_omp_protocol::api::params::Start;
use lemon_omp_protocol::api::{Class, Folder, Result, failure, parse_params};
use lemon_omp_settings::options::{PlacementArgs, SessionArgs};
use lemon_omp_settings::value;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::CommandResult;
use crate::input::folder;

pub struct Defaults<'a> {
    options: &'a SessionArgs,
    placement: &'a PlacementArgs,
    cwd: Folder,
}

impl<'a> Defaults<'a> {
    pub fn new(options: &'a SessionArgs, placement: &'a PlacementArgs) -> CommandResult<Self> {
        Ok(Self { options, placement, cwd: folder(&options.cwd)? })
    }

    /// A written task as parameters, with its place filled in.
    pub fn read<T: DeserializeOwned>(&self, task: Value) -> Result<T> {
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

    pub fn complete(&self, task: Start) -> Start {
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
