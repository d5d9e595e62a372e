//! The terminal panel. It draws only after something has happened.

mod dialog;
mod draw;
mod keys;
mod panel;
mod text;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, EventStream};
use futures_util::StreamExt;
use lemon_omp_protocol::api::Result;
use panel::{Change, Panel};
use ratatui::DefaultTerminal;
use ratatui::style::Color;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use tokio::sync::mpsc;

use lemon_omp_client::{Events, Target};
use lemon_omp_protocol::api::failure;
use lemon_omp_settings::StateDir;
use lemon_omp_settings::options::absolute_folder;

const RECONNECT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Tui {
    /// Where new sessions work, and whose stored ones are found
    #[arg(long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
}

/// Dropping it gives the terminal back, also while a panic unwinds.
struct Screen(DefaultTerminal);

impl Screen {
    fn take() -> io::Result<Self> {
        let screen = Self(ratatui::try_init()?);
        crossterm::execute!(io::stdout(), EnableBracketedPaste).map(|()| screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = crossterm::execute!(io::stdout(), DisableBracketedPaste);
        // After a panic, ratatui's hook has done it; a second time would move the cursor back over the message.
        if !std::thread::panicking() {
            let _ = ratatui::try_restore();
        }
    }
}

impl Tui {
    pub async fn run(self, state_dir: &StateDir) -> Result<()> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Err(failure("the panel needs a terminal").hint("`lemon-omp list` prints the sessions"));
        }
        let cwd = absolute_folder(&self.cwd)?;
        let (target, (sender, events), (changer, changes)) =
            (Target::find(state_dir)?, mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let mut panel = Panel::new(target.reach(Some(&sender), drop).await?, cwd, changer);
        drop(sender);
        panel.reload().await?;
        let mut screen = Screen::take().map_err(failure)?;
        drive(&mut screen.0, panel, &target, events, changes).await.map_err(failure)
    }
}

async fn drive(
    terminal: &mut DefaultTerminal,
    mut panel: Panel,
    target: &Target,
    mut events: Events,
    mut changes: mpsc::UnboundedReceiver<Change>,
) -> io::Result<()> {
    let (mut input, mut signals) = (EventStream::new(), Signals::new([SIGTERM, SIGINT, SIGHUP])?);
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    while !panel.is_closed {
        while let Ok(event) = events.try_recv() {
            panel.hear(event);
        }
        panel.settle();
        terminal.draw(|frame| {
            draw::panel(frame, &mut panel);
            if !has_colour {
                frame
                    .buffer_mut()
                    .content
                    .iter_mut()
                    .for_each(|cell| _ = cell.set_fg(Color::Reset).set_bg(Color::Reset));
            }
        })?;
        let pause = if panel.is_online { panel.next_tick() } else { Some(RECONNECT) };
        tokio::select! {
            biased;
            _ = signals.next() => break,
            input = input.next() => match input.transpose()? {
                Some(input) => panel.input(input),
                None => break,
            },
            Some(change) = changes.recv() => change(&mut panel),
            event = events.recv(), if panel.is_online => match event {
                Some(event) => panel.hear(event),
                None => panel.is_online = false,
            },
            () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => if !panel.is_online {
                let (sender, fresh) = mpsc::unbounded_channel();
                if let Ok(Some(client)) = target.connect(Some(&sender)).await {
                    (panel.client, events) = (client, fresh);
                    panel.is_online = panel.reload().await.is_ok();
                }
            },
        }
    }
    Ok(())
}
