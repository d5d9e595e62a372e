//! One frame: a box with the list, a session or a dialog, then the message and the keys.

mod detail;
mod list;

use lemon_omp_present::board::{Board, Group};
use lemon_omp_present::format::{BAD, BOLD, WARN, dim, paint};
use lemon_omp_present::phrases;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

use crate::panel::Panel;
use crate::panel::dialog::Modal;
use crate::text::{styled, wrap};
use crate::widgets::KeyHints;

const COMPOSER_HEIGHT: u16 = 7;
const MAX_MESSAGE_LINES: usize = 5;

pub fn panel(frame: &mut Frame, panel: &mut Panel) {
    let message = wrap(&message(panel), frame.area().width, 0);
    let heights = [Fill(1), Length(message.len().clamp(1, MAX_MESSAGE_LINES) as u16), Length(1)];
    let [body_area, message_area, last_line] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Text::from(message), message_area);
    panel.page = usize::from(body_area.height.saturating_sub(3)).max(1);
    let hints = body(frame, body_area, panel);
    status_line(frame, last_line, hints, &panel.board);
}

fn message(panel: &Panel) -> String {
    if !panel.is_online {
        paint(BAD, "the daemon is gone; waiting for it to come back")
    } else if panel.is_sending {
        dim("sending…")
    } else if panel.message.is_empty() {
        paint(WARN, phrases::unreachable(&panel.board.unreachable))
    } else {
        panel.message.clone()
    }
}

fn body(frame: &mut Frame, area: Rect, panel: &mut Panel) -> KeyHints {
    match &mut panel.dialog {
        None => sessions(frame, area, panel),
        Some(Modal::Composer(composer)) => {
            let [above, below] = Layout::vertical([Fill(1), Length(COMPOSER_HEIGHT)]).areas(area);
            let hints = composer.draw(frame, below, &panel.cwd);
            sessions(frame, above, panel);
            hints
        }
        Some(dialog) => dialog.draw(frame, area, &panel.cwd),
    }
}

fn sessions(frame: &mut Frame, area: Rect, panel: &mut Panel) -> KeyHints {
    match panel.session().cloned() {
        Some(session) if panel.shows_detail => detail::draw(frame, area, panel, &session),
        _ => list::draw(frame, area, panel),
    }
}

fn status_line(frame: &mut Frame, area: Rect, hints: KeyHints, board: &Board) {
    let badge = Line::from(board.badge()).bold();
    let badge = if board.count(Group::NeedsYou) > 0 { badge.yellow() } else { badge.cyan() };
    let [hints_area, badge_area] = Layout::horizontal([Fill(1), Length(badge.width() as u16)]).spacing(1).areas(area);
    let hints: Vec<_> = hints.split(", ").map(paint_hint).collect();
    frame.render_widget(styled(&hints.join("  ")), hints_area);
    frame.render_widget(badge, badge_area);
}

fn paint_hint(hint: &str) -> String {
    match hint.split_once(' ') {
        Some((key, effect)) => format!("{} {}", paint(BOLD, key), dim(effect)),
        None => dim(hint),
    }
}
