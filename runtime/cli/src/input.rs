//! What several commands read: a prompt, a folder, a file, and a yes or no.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::path::Path;

use lemon_omp_input::task_file::WrittenTasks;
use lemon_omp_protocol::api::{Folder, Prompt, failure};
use lemon_omp_settings::options::absolute_folder;

use crate::exit::{CommandError, CommandResult};
use crate::screen::Screen;

pub fn folder(path: &Path) -> CommandResult<Folder> {
    absolute_folder(path).map_err(CommandError::Usage)
}

/// Fails with `refusal` unless a person at the terminal says yes. With `--json` nobody is asked.
pub fn confirm(screen: Screen, question: &str, refusal: &str) -> CommandResult<()> {
    if screen.json || !is_answered_yes(question) {
        return Err(failure(refusal).hint("answer yes on a terminal, or add --yes").into());
    }
    Ok(())
}

fn is_answered_yes(question: &str) -> bool {
    if !std::io::stdin().is_terminal() || write!(std::io::stderr(), "{question} [y/N] ").is_err() {
        return false;
    }
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer).is_err() {
        return false;
    }
    matches!(&*answer.trim().to_lowercase(), "y" | "yes")
}

/// The words joined by blanks, or stdin for a lone `-`.
pub fn text(words: &[String]) -> CommandResult<String> {
    if words != ["-"] {
        return Ok(words.join(" "));
    }
    Ok(read_text(std::io::stdin(), "stdin")?.replace("\r\n", "\n").trim_end().to_owned())
}

pub fn prompt(words: &[String]) -> CommandResult<Prompt> {
    Prompt::try_from(text(words)?).map_err(|rule| CommandError::usage(format!("the prompt {rule}")))
}

/// Without a byte-order mark.
pub fn read_text(source: impl Read, name: &str) -> CommandResult<String> {
    const MAX_BYTES: u64 = 16 << 20;
    let mut bytes = Vec::new();
    source
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| CommandError::usage(format!("cannot read {name}: {error}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(CommandError::usage(format!("{name} holds more than {} MiB", MAX_BYTES >> 20)));
    }
    lemon_omp_input::text(bytes, name).map_err(CommandError::Usage)
}

/// `-` is stdin.
pub fn task_file(path: &Path) -> CommandResult<WrittenTasks> {
    let (name, text) = if path == "-" {
        ("stdin".to_owned(), read_text(std::io::stdin(), "stdin")?)
    } else {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| CommandError::usage(format!("cannot read {name}: {error}")))?;
        let text = read_text(file, &name)?;
        (name, text)
    };
    WrittenTasks::parse(&name, &text).map_err(CommandError::Usage)
}
