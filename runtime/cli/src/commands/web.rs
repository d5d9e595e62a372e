use lemon_omp_protocol::api::wire::{WEB_LINK, WebLink};
use serde_json::value::to_raw_value;

use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct WebArgs {}

impl WebArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let nothing = to_raw_value(&serde_json::Map::new()).map_err(std::io::Error::from)?;
        let answer = context.connect().await?.call_json(WEB_LINK, nothing).await?;
        let link: WebLink = serde_json::from_str(answer.get()).map_err(std::io::Error::from)?;
        let exit = context.screen.result(&link, |link| link.url.clone());
        context.screen.remark("it works once, within ten minutes");
        exit
    }
}
