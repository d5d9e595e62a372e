//! Headless Chromium, by way of `clients/browser.mjs`. Selectors are Playwright's.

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
    /// Logged in, and at the list of sessions.
    pub fn visit(world: &World) -> Self {
        let mut driver = Command::new("node");
        driver.arg(project().join("tests/clients/browser.mjs")).arg(installed("tests/clients/install", "node"));
        let mut driver =
            driver.arg(world.sh("command -v chromium")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut browser = Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver };
        assert_eq!(browser.ask(json!(["open", world.cli(&["web"]).ok().stdout.trim()])), 200);
        browser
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
