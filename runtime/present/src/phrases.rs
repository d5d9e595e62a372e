//! Results, in plain words.

use lemon_omp_protocol::api::results::{Changes, Merged, Model, Published, SessionBrief};
use lemon_omp_protocol::api::{Delivery, Error, Hold, NeedsPerson, Slug, Snapshot, StoredSession};

use crate::format;

pub fn delivery(delivery: Delivery) -> &'static str {
    match delivery {
        Delivery::Prompt => "sent as a prompt: it begins a new turn",
        Delivery::Steer => "sent as a steer: the model sees it at its next step",
        Delivery::FollowUp => "queued as a follow-up: it runs after the current answer",
        Delivery::Redirect => "sent as a redirect: the turn was stopped, and a new one has begun",
    }
}

/// For a million tokens, in and out.
pub fn price(model: &Model) -> String {
    let dollars = |price: f64| format!("${}", (price * 1e4).round() / 1e4);
    match model.cost_input.zip(model.cost_output) {
        _ if model.free => "FREE".to_owned(),
        Some((input, output)) => format!("{} / {}", dollars(input), dollars(output)),
        None => "no listed price".to_owned(),
    }
}

/// It ended in the middle of a turn, and nobody has resumed it.
pub fn was_cut_off(session: &StoredSession) -> bool {
    session.interrupted && session.live_id.is_none()
}

pub fn stored_state(session: &StoredSession) -> String {
    match &session.live_id {
        Some(id) => format!("open in {id}"),
        None if session.active_elsewhere => format!("{}, may be open elsewhere", session.last_status),
        None => session.last_status.to_string(),
    }
}

pub fn merged(merged: &Merged) -> String {
    let branch = &merged.branch;
    let into = format::path(&merged.into);
    match &merged.commit {
        Some(commit) => format!("merged {branch} into {into} as {commit:.12}"),
        None => format!("nothing to merge: {into} already has all of {branch}"),
    }
}

pub fn conflicts(changes: &Changes) -> Option<String> {
    let files: Vec<_> = changes.conflicts.iter().map(|file| format::path(file)).collect();
    (!files.is_empty()).then(|| format!("a merge would conflict in {}", files.join(", ")))
}

/// The outcome and its notes, for a screen that has one line for them.
pub fn merged_with_notes(result: &Merged) -> String {
    let mut parts = vec![merged(result)];
    parts.extend(result.notes.iter().map(ToString::to_string));
    parts.join("; ")
}

/// The message, the steps of a change that was made in part, and the cure.
pub fn error_lines(error: &Error) -> Vec<String> {
    let mut lines = vec![error.to_string()];
    if let Some(failed) = error.details.failed_step {
        let applied: Vec<_> = error.details.applied.iter().map(|step| step.as_str()).collect();
        lines.push(format!("applied: {}; failed: {failed}", applied.join(", ")));
    }
    if let Some(hint) = &error.details.hint {
        lines.push(hint.to_string());
    }
    lines
}

/// The checkout that it works for.
pub fn workspace(session: &Snapshot) -> String {
    format::path(session.worktree.as_ref().map_or(&session.cwd, |worktree| &worktree.repo))
}

/// The same, after its host if it has one.
pub fn place(session: &Snapshot) -> String {
    match &session.host {
        Some(host) => format!("{host}:{}", workspace(session)),
        None => workspace(session),
    }
}

/// Empty where every host answered.
pub fn unreachable<'a>(hosts: impl IntoIterator<Item = &'a Slug>) -> String {
    let hosts: Vec<&str> = hosts.into_iter().map(|host| &**host).collect();
    if hosts.is_empty() { String::new() } else { format!("incomplete: no answer from {}", hosts.join(", ")) }
}

/// Its state, as a list shows it.
pub fn list_state(session: &Snapshot) -> String {
    match session.needs_person() {
        Some(NeedsPerson::Approval) => "needs approval".to_owned(),
        Some(NeedsPerson::Question) => "needs an answer".to_owned(),
        _ => session.state(),
    }
}

/// The clock stands still unless it is busy.
pub fn elapsed(session: &Snapshot) -> String {
    let until = if session.status.is_busy() { format::now() } else { session.ended_at.unwrap_or(session.updated_at) };
    format::duration(until.saturating_sub(session.started_at))
}

/// With its host and its owner, where it has them.
pub fn hold(hold: &Hold) -> String {
    let host = hold.host.as_ref().map(|host| format!("{host}: ")).unwrap_or_default();
    let owner = hold.owner.as_deref().filter(|owner| !owner.is_empty());
    let owner = owner.map(|owner| format!("for {owner}, ")).unwrap_or_default();
    format!("{host}{owner}{hold}")
}

pub fn published(published: &Published) -> String {
    let Published { remote, branch, commit, .. } = published;
    let push = if published.pushed {
        format!("pushed {branch} to {remote} as {commit:.12}")
    } else {
        format!("{branch} on {remote} is up to date")
    };
    match &published.pull_request {
        Some(request) if request.opened => format!("{push}; opened {}", request.url),
        Some(request) => format!("{push}; see {}", request.url),
        None => push,
    }
}

/// The model in use, or else the one that it is to start with.
pub fn model(session: &Snapshot, brief: &SessionBrief) -> String {
    if session.model.is_some() {
        return format::model(session);
    }
    let model = brief.model.as_deref().unwrap_or("omp's default");
    brief.thinking.map_or(model.to_owned(), |thinking| format!("{model}, thinking {thinking}"))
}
