//! The terminal panel. It draws only after something has happened.

mod approval;
mod drafts;
mod draw;
mod keys;
mod link;
mod markdown;
mod movement;
mod panel;
mod reload;
mod spans;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod view;
mod widgets;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crossterm::event::EventStream;
use futures_util::StreamExt;
use lemon_omp_client::Target;
use lemon_omp_protocol::api::{Result, failure};
use lemon_omp_settings::StateDir;
use lemon_omp_settings::options::absolute_folder;
use panel::{Overview, Panel, PanelUpdate, Updates};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use terminal::FullScreen;
use tokio::sync::mpsc;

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
        let (updates, update_receiver) = Updates::channel();
        let mut panel = Panel::new(target.clone(), client.clone(), cwd, updates.clone());
        panel.take_over(Overview::load(client.clone()).await?);
        tokio::spawn(link::keep(target, client, events, updates));
        let mut screen = FullScreen::enter().map_err(failure)?;
        event_loop(&mut screen, panel, update_receiver).await.map_err(failure)
    }
}

/// Nothing changes between a frame and the next key, so a key acts on what is on the screen.
async fn event_loop(
    screen: &mut FullScreen,
    mut panel: Panel,
    mut updates: mpsc::UnboundedReceiver<PanelUpdate>,
) -> io::Result<()> {
    let mut input = EventStream::new();
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    while !panel.is_closed {
        while let Ok(update) = updates.try_recv() {
            update(&mut panel);
        }
        panel.repair_selection();
        screen.draw(|frame| draw::panel(frame, &mut panel))?;
        let pause = panel.next_tick();
        tokio::select! {
            biased;
            _ = signals.next() => break,
            input = input.next() => match input.transpose()? {
                Some(input) => panel.input(input),
                None => break,
            },
            Some(update) = updates.recv() => update(&mut panel),
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
        }
    }
    Ok(())
}
