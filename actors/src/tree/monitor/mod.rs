//! The monitor does the rounds: it samples each worker's processes, and lets old details expire.
//!
//! It owns nothing, so it is a supervised loop and no actor. With no worker it wakes once a day. Its crash costs one round.

mod retention;
mod sampling;

use std::sync::Arc;

use super::actor::Part;
use super::board::Board;
use super::ledger::Ledger;
use super::settings::Settings;
use crate::host::Config;

#[derive(Clone)]
pub struct Arguments {
    pub config: Arc<Config>,
    pub settings: Settings,
    pub board: Board,
    pub ledger: Ledger,
}

pub fn part(arguments: Arguments) -> Part {
    Part::supervised_loop("monitor", move || run(arguments.clone()))
}

async fn run(arguments: Arguments) {
    tokio::join!(sampling::run(&arguments.board), retention::run(&arguments));
}
