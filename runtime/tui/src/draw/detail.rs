//! One session, below the approval that it waits for.

use std::time::Instant;

use lemon_omp_present::format::{WARN, paint};
use lemon_omp_present::{details, patch};
use lemon_omp_protocol::api::Snapshot;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::panel::Panel;
use crate::text::wrap;
use crate::widgets::{KeyHints, boxed, scrolled};

pub fn draw(frame: &mut Frame, area: Rect, panel: &mut Panel, session: &Snapshot) -> KeyHints {
    let corner = panel.subagent.as_ref().map(|name| format!("v reads subagent {}", name.line(40)));
    let inside = boxed(frame, area, "Session", &corner.unwrap_or_default());
    let mut lines = approval_lines(panel, inside.width);
    let approval_height = lines.len();
    lines.extend(wrap(&details::describe(session), inside.width, details::LABEL_WIDTH));
    scrolled(frame, inside, &lines, &mut panel.scroll);

    let Some(shown) = &mut panel.approval else {
        if session.question.is_some() {
            return "A answer, Enter back, c cancel, x close, D diff, ? help";
        }
        return "Enter back, s steer, f follow-up, c cancel, x close, D diff, ? help";
    };
    let now = Instant::now();
    let shows_last_line = inside.width > 0 && panel.scroll + usize::from(inside.height) >= approval_height;
    shown.guard.record_draw(shows_last_line, now);
    if !shown.guard.takes_keys(now) {
        "[/] other requests, Enter back, ? help"
    } else if !shown.guard.is_read() {
        "↓ scroll to its end, n deny, [/] other requests, Enter back"
    } else {
        "a approve once, n deny, [/] other requests, Enter back, ? help"
    }
}

fn approval_lines(panel: &Panel, width: u16) -> Vec<Line<'static>> {
    let Some(shown) = &panel.approval else { return Vec::new() };
    let pending = panel.pending();
    let number = pending.iter().position(|request| *request == shown.request).unwrap_or(0) + 1;
    let heading = paint(WARN.bold(), format!("Approval {number} of {}", pending.len()));
    let call = patch::colour(patch::lines_of_approval(&shown.request.action.details));
    let mut lines = wrap(&format!("{heading}\n{}\n{call}", shown.request.question()), width, 4);
    lines.push(Line::from("─".repeat(width.into())).dim());
    lines
}
