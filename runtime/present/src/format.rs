//! Words and colours for values.

use std::fmt::Display;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use anstyle::{AnsiColor, Style};
use lemon_omp_protocol::api::{ChangedFile, Millis, Snapshot, TurnOutcome, Usage, counted};
use lemon_omp_protocol::text::{Untrusted, reveal};

use crate::tone::Tone;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn dim(text: impl Display) -> String {
    paint(DIM, text)
}

pub fn outcome_style(outcome: TurnOutcome) -> Style {
    Tone::of_outcome(outcome).style()
}

pub fn state_style(session: &Snapshot) -> Style {
    Tone::of_session(session).style()
}

pub fn state(session: &Snapshot) -> String {
    paint(state_style(session), session.state())
}

/// The one thing most worth saying about a session.
pub fn gist(session: &Snapshot) -> Untrusted {
    if let Some(question) = &session.question {
        return question.text.line(lemon_omp_protocol::api::limits::ACTIVITY);
    }
    let candidates = [&session.activity, &session.error, &session.result, &session.title];
    candidates.into_iter().find_map(Option::clone).unwrap_or_default()
}

/// Its id, its state and what it has used.
pub fn headline(session: &Snapshot) -> String {
    format!("{} {}: {}", session.id, state(session), usage(&session.usage))
}

/// From its start to its last change.
pub fn run_time(session: &Snapshot) -> String {
    duration(session.updated_at.saturating_sub(session.started_at))
}

/// What a person should not miss when a turn ends.
pub fn caveats(session: &Snapshot) -> Vec<String> {
    let notices = session.notices.iter().map(Untrusted::to_string);
    session.loose_ends().into_iter().chain(notices).map(|text| paint(WARN, text)).collect()
}

/// What became of an ended session's worktree, and what to do next.
pub fn worktree_fate(session: &Snapshot) -> Option<String> {
    let worktree = session.worktree.as_ref()?;
    let id = &session.id;
    Some(match (worktree.kept?, &worktree.reason) {
        (true, Some(reason)) => format!("worktree kept ({reason}): `lemon-omp diff {id}`, then `lemon-omp merge {id}`"),
        _ => "worktree removed: it held no work".to_owned(),
    })
}

pub fn usage(usage: &Usage) -> String {
    format!("{} tokens, {}", grouped(usage.total_tokens), usage.price())
}

/// `1,234,567`
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        0x10_0000..0x4000_0000 => format!("{} MiB", bytes >> 20),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

pub fn duration(milliseconds: Millis) -> String {
    match milliseconds / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis
}

pub fn age(since: Millis) -> String {
    duration(now().saturating_sub(since))
}

pub fn time_until(then: Millis) -> String {
    duration(then.saturating_sub(now()))
}

/// On one line, with hidden characters shown and the home folder as `~`.
pub fn path(path: &str) -> String {
    let below_home = std::env::home_dir()
        .filter(|home| home.parent().is_some())
        .and_then(|home| Path::new(path).strip_prefix(home).ok());
    let short = below_home.map_or(path.to_owned(), |rest| format!("~/{}", rest.display()));
    reveal(&short).replace('\n', "\\n")
}

pub fn totals(files: &[ChangedFile]) -> String {
    let added: u64 = files.iter().filter_map(|file| file.added).sum();
    let removed: u64 = files.iter().filter_map(|file| file.removed).sum();
    format!("{}, +{added} -{removed}", counted(files.len() as u64, "file"))
}

pub fn left_out(repositories: &[String]) -> String {
    let line =
        |folder: &String| paint(WARN, format!("left out: the files in {}, which is another repository", path(folder)));
    repositories.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// `heading`, and below it each line of `text` after `margin`.
pub fn block(heading: String, margin: &str, text: &str) -> String {
    let mut block = heading;
    for line in text.lines() {
        block += &format!("\n{margin}{line}");
    }
    block
}

pub fn or_dash(text: Option<impl Display>) -> String {
    text.map_or("-".to_owned(), |text| text.to_string())
}

pub fn model(session: &Snapshot) -> String {
    format!("{}, thinking {}", or_dash(session.model.as_ref()), session.thinking.as_deref().unwrap_or("off"))
}

/// Empty while the session is in the queue.
pub fn with_model(session: &Snapshot) -> String {
    session.model.as_ref().map(|model| format!(" with {model}")).unwrap_or_default()
}
