//! The panel in a tmux server of its own.

use std::time::{Duration, Instant};

use crate::{PATIENCE, Ran, World, built};

pub struct Tmux<'a>(&'a World);

impl<'a> Tmux<'a> {
    /// At 80 by 24. When the panel has ended, the pane shows the terminal's modes.
    pub fn open(world: &'a World, arguments: &str) -> Self {
        world.cli(&["list"]).ok();
        let (tmux, line) = (
            Self(world),
            format!("'{}' tui {arguments}; echo \"ended $?\"; stty -a; read -r _", built("lemon-omp").display()),
        );
        tmux.run(&["new-session", "-d", "-x", "80", "-y", "24", &line]);
        tmux.see("? help");
        tmux
    }

    fn command(&self) -> std::process::Command {
        let mut tmux = self.0.program("tmux");
        tmux.env("LANG", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.root().join("tmux"));
        tmux
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        Ran::from(self.command().args(arguments).output().unwrap()).ok().stdout
    }

    /// By tmux's names, with blanks between them.
    pub fn press(&self, keys: &str) -> &Self {
        self.run(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
        self
    }

    pub fn write(&self, text: &str) -> &Self {
        self.run(&["send-keys", "-l", text]);
        self
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    /// Waits until the panel has drawn itself at this size.
    #[track_caller]
    pub fn resize(&self, columns: usize, lines: usize) -> &Self {
        self.run(&["resize-window", "-x", &columns.to_string(), "-y", &lines.to_string()]);
        self.until("it is drawn anew", |screen| {
            screen.lines().next().is_some_and(|top| top.ends_with('╮') && top.chars().count() == columns)
        })
    }

    /// Waits for it.
    #[track_caller]
    pub fn see(&self, text: &str) -> &Self {
        self.until(&format!("{text:?} is on the screen"), |screen| screen.contains(text))
    }

    /// Waits until it is gone.
    #[track_caller]
    pub fn miss(&self, text: &str) -> &Self {
        self.until(&format!("{text:?} is off the screen"), |screen| !screen.contains(text))
    }

    /// Waits for a line that has all of these.
    #[track_caller]
    pub fn see_line(&self, parts: &[&str]) -> &Self {
        self.until(&format!("a line has {parts:?}"), |screen| {
            screen.lines().any(|line| parts.iter().all(|part| line.contains(part)))
        })
    }

    /// Selects the card that a search for these words finds first, and shows the whole board again.
    #[track_caller]
    pub fn select(&self, words: &str) -> &Self {
        self.see(words).press("/").write(words).see(&format!("search: {words}")).see_line(&["›", words]);
        self.press("Escape").miss("search:")
    }

    #[track_caller]
    fn until(&self, what: &str, fits: impl Fn(&str) -> bool) -> &Self {
        let began = Instant::now();
        loop {
            let screen = self.screen();
            if fits(&screen) {
                println!("{screen}");
                return self;
            }
            assert!(began.elapsed() < PATIENCE, "it never happened: {what}\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
