//! The script process, under a keeper, with a line of JSON for each message on its stdin and stdout.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use crate::api::script::{FromScripts, ToScripts};
use crate::host::keeper::{self, Lifeline, Program};
use crate::host::{Config, folders};
use crate::text::Untrusted;
use crate::tree::actor::{Port, Tasks};

const MAX_LINE_BYTES: u64 = 64 << 20;
const NO_HOST: &str =
    "this supervisor cannot run Lisp: build lemon-omp with the feature `lisp`, or name one in Config::script_host";

pub struct Process {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    lifeline: Lifeline,
}

pub enum Output {
    Line(FromScripts),
    Ended(Untrusted),
}

impl Process {
    pub async fn start(config: &Config, output: Port<Output>, tasks: &mut Tasks) -> Result<Self, String> {
        let host = config.script_host.as_ref().ok_or(NO_HOST)?;
        let program = Program::new(config, host, &config.state_dir)
            .arguments(["lisp-host"])
            .variable("STEEL_HOME", folders::run_dir(&config.state_dir));
        let (mut child, lifeline) =
            program.start().await.map_err(|error| format!("cannot start the script process: {error}"))?;
        let stdin = child.stdin.take().ok_or("the script process has no stdin")?;
        let stdout = child.stdout.take().ok_or("the script process has no stdout")?;
        let (lines, unwritten) = mpsc::unbounded_channel();
        tasks.spawn(write_lines(stdin, unwritten));
        tasks.spawn(follow(child, stdout, output));
        Ok(Self { lines, lifeline })
    }

    pub fn write(&self, message: &ToScripts) {
        let mut line = match serde_json::to_vec(message) {
            Ok(line) => line,
            Err(error) => return tracing::error!(%error, "cannot encode a line for the script process"),
        };
        line.push(b'\n');
        if self.lines.send(line).is_err() {
            tracing::debug!("the script process has closed its input");
        }
    }

    pub fn kill(mut self) {
        self.lifeline.hurry();
    }
}

async fn write_lines(mut stdin: ChildStdin, mut lines: mpsc::UnboundedReceiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await {
        if stdin.write_all(&line).await.is_err() {
            break;
        }
    }
}

async fn follow(mut child: Child, stdout: ChildStdout, output: Port<Output>) {
    let stderr = child.stderr.take();
    let ((), stderr) = tokio::join!(read_lines(stdout, &output), keeper::read_tail(stderr));
    if let Err(error) = keeper::reap(&mut child, async {}).await {
        tracing::warn!(%error, "cannot wait for the script process");
    }
    let cause = stderr.reason().unwrap_or_else(|| Untrusted::new("it was killed"));
    output.send(Output::Ended(cause));
}

async fn read_lines(stdout: ChildStdout, output: &Port<Output>) {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        let Ok(1..) = (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await else { return };
        match serde_json::from_slice(&line) {
            Ok(message) => output.send(Output::Line(message)),
            Err(_) => return output.send(Output::Ended(Untrusted::new("it sent something too large or unreadable"))),
        }
    }
}
