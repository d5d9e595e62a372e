//! The process that runs the operator's Lisp. The daemon starts it, and talks to it on stdin and stdout.
//!
//! One thread runs the interpreters, one reads the messages, and one is the watchdog.

mod interpreter;
mod jobs;
mod json;
mod manifest;
mod watchdog;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};

use interpreter::Interpreter;
use jobs::Jobs;
use lemon_omp_protocol::api::script::{FromScripts, Order, SETTINGS, ToScripts};
use watchdog::Watchdog;

/// Steel's compiler recurses on nested code.
const STACK_BYTES: usize = 64 << 20;

static WATCHDOG: LazyLock<Watchdog> = LazyLock::new(Watchdog::default);

#[derive(clap::Args)]
pub struct Host {
    /// Print the reference page instead
    #[arg(long)]
    reference: bool,
}

impl Host {
    pub fn run(self) -> io::Result<()> {
        if self.reference {
            return io::stdout().write_all(reference().map_err(io::Error::other)?.as_bytes());
        }
        // A script, or a program that it starts, must not get at the messages.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
        nix::unistd::dup2_stdin(File::open("/dev/null")?).and(nix::unistd::dup2_stdout(io::stderr()))?;
        let send = |message: &FromScripts| {
            let line = serde_json::to_string(message).unwrap_or_default() + "\n";
            let _ = output.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
        };
        std::panic::set_hook(Box::new(|panic| {
            watchdog::give_up(&format!("the interpreter crashed: {}", panic.payload_as_str().unwrap_or_default()))
        }));
        let (inbox, messages) = mpsc::channel();
        std::thread::scope(|threads| {
            threads.spawn(|| WATCHDOG.watch());
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(threads, || {
                    let mut jobs = Jobs::new(&send, &WATCHDOG);
                    messages.into_iter().for_each(|message| jobs.handle(message));
                })
                .unwrap_or_else(|error| watchdog::give_up(&error.to_string()));
            for message in BufReader::new(input).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
                match &message {
                    ToScripts::Ping => send(&FromScripts::Pong),
                    ToScripts::Order { job, order: Order::Cancel, .. } => WATCHDOG.set_cancelled(job, true),
                    _ => {}
                }
                let _ = inbox.send(message);
            }
            std::process::exit(0)
        })
    }
}

fn reference() -> Result<String, String> {
    #[derive(serde::Deserialize)]
    struct Doc {
        section: String,
        usage: String,
        doc: String,
    }
    let docs: Vec<Doc> =
        serde_json::from_value(Interpreter::new(&WATCHDOG)?.evaluate("%docs")?).map_err(|error| error.to_string())?;
    let mut page =
        "# Lisp reference\n\nThis page is generated from the doc strings. [Scripting](scripting.md) is the guide.\n"
            .to_owned();
    for section in docs.chunk_by(|one, other| one.section == other.section) {
        page += &format!("\n## {}\n", section[0].section);
        for Doc { usage, doc, .. } in section {
            page += &format!("\n### `{usage}`\n\n{}\n", doc.split_whitespace().collect::<Vec<_>>().join(" "));
        }
    }
    page += "\n## Settings\n\nChange one with `set!`. Where it is left at its default, omp's own setting applies.\n\n| name | default | |\n|---|---|---|\n";
    Ok(page + &SETTINGS.map(|(name, value, doc)| format!("| `{name}` | `{value}` | {doc} |\n")).concat())
}
