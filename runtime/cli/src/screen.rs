//! All that a command prints, and how it exits. Colour is dropped where the stream is no terminal.

use std::io::{self, Write};
use std::process::ExitCode;

use lemon_omp_protocol::api::{Class, Code, Error, Slug, Snapshot, TurnOutcome};
use serde::Serialize;

use super::format;

pub const EXIT_STATUSES: &str =
    "Exit status: 0 done, 1 failed, 2 bad usage, 3 outcome unknown, 4 turn aborted, 124 the wait timed out.";

/// In rising order of what a script most needs to hear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    Aborted,
    Failed,
    Usage,
    TimedOut,
    OutcomeUnknown,
}

impl Exit {
    pub fn after(session: &Snapshot) -> Self {
        match session.outcome().filter(|_| !session.status.is_busy()) {
            None | Some(TurnOutcome::Completed) => Self::Done,
            Some(TurnOutcome::Error) => Self::Failed,
            Some(TurnOutcome::Aborted) => Self::Aborted,
        }
    }

    pub fn for_code(code: Option<Code>) -> Self {
        if code == Some(Code::OutcomeUnknown) { Self::OutcomeUnknown } else { Self::Failed }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::OutcomeUnknown => 3,
            Exit::Aborted => 4,
            Exit::TimedOut => 124,
        })
    }
}

pub enum Fault {
    Failed(Error),
    Usage(Error),
    /// Whoever read our output has had enough.
    ClosedPipe,
}

impl Fault {
    pub fn usage(message: impl std::fmt::Display) -> Self {
        Self::Usage(Class::InvalidParams.error(message))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::ClosedPipe
        } else {
            Self::Failed(Class::OperationFailed.error(error))
        }
    }
}

pub type Outcome<T = Exit> = Result<T, Fault>;

#[derive(Clone, Copy)]
pub struct Screen {
    pub json: bool,
}

impl Screen {
    /// An operation's result: as JSON, or as the lines that `describe` makes of it.
    pub fn result<T: Serialize>(self, result: &T, describe: impl FnOnce(&T) -> String) -> Outcome {
        let text = if self.json { serde_json::to_string(result).map_err(io::Error::from)? } else { describe(result) };
        if !text.is_empty() {
            self.write(&(text + "\n"))?;
        }
        Ok(Exit::Done)
    }

    /// Like [`result`](Self::result), where the exit status matters even if nobody reads the text.
    pub fn verdict<T: Serialize>(self, exit: Exit, result: &T, describe: impl FnOnce(&T) -> String) -> Outcome {
        match self.result(result, describe) {
            Ok(_) | Err(Fault::ClosedPipe) => Ok(exit),
            failed => failed,
        }
    }

    pub fn write(self, text: &str) -> Outcome<()> {
        match self.json {
            true => self.write_raw(text),
            false => emit(anstream::stdout().lock(), text),
        }
    }

    /// With no escape sequence taken out, for a program to read.
    pub fn write_raw(self, text: &str) -> Outcome<()> {
        emit(io::stdout().lock(), text)
    }

    /// A line on stderr for a person, which `--json` does without.
    pub fn note(self, text: &str) {
        if !self.json && !text.is_empty() {
            aside(text);
        }
    }

    pub fn note_unreachable(self, hosts: &[Slug]) {
        if !hosts.is_empty() {
            self.note(&format::paint(format::WARN, lemon_omp_present::phrases::unreachable(hosts)));
        }
    }

    pub fn conclude(self, outcome: Outcome) -> ExitCode {
        let (exit, error) = match outcome {
            Ok(exit) => return exit.into(),
            Err(Fault::ClosedPipe) => return Exit::Done.into(),
            Err(Fault::Usage(error)) => (Exit::Usage, error),
            Err(Fault::Failed(error)) => (Exit::for_code(error.code()), error),
        };
        aside(&if self.json {
            serde_json::json!({"ok": false, "error": error}).to_string()
        } else {
            format::error(&error)
        });
        exit.into()
    }
}

fn emit(mut stream: impl Write, text: &str) -> Outcome<()> {
    Ok(stream.write_all(text.as_bytes()).and_then(|()| stream.flush())?)
}

/// A line on stderr. Its failure must not cut short whatever the command has still to clean up.
pub fn aside(text: &str) {
    let _ = emit(anstream::stderr().lock(), &format!("{text}\n"));
}

pub fn refuse_usage(error: &clap::Error) -> ExitCode {
    if error.use_stderr() && std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        let text = error.render().to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().trim_end();
        return Screen { json: true }.conclude(Err(Fault::usage(cause)));
    }
    let _ = error.print();
    if error.use_stderr() { Exit::Usage.into() } else { Exit::Done.into() }
}
