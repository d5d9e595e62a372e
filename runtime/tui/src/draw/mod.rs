//! One frame: the board or a task, any dialog, then the messages and the keys.

mod list;
mod merge_queue;
mod task;
mod task_header;
mod task_tabs;

use lemon_omp_present::format::{BAD, BOLD, WARN, dim, paint};
use lemon_omp_present::phrases;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

use crate::panel::{Link, Panel};
use crate::text::{styled, wrap};
use crate::view::list::Totals;

const MAX_MESSAGE_LINES: usize = 6;

pub fn panel(frame: &mut Frame, panel: &mut Panel) {
    let message = wrap(&messages(panel).join("\n"), frame.area().width, 2);
    let heights = [Fill(1), Length(message.len().clamp(1, MAX_MESSAGE_LINES) as u16), Length(1)];
    let [body_area, message_area, last_line] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Text::from(message), message_area);
    let hints = body(frame, body_area, panel);
    status_line(frame, last_line, &hints, &panel.list.totals);
}

/// The most urgent first.
fn messages(panel: &Panel) -> Vec<String> {
    let mut messages = vec![match panel.link {
        Link::Up => String::new(),
        Link::Silent => paint(BAD.bold(), "the daemon does not answer, so what you see may be out of date"),
        Link::Gone => paint(BAD.bold(), "the daemon is gone; waiting for it to come back"),
    }];
    messages.push(if panel.sending.is_some() { dim("sending…") } else { panel.message.clone() });
    if !panel.board.unreachable.is_empty() {
        messages.push(paint(WARN, phrases::unreachable(&panel.board.unreachable)));
    }
    messages.extend(merge_queue::progress(panel));
    messages.retain(|message| !message.is_empty());
    messages
}

/// Returns the hints for its keys.
fn body(frame: &mut Frame, area: Rect, panel: &mut Panel) -> String {
    let dialog_height = panel.dialog.as_mut().map_or(0, |dialog| dialog.height(area));
    let [above, below] = Layout::vertical([Fill(1), Length(dialog_height)]).areas(area);
    panel.page = usize::from(area.height.saturating_sub(3)).max(1);
    let hints = match panel.view {
        _ if above.is_empty() => Vec::new(),
        Some(_) => task::draw(frame, above, panel),
        None => list::draw(frame, above, panel),
    };
    match &mut panel.dialog {
        Some(dialog) => dialog.draw(frame, below, &panel.cwd).to_owned(),
        None => hints.join(", "),
    }
}

fn status_line(frame: &mut Frame, area: Rect, hints: &str, totals: &Totals) {
    let badge = Line::from(&*totals.badge).bold();
    let badge = if totals.needs_you { badge.yellow() } else { badge.cyan() };
    let [hints_area, badge_area] = Layout::horizontal([Fill(1), Length(badge.width() as u16)]).spacing(1).areas(area);
    let hints: Vec<_> = fitting(hints, hints_area.width.into()).into_iter().map(paint_hint).collect();
    frame.render_widget(styled(&hints.join("  ")), hints_area);
    frame.render_widget(badge, badge_area);
}

/// The last one always stays, since it leads to the help or back.
fn fitting(hints: &str, room: usize) -> Vec<&str> {
    let mut hints: Vec<_> = hints.split(", ").collect();
    while hints.len() > 2 && hints.join("  ").chars().count() > room {
        hints.remove(hints.len() - 2);
    }
    hints
}

fn paint_hint(hint: &str) -> String {
    match hint.split_once(' ') {
        Some((key, effect)) => format!("{} {}", paint(BOLD, key), dim(effect)),
        None => dim(hint),
    }
}
