use lemon_omp_protocol::api::wire::{WEB_LINK, WebLink};
use serde_json::value::to_raw_value;

use crate::{Context, Outcome, format};

#[derive(clap::Args)]
pub struct Web {}

impl Web {
    pub async fn run(self, context: &Context) -> Outcome {
        let nothing = to_raw_value(&serde_json::Map::new()).map_err(std::io::Error::from)?;
        let answer = context.connect().await?.call_json(WEB_LINK, nothing).await?;
        let link: WebLink = serde_json::from_str(answer.get()).map_err(std::io::Error::from)?;
        let exit = context.screen.result(&link, |link| link.url.clone());
        context.screen.note(&format::dim("it works once, within ten minutes"));
        exit
    }
}
