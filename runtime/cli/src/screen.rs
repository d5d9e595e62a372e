//! All that a command prints. Colour is dropped where the stream is no terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::Slug;
use serde::Serialize;

use crate::exit::{CommandError, CommandResult, ExitStatus};
use crate::hints;

#[derive(Clone, Copy)]
pub struct Screen {
    pub json: bool,
}

impl Screen {
    /// An operation's result: as JSON, or as the lines that `describe` makes of it.
    pub fn result<T: Serialize>(self, result: &T, describe: impl FnOnce(&T) -> String) -> CommandResult {
        let text = if self.json { serde_json::to_string(result).map_err(io::Error::from)? } else { describe(result) };
        if !text.is_empty() {
            self.write(&(text + "\n"))?;
        }
        Ok(ExitStatus::Done)
    }

    /// Like [`result`](Self::result), where the exit status matters even if nobody reads the text.
    pub fn verdict<T: Serialize>(
        self,
        exit: ExitStatus,
        result: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> CommandResult {
        match self.result(result, describe) {
            Ok(_) | Err(CommandError::ClosedPipe) => Ok(exit),
            failed => failed,
        }
    }

    pub fn write(self, text: &str) -> CommandResult<()> {
        if self.json { self.write_raw(text) } else { emit(anstream::stdout().lock(), text) }
    }

    /// With no escape sequence taken out, for a program to read.
    pub fn write_raw(self, text: &str) -> CommandResult<()> {
        emit(io::stdout().lock(), text)
    }

    /// A line on stderr for a person, which `--json` does without.
    pub fn note(self, text: &str) {
        if !self.json && !text.is_empty() {
            print_to_stderr(text);
        }
    }

    pub fn warn(self, text: impl Display) {
        self.note(&format::paint(format::WARN, text));
    }

    /// A note that says what else could be done.
    pub fn remark(self, text: impl Display) {
        self.note(&format::dim(text));
    }

    pub fn note_unreachable(self, hosts: &[Slug]) {
        if !hosts.is_empty() {
            self.warn(phrases::unreachable(hosts));
        }
    }

    pub fn conclude(self, outcome: CommandResult) -> ExitCode {
        let (exit, error) = match outcome {
            Ok(exit) => return exit.into(),
            Err(CommandError::ClosedPipe) => return ExitStatus::Done.into(),
            Err(CommandError::Usage(error)) => (ExitStatus::Usage, error),
            Err(CommandError::Failed(error)) => (ExitStatus::for_code(error.code()), error),
        };
        let text = if self.json {
            serde_json::json!({"ok": false, "error": hints::reworded(&error)}).to_string()
        } else {
            hints::describe(&error)
        };
        print_to_stderr(&text);
        exit.into()
    }
}

fn emit(mut stream: impl Write, text: &str) -> CommandResult<()> {
    stream.write_all(text.as_bytes())?;
    stream.flush()?;
    Ok(())
}

/// A line for a person, with or without `--json`.
pub fn print_to_stderr(text: &str) {
    ignore_closed_stream(anstream::stderr().lock().write_all(format!("{text}\n").as_bytes()));
}

/// As it is, for prompts and for moving the cursor.
pub fn write_to_stderr(text: &str) {
    ignore_closed_stream(io::stderr().write_all(text.as_bytes()));
}

/// A message that cannot be written cannot be reported either, and must not cut short what the command has still to
/// clean up.
fn ignore_closed_stream(_: io::Result<()>) {}

/// clap also gives `--help` and `--version` as errors, which are those that it does not print on stderr.
pub fn refuse_usage(error: &clap::Error) -> ExitCode {
    let is_mistake = error.use_stderr();
    let wants_json = std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    if is_mistake && wants_json {
        let text = error.render().to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim_end();
        return Screen { json: true }.conclude(Err(CommandError::usage(cause)));
    }
    ignore_closed_stream(error.print());
    if is_mistake { ExitStatus::Usage.into() } else { ExitStatus::Done.into() }
}
