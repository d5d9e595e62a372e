//! Asking on the terminal about an approval, or for the answer to the model's question.

use std::fs::File;
use std::io::{IsTerminal, Read, stderr, stdin};
use std::os::fd::AsFd;
use std::time::Duration;

use lemon_omp_protocol::api::{ApprovalRequest, Choice, Question};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{FlushArg, tcflush};

use crate::format::{self, BOLD, paint};
use crate::screen::write_to_stderr;

/// Keys that were meant for the last question may still be on their way.
const SETTLING: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(30);

pub fn describe(request: &ApprovalRequest) -> String {
    let whole = request.describe();
    let (question, details) = whole.split_once('\n').unwrap_or_default();
    format::block(paint(BOLD, question), "  ", details)
}

pub fn commands(request: &ApprovalRequest) -> String {
    let id = &request.approval_id;
    format!("`lemon-omp approve {id}` or `lemon-omp deny {id}`, within {}", format::time_until(request.expires_at_ms))
}

pub struct Terminal(File);

impl Terminal {
    /// `None` where nobody would see the question, or the command runs in the background.
    pub fn open() -> Option<Self> {
        let input = if stdin().is_terminal() {
            stdin().as_fd().try_clone_to_owned().ok()?.into()
        } else {
            File::open("/dev/tty").ok()?
        };
        let is_background = nix::unistd::tcgetpgrp(&input).is_ok_and(|group| group != nix::unistd::getpgrp());
        (stderr().is_terminal() && !is_background).then_some(Self(input))
    }

    pub async fn ask(&self, request: &ApprovalRequest) {
        let lasting = if request.action.complete { "  [s] yes, and again in this session" } else { "" };
        self.prompt(&format!("Run it?  [y] yes{lasting}  [N] no: ")).await;
    }

    pub async fn ask_for_answer(&self, question: &Question) {
        self.prompt(&format!("Answer with {}: ", question.ways_to_answer())).await;
    }

    /// Nothing that was typed before the prompt answers it.
    async fn prompt(&self, text: &str) {
        tokio::time::sleep(SETTLING).await;
        self.drop_typed_keys();
        write_to_stderr(text);
    }

    /// It fails only for a terminal that has hung up. That one gives no line, which is a no.
    fn drop_typed_keys(&self) {
        let _ = tcflush(&self.0, FlushArg::TCIFLUSH);
    }

    fn would_block(&self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0)
    }

    /// Safe to use in `select!`. `None` at the end of the input.
    pub async fn line(&self) -> Option<String> {
        while self.would_block() {
            tokio::time::sleep(POLL).await;
        }
        let mut line = [0; 4096];
        let count = (&self.0).read(&mut line).unwrap_or(0);
        (count > 0).then(|| String::from_utf8_lossy(&line[..count]).trim().to_owned())
    }
}

/// Anything but a yes is a no.
pub fn choice(line: &str) -> Choice {
    match &*line.to_ascii_lowercase() {
        "y" | "yes" => Choice::ApproveOnce,
        "s" => Choice::ApproveSession,
        _ => Choice::Deny,
    }
}
