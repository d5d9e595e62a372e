//! `with-scripted-model FOLDER COMMAND…` runs a command with an omp whose only model is the scripted one.
//! FOLDER becomes omp's settings folder.

use std::error::Error;
use std::process::{Command, ExitCode};

use lemon_omp_scripted_model::{Model, Step};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [agent_dir, program, rest @ ..] = &arguments[..] else {
        return Err("usage: with-scripted-model FOLDER COMMAND…".into());
    };
    let model = Model::start(vec![
        Step::bash("ls"),
        Step::write("HELLO.md", "Written by omp, under lemon-omp.\n"),
        Step::say("I am a script and cannot read your prompt. I listed the folder and wrote HELLO.md."),
    ])?;
    model.configure(agent_dir.as_ref(), "")?;
    let status = Command::new(program)
        .args(rest)
        .env("PI_CODING_AGENT_DIR", agent_dir)
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .status()?;
    Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
}
