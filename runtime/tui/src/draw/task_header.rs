//! What an open task shows above each of its tabs.

use lemon_omp_present::card::Card;
use lemon_omp_present::format::{self, BAD, WARN, dim, paint};
use lemon_omp_present::{phrases, task};
use lemon_omp_protocol::api::SandboxLevel;
use lemon_omp_protocol::text::Untrusted;
use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::panel::Panel;
use crate::text::wrap;
use crate::view::task::{Tab, TaskView};

pub fn title(panel: &Panel, view: &TaskView) -> String {
    let Some(card) = panel.card() else { return view.id.to_string() };
    format!("{} · {}", card.name().unwrap_or(card.id()), Untrusted::new(card.title()).line(200))
}

/// The most important first, since a small screen has room for only some.
pub fn lines(panel: &Panel, view: &TaskView, width: u16) -> Vec<Line<'static>> {
    let card = panel.card().or(panel.session().map(|session| Card::Session(session)));
    let task = card.and_then(Card::task);
    let mut lines = Vec::from_iter(card.map(standing));
    let diff_on_screen = view.shown_diff().filter(|_| view.tab == Tab::Diff);
    if task.is_some_and(|task| diff_on_screen.map_or(panel.has_unread_work(task), |diff| diff.work != task.work)) {
        lines.push(paint(WARN.bold(), "its work has changed since you read the diff; D shows it as it is now"));
    }
    lines.extend(view.problem.iter().map(|problem| paint(BAD, problem)));
    lines.extend(task.and_then(task::mark));
    lines.extend(surroundings(panel, view));
    if !view.refused.is_empty() {
        let hosts: Vec<_> = view.refused.iter().map(String::as_str).collect();
        lines.push(paint(WARN, format!("refused hosts: {}", hosts.join(", "))));
    }
    lines.extend(task.and_then(|task| task.reason.as_ref()).map(ToString::to_string));
    wrap(&lines.join("\n"), width, 2)
}

fn standing(card: Card) -> String {
    let (tone, state) = card.state();
    let mut parts = vec![paint(tone.style().bold(), state)];
    parts.extend(card.check().map(|(tone, words)| paint(tone.style(), words)));
    parts.extend(card.task().and_then(|task| task.diff).map(|size| size.to_string()));
    parts.push(format::usage(&card.usage()));
    parts.join(" · ")
}

fn surroundings(panel: &Panel, view: &TaskView) -> Option<String> {
    let session = panel.session()?;
    let model = view.facts.as_ref().map(|facts| phrases::model(session, &facts.brief));
    let sandbox_style = if session.sandbox == SandboxLevel::Off { WARN } else { format::DIM };
    let mut parts = Vec::from_iter(model.map(dim));
    parts.push(paint(sandbox_style, format!("sandbox {}", session.sandbox)));
    parts.push(dim(phrases::place(session)));
    Some(parts.join(&dim(" · ")))
}

pub fn tabs(current: Tab, width: u16) -> Line<'static> {
    let mut line = Line::default();
    for (number, tab) in (1..).zip(Tab::ALL) {
        let label = format!(" {number} {} ", tab.name());
        line.push_span("─".dim());
        line.push_span(if tab == current { label.bold().reversed() } else { label.into() });
    }
    line.push_span("─".repeat(usize::from(width).saturating_sub(line.width())).dim());
    line
}
