use serde_json::value::RawValue;

use crate::exit::CommandError;
use crate::input::read_text;
use crate::{CommandContext, CommandResult, Screen};

#[derive(clap::Args)]
pub struct CallArgs {
    /// Such as omp.sessions.list
    method: String,
    /// The parameters as a JSON object; `-` reads them from stdin
    #[arg(default_value = "{}", value_name = "JSON")]
    params: String,
}

impl CallArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let text = if self.params == "-" { read_text(std::io::stdin(), "stdin")? } else { self.params };
        // Through a tree, because a frame must be on one line.
        let params: serde_json::Value = serde_json::from_str(&text)
            .map_err(|error| CommandError::usage(format!("the parameters are not JSON: {error}")))?;
        let params = RawValue::from_string(params.to_string()).map_err(CommandError::usage)?;
        let result = context.connect().await?.call_json(&self.method, params).await?;
        Screen { json: true }.result(&result, |_| String::new())
    }
}
