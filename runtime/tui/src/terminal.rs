//! Taking the terminal over, and giving it back.

use std::io;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use ratatui::style::Color;
use ratatui::{DefaultTerminal, Frame};

/// Dropping it gives the terminal back, also while a panic unwinds.
pub struct FullScreen {
    terminal: DefaultTerminal,
    has_colour: bool,
}

impl FullScreen {
    pub fn enter() -> io::Result<Self> {
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let screen = Self { terminal: ratatui::try_init()?, has_colour };
        crossterm::execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(|frame| {
            render(frame);
            if !self.has_colour {
                for cell in &mut frame.buffer_mut().content {
                    cell.set_fg(Color::Reset).set_bg(Color::Reset);
                }
            }
        })?;
        Ok(())
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        ignore_hangup(crossterm::execute!(io::stdout(), DisableBracketedPaste));
        // After a panic, ratatui's hook has done it; a second time would move the cursor back over the message.
        if !std::thread::panicking() {
            ignore_hangup(ratatui::try_restore());
        }
    }
}

/// A terminal that cannot be written to has hung up: there is nothing to restore, and nobody to tell.
fn ignore_hangup(_: io::Result<()>) {}
