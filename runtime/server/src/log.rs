//! The daemon's log: one line for each event, on stderr.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

pub fn install(logs_debug: bool) {
    let level = if logs_debug { Level::DEBUG } else { Level::INFO };
    let format = LineFormat { is_for_journal: std::env::var_os("JOURNAL_STREAM").is_some() };
    // With the disk full, a failure to log must not be one more thing to log.
    tracing_subscriber::fmt()
        .with_max_level(level)
        .log_internal_errors(false)
        .with_writer(std::io::stderr)
        .event_format(format)
        .init();
}

struct LineFormat {
    /// The journal keeps the time itself, and takes the level from a prefix.
    is_for_journal: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, F: for<'a> FormatFields<'a> + 'static> FormatEvent<S, F> for LineFormat {
    fn format_event(&self, context: &FmtContext<'_, S, F>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        // It logs every attempt to connect. The fleet says what matters.
        if event.metadata().target().starts_with("async_nats") {
            return Ok(());
        }
        // A library's details could quote a request, and so a prompt or a token.
        if *event.metadata().level() == Level::DEBUG && !event.metadata().target().starts_with("lemon_omp") {
            return Ok(());
        }
        match *event.metadata().level() {
            Level::ERROR if self.is_for_journal => line.write_str("<3>")?,
            Level::WARN if self.is_for_journal => line.write_str("<4>")?,
            _ if self.is_for_journal => line.write_str("<6>")?,
            level => {
                SystemTime.format_time(&mut line)?;
                write!(line, " {level:>5} ")?;
            }
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
