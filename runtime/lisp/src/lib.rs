//! The process that runs the operator's Lisp. The daemon starts it, and talks to it on stdin and stdout.
//!
//! One thread runs the interpreters, one reads the messages, and one is the watchdog.

mod interpreter;
mod jobs;
mod json;
mod manifest;
mod reference;
mod source_map;
mod watchdog;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};

use jobs::JobRunner;
use lemon_omp_protocol::api::script::{FromScripts, Order, ToScripts};
use watchdog::Watchdog;

/// Steel's compiler recurses on nested code.
const STACK_BYTES: usize = 64 << 20;

static WATCHDOG: LazyLock<Watchdog> = LazyLock::new(Watchdog::default);

#[derive(clap::Args)]
pub struct LispHostArgs {
    /// Print the reference page instead
    #[arg(long)]
    reference: bool,
}

impl LispHostArgs {
    pub fn run(self) -> io::Result<()> {
        if self.reference {
            let page = reference::page(&WATCHDOG).map_err(io::Error::other)?;
            return io::stdout().write_all(page.as_bytes());
        }
        // A script, or a program that it starts, must not get at the messages.
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let output = Mutex::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
        nix::unistd::dup2_stdin(File::open("/dev/null")?)?;
        nix::unistd::dup2_stdout(io::stderr())?;
        std::panic::set_hook(Box::new(|panic| {
            watchdog::give_up(&format!("the interpreter crashed: {}", panic.payload_as_str().unwrap_or_default()))
        }));

        let (inbox, messages) = mpsc::channel();
        std::thread::scope(|threads| {
            threads.spawn(|| WATCHDOG.watch());
            let interpreters = std::thread::Builder::new().stack_size(STACK_BYTES);
            if let Err(error) = interpreters.spawn_scoped(threads, || run_jobs(messages, &output)) {
                watchdog::give_up(&error.to_string());
            }
            read_messages(input, &inbox, &output);
            std::process::exit(0)
        })
    }
}

fn run_jobs(messages: mpsc::Receiver<ToScripts>, output: &Mutex<File>) {
    let send = |message: &FromScripts| send(output, message);
    let mut jobs = JobRunner::new(&send, &WATCHDOG);
    for message in messages {
        jobs.handle(message);
    }
}

/// Until the daemon closes the pipe. What cannot wait for a busy script is done here.
fn read_messages(input: File, inbox: &mpsc::Sender<ToScripts>, output: &Mutex<File>) {
    for line in BufReader::new(input).lines() {
        let Ok(line) = line else { return };
        let Ok(message) = serde_json::from_str(&line) else { return };
        match &message {
            ToScripts::Ping => send(output, &FromScripts::Pong),
            ToScripts::Order { job, order: Order::Cancel, .. } => WATCHDOG.begin_cancel(job),
            _ => {}
        }
        if inbox.send(message).is_err() {
            return;
        }
    }
}

/// The write fails only if the daemon has gone, and then the end of the input ends this process.
fn send(output: &Mutex<File>, message: &FromScripts) {
    let line = serde_json::to_string(message).unwrap_or_default() + "\n";
    let _ = output.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes());
}
