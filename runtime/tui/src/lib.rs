//! The terminal panel. It draws only after something has happened.

mod approval;
mod draw;
mod keys;
mod movement;
mod panel;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod widgets;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use crossterm::event::EventStream;
use futures_util::StreamExt;
use lemon_omp_client::{EventReceiver, Target};
use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings::StateDir;
use lemon_omp_settings::options::absolute_folder;
use panel::{Panel, PanelUpdate};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use terminal::FullScreen;
use tokio::sync::mpsc;

const RECONNECT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct TuiArgs {
    /// Where new sessions work, and whose stored ones are found
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
}

impl TuiArgs {
    pub async fn run(self, state_dir: &StateDir) -> Result<()> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(failure("the panel needs a terminal").hint("`lemon-omp list` prints the sessions"));
        }
        let cwd = absolute_folder(&self.cwd)?;
        let target = Target::find(state_dir)?;
        let (event_sender, events) = mpsc::unbounded_channel();
        let client = target.connect_or_start(Some(&event_sender), |_pid| {}).await?;
        // The events must end with the connection.
        drop(event_sender);
        let (update_sender, updates) = mpsc::unbounded_channel();
        let mut panel = Panel::new(client, cwd, update_sender);
        panel.reload().await?;
        let mut screen = FullScreen::enter().map_err(failure)?;
        event_loop(&mut screen, panel, &target, events, updates).await.map_err(failure)
    }
}

async fn event_loop(
    screen: &mut FullScreen,
    mut panel: Panel,
    target: &Target,
    mut events: EventReceiver,
    mut updates: mpsc::UnboundedReceiver<PanelUpdate>,
) -> io::Result<()> {
    let mut input = EventStream::new();
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    while !panel.is_closed {
        while let Ok(event) = events.try_recv() {
            panel.apply(event);
        }
        panel.repair_selection();
        screen.draw(|frame| draw::panel(frame, &mut panel))?;
        let pause = if panel.is_online { panel.next_tick() } else { Some(RECONNECT) };
        tokio::select! {
            biased;
            _ = signals.next() => break,
            input = input.next() => match input.transpose()? {
                Some(input) => panel.input(input),
                None => break,
            },
            Some(update) = updates.recv() => update(&mut panel),
            event = events.recv(), if panel.is_online => match event {
                Some(event) => panel.apply(event),
                None => panel.is_online = false,
            },
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => if !panel.is_online {
                reconnect(&mut panel, target, &mut events).await;
            },
        }
    }
    Ok(())
}

/// If it fails, the panel stays offline, says so, and tries again.
async fn reconnect(panel: &mut Panel, target: &Target, events: &mut EventReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let Ok(Some(client)) = target.connect(Some(&sender)).await else { return };
    panel.client = client;
    *events = receiver;
    panel.is_online = panel.reload().await.is_ok();
}
