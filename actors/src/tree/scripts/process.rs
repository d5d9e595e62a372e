//! The script process, under a keeper, with a line of JSON for each message on its stdin and stdout.

use std::process::Stdio;

use ractor::ActorRef;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::ScriptsMsg;
use crate::api::script::ToScripts;
use crate::keeper::{self, Lifeline, Program};
use crate::tasks::Tasks;
use crate::text::Untrusted;
use crate::{Config, folders};

const MAX_LINE_BYTES: u64 = 64 << 20;

pub struct Process {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    lifeline: Lifeline,
}

impl Process {
    pub fn start(
        config: &Config,
        number: u64,
        actor: &ActorRef<ScriptsMsg>,
        tasks: &mut Tasks,
    ) -> Result<Self, String> {
        let host = config.script_host.as_ref().ok_or(
            "this supervisor cannot run Lisp: build lemon-omp with the feature `lisp`, or name one in Config::script_host",
        )?;
        let program = Program::new(config, host, &config.state_dir)
            .arguments(["lisp-host"])
            .variable("STEEL_HOME", folders::run_dir(&config.state_dir));
        let (mut child, lifeline) =
            program.spawn(Stdio::piped()).map_err(|error| format!("cannot start the script process: {error}"))?;
        let (Some(mut stdin), Some(stdout), stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("the script process has no pipes".to_owned());
        };
        let (lines, mut unwritten) = mpsc::unbounded_channel::<Vec<u8>>();
        tasks.spawn(async move {
            while let Some(line) = unwritten.recv().await
                && stdin.write_all(&line).await.is_ok()
            {}
        });
        let actor = actor.clone();
        tasks.spawn(async move {
            let read = async {
                let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
                while let Ok(1..) = (&mut stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await {
                    let Ok(message) = serde_json::from_slice(&std::mem::take(&mut line)) else {
                        let _ = actor.cast(ScriptsMsg::Ended(
                            number,
                            Untrusted::new("it sent something too large or unreadable"),
                        ));
                        break;
                    };
                    let _ = actor.cast(ScriptsMsg::Heard(number, message));
                }
            };
            let ((), said) = tokio::join!(read, keeper::read_tail(stderr));
            let _ = keeper::reap(&mut child, async {}).await;
            let _ =
                actor.cast(ScriptsMsg::Ended(number, said.reason().unwrap_or_else(|| Untrusted::new("it was killed"))));
        });
        Ok(Self { lines, lifeline })
    }

    pub fn write(&self, message: &ToScripts) {
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            let _ = self.lines.send(line);
        }
    }

    pub fn kill(mut self) {
        self.lifeline.hurry();
    }
}
