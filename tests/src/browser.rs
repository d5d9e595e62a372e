//! Headless Chromium or Firefox, by way of `clients/browser.mjs`. Selectors are Playwright's.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::{World, installed, project};

pub struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    /// Chromium, logged in and at the board.
    pub fn visit(world: &World) -> Self {
        let mut browser = Self::launch(world, "chromium");
        browser.log_in(world);
        browser
    }

    pub fn launch(world: &World, program: &str) -> Self {
        let mut driver = Command::new("node");
        driver.arg(project().join("tests/clients/browser.mjs")).arg(installed("tests/clients/install", "node"));
        driver.arg(world.sh(&format!("command -v {program}")));
        let mut driver = driver.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver }
    }

    #[track_caller]
    pub fn log_in(&mut self, world: &World) -> &mut Self {
        self.step(json!(["open", world.cli(&["web"]).ok().stdout.trim()])).see("h1", "Board")
    }

    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        match serde_json::from_str::<Result<Value, String>>(&line).unwrap() {
            Ok(answer) => answer,
            Err(error) => panic!("{request}: {error}"),
        }
    }

    #[track_caller]
    pub fn step(&mut self, request: Value) -> &mut Self {
        self.ask(request);
        self
    }

    #[track_caller]
    pub fn go(&mut self, path: &str) -> &mut Self {
        let origin = self.evaluate("location.origin");
        self.step(json!(["open", format!("{}{path}", origin.as_str().unwrap())]))
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) -> &mut Self {
        self.step(json!(["click", selector]))
    }

    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) -> &mut Self {
        self.step(json!(["fill", selector, text]))
    }

    /// Waits for it.
    #[track_caller]
    pub fn see(&mut self, selector: &str, text: &str) -> &mut Self {
        self.step(json!(["see", selector, text]))
    }

    /// Waits until it is gone.
    #[track_caller]
    pub fn miss(&mut self, selector: &str) -> &mut Self {
        self.step(json!(["miss", selector]))
    }

    #[track_caller]
    pub fn press(&mut self, key: &str) -> &mut Self {
        self.step(json!(["press", key]))
    }

    /// Presses Tab until it has the focus, and then `key`.
    #[track_caller]
    pub fn press_on(&mut self, selector: &str, key: &str) -> &mut Self {
        self.step(json!(["tabTo", selector])).press(key)
    }

    /// Asserts what an expression gives now.
    #[track_caller]
    pub fn has(&mut self, code: &str, expected: Value) -> &mut Self {
        assert_eq!(self.evaluate(code), expected, "{code}");
        self
    }

    #[track_caller]
    pub fn evaluate(&mut self, code: &str) -> Value {
        self.ask(json!(["evaluate", code]))
    }

    /// On a dark phone and a light desk: no serious finding of axe, no error in a script, and no sideways scrolling.
    /// With `SCREENSHOTS` set to a folder, each is saved there.
    #[track_caller]
    pub fn audit(&mut self, name: &str) -> &mut Self {
        for (width, scheme) in [(375, "dark"), (1200, "light")] {
            self.ask(json!(["look", width, 760, scheme]));
            if let Some(folder) = std::env::var_os("SCREENSHOTS") {
                self.ask(json!(["picture", Path::new(&folder).join(format!("{name}-{scheme}.png")), true]));
            }
            assert_eq!(self.ask(json!(["audit"])), json!([]), "{name}, {scheme}");
        }
        self
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` closes its stdin, which ends it.
        let _ = self.driver.wait();
    }
}
