use lemon_omp_protocol::api::params::ListHosts;
use lemon_omp_protocol::api::{Host, HostState, counted};

use crate::format::{self, BAD, DIM, GOOD, WARN};
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult};

#[derive(clap::Args)]
pub struct HostsArgs {}

impl HostsArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let list = context.call(ListHosts {}).await?;
        let headings = ["HOST", "STATE", "OPEN", "SLOTS", "WORKSPACES", "LABELS"];
        let exit = context.screen.result(&list, |list| table(&headings, list.hosts.iter().map(row)));
        if list.queued > 0 {
            context.screen.note(&format!("{} in the fleet's queue", counted(list.queued as u64, "task")));
        }
        if let Some(problem) = &list.problem {
            context.screen.note(&format::paint(BAD, problem));
        }
        exit
    }
}

fn row(host: &Host) -> Vec<Cell> {
    let style = match host.state {
        HostState::Up => GOOD,
        HostState::Draining => WARN,
        HostState::Unreachable => BAD,
        HostState::Left => DIM,
    };
    let list = |items: Vec<String>| Cell::new(format::or_dash((!items.is_empty()).then(|| items.join(" "))));
    vec![
        Cell::new(host.name.as_deref().unwrap_or("this host")),
        Cell::new(host.state).style(style),
        Cell::number(host.open),
        Cell::number(host.slots),
        list(host.workspaces.iter().map(ToString::to_string).collect()),
        list(host.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()),
    ]
}
