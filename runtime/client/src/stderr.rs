//! The log of a front end whose stdout belongs to a protocol.

use std::fmt::Display;
use std::io::{Write, stderr};

/// Its host may have closed stderr. There is then nowhere to say so, and no reason to stop.
pub fn log(text: impl Display) {
    let _ = writeln!(stderr(), "{text}");
}

pub fn log_daemon_start(pid: u32) {
    log(format!("started the lemon-omp daemon (pid {pid})"));
}
