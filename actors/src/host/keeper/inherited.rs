//! What a process inherits about signals.

use std::io;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

/// Call this between fork and exec. A shell has what it starts in the background ignore SIGINT and SIGQUIT, and `nohup`
/// SIGHUP. That lasts through exec, and a shell script cannot even undo it.
pub fn reset_signals() -> io::Result<()> {
    for changeable in Signal::iterator().filter(|each| !matches!(each, Signal::SIGKILL | Signal::SIGSTOP)) {
        // SAFETY: the default action is no handler, and the call is async-signal-safe.
        unsafe { signal(changeable, SigHandler::SigDfl) }?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}
