//! One frame: a box with the list, a session or a dialog, then the news and the keys.

use std::time::Instant;

use lemon_omp_protocol::api::{SendMode, Snapshot, Usage};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, BorderType, Padding};

use super::dialog::{Dialog, Purpose};
use super::panel::Panel;
use super::text::{styled, wrap};
use lemon_omp_present::board::Group;
use lemon_omp_present::format::{self, BAD, BOLD, PLAIN, WARN, dim, paint};
use lemon_omp_present::{details, patch, phrases};

const EDITOR_HEIGHT: u16 = 7;
/// From this width on, the list has a column for each of the facts that are otherwise shown for one session.
const WIDE: u16 = 140;

pub fn panel(frame: &mut Frame, panel: &mut Panel) {
    let news = match () {
        () if !panel.is_online => paint(BAD, "the daemon is gone; waiting for it to come back"),
        () if panel.is_sending => dim("sending…"),
        () if panel.news.is_empty() => paint(WARN, phrases::unreachable(&panel.board.unreachable)),
        () => panel.news.clone(),
    };
    let news = wrap(&news, frame.area().width, 0);
    let heights = [Fill(1), Length(news.len().clamp(1, 5) as u16), Length(1)];
    let [body, news_area, status] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Text::from(news), news_area);
    panel.page = usize::from(body.height.saturating_sub(3)).max(1);

    let [above, below] = Layout::vertical([Fill(1), Length(EDITOR_HEIGHT)]).areas(body);
    let keys = match &mut panel.dialog {
        None => sessions(frame, body, panel),
        Some(editor @ Dialog::Editor { .. }) => {
            let keys = dialog(frame, below, editor, &panel.cwd);
            sessions(frame, above, panel);
            keys
        }
        Some(open) => dialog(frame, body, open, &panel.cwd),
    };
    let badge = Line::from(panel.board.badge()).bold();
    let [keys_area, badge_area] = Layout::horizontal([Fill(1), Length(badge.width() as u16)]).spacing(1).areas(status);
    let keys = keys
        .split(", ")
        .map(|key| key.split_once(' ').map_or(dim(key), |(key, what)| format!("{} {}", paint(BOLD, key), dim(what))));
    frame.render_widget(styled(&keys.collect::<Vec<_>>().join("  ")), keys_area);
    frame.render_widget(if panel.board.count(Group::NeedsYou) > 0 { badge.yellow() } else { badge.cyan() }, badge_area);
}

/// Draws a box, and returns its inside.
fn boxed(frame: &mut Frame, area: Rect, title: &str, corner: &str) -> Rect {
    let mut block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(Style::new().dim())
        .padding(Padding::horizontal(1));
    if !corner.is_empty() {
        block = block.title_bottom(Line::from(format!(" {corner} ")).not_dim().right_aligned());
    }
    let inside = block.inner(area);
    frame.render_widget(block.title(Line::from(format!(" {title} ")).not_dim().bold()), area);
    inside
}

fn scrolled(frame: &mut Frame, area: Rect, lines: &[Line<'static>], scroll: &mut usize) {
    *scroll = (*scroll).min(lines.len().saturating_sub(area.height.into()));
    frame.render_widget(Text::from_iter(lines.iter().skip(*scroll).take(area.height.into()).cloned()), area);
}

/// Builds only the rows that fit. `top` is the first of them.
fn table(
    frame: &mut Frame,
    area: Rect,
    columns: &[(&str, Constraint)],
    (top, at, count): (&mut usize, usize, usize),
    row: impl Fn(usize) -> Vec<String>,
) {
    let room = usize::from(area.height.saturating_sub(1)).max(1);
    *top = (*top).min(count.saturating_sub(room)).clamp((at + 1).saturating_sub(room), at);
    let places = Layout::horizontal([Length(1)].into_iter().chain(columns.iter().map(|(_, width)| *width)))
        .spacing(1)
        .split(area);
    let header = (false, columns.iter().map(|(name, _)| dim(name)).collect());
    let rows = (*top..count).map(|index| (index == at, row(index)));
    for (line, (is_selected, cells)) in area.rows().zip([header].into_iter().chain(rows)) {
        let mark = if is_selected { "›" } else { "" }.to_owned();
        for (place, cell) in places.iter().zip([mark].into_iter().chain(cells)) {
            let (place, text) = (place.intersection(line), styled(&cell));
            let is_cut = text.width() > place.width.into();
            frame.render_widget(if is_selected { text.bold() } else { text }, place);
            if is_cut {
                frame.render_widget(Line::from("…").right_aligned(), place);
            }
        }
    }
}

/// Each of these returns its keys.
fn sessions(frame: &mut Frame, area: Rect, panel: &mut Panel) -> &'static str {
    match panel.session().cloned().filter(|_| panel.shows_detail) {
        Some(session) => detail(frame, area, panel, &session),
        None => list(frame, area, panel),
    }
}

fn list(frame: &mut Frame, area: Rect, panel: &mut Panel) -> &'static str {
    let sessions = panel.board.ordered();
    let Some(at) = sessions.iter().position(|session| Some(&session.id) == panel.selected.as_ref()) else {
        let inside = boxed(frame, area, "Sessions", "");
        let text = format!("No sessions yet.\n\nN starts one in {}\nd finds the stored ones", format::path(&panel.cwd));
        frame.render_widget(Text::from(text).centered(), inside.centered_vertically(Length(4)));
        return "N new, d stored, ? help, q quit";
    };
    let usage: Usage = sessions.iter().map(|session| session.usage).sum();
    let inside =
        boxed(frame, area, "Sessions", &format!("{} of {} · {}", at + 1, sessions.len(), format::usage(&usage)));
    let [rows, _, about] = Layout::vertical([Fill(1), Length(1), Length(2)]).areas(inside);
    let is_wide = area.width >= WIDE;
    let mut columns = vec![
        ("ID", Length(if is_wide { 16 } else { 8 })),
        ("STATUS", Length(20)),
        ("TASK", Fill(3)),
        ("  TIME", Length(6)),
        ("    COST", Length(8)),
    ];
    if is_wide {
        columns.extend([("    TOKENS", Length(11)), ("WORKSPACE", Fill(2)), ("MODEL", Fill(2)), ("ACTIVITY", Fill(3))]);
    }
    table(frame, rows, &columns, (&mut panel.top, at, sessions.len()), |index| {
        let session = sessions[index];
        let cost = if session.usage.unpriced_tokens > 0 && session.usage.cost.nanos() > 0 {
            format!("{}+", session.usage.cost)
        } else {
            session.usage.price()
        };
        let cells = [
            if is_wide { session.id.to_string() } else { format!("{:.8}", session.id.trim_start_matches("omp_")) },
            paint(format::state_style(session), phrases::standing(session)),
            session.title.as_ref().map(|title| title.line(200).to_string()).unwrap_or_default(),
            format!("{:>6}", phrases::elapsed(session)),
            format!("{cost:>8}"),
            format!("{:>10}", format::grouped(session.usage.total_tokens)),
            dim(phrases::place(session)),
            dim(format::or_dash(session.model.as_ref())),
            dim(format::news(session).line(200)),
        ];
        cells.into_iter().take(columns.len()).collect()
    });
    let session = sessions[at];
    let facts = [phrases::place(session), format::or_dash(session.model.as_ref()), format::usage(&session.usage)];
    frame.render_widget(styled(&format!("{}\n{}", format::news(session).line(400), dim(facts.join(" · ")))), about);
    "Enter open, N new, s steer, D diff, d stored, ? help, q quit"
}

fn detail(frame: &mut Frame, area: Rect, panel: &mut Panel, session: &Snapshot) -> &'static str {
    let inside = boxed(
        frame,
        area,
        "Session",
        &panel.child.as_ref().map(|child| format!("v reads subagent {}", child.line(40))).unwrap_or_default(),
    );
    let (pending, mut lines) = (panel.pending(), Vec::new());
    if let Some(question) = &panel.question {
        let (request, number) =
            (&question.request, pending.iter().position(|it| *it == question.request).unwrap_or(0) + 1);
        let call = patch::colour(patch::lines_of_approval(&request.action.details));
        let heading = paint(WARN.bold(), format!("Approval {number} of {}", pending.len()));
        lines = wrap(&format!("{heading}\n{}\n{call}", request.question()), inside.width, 4);
        lines.push(Line::from("─".repeat(inside.width.into())).dim());
    }
    let question_lines = lines.len();
    lines.extend(wrap(&details::describe(session), inside.width, details::LABEL_WIDTH));
    scrolled(frame, inside, &lines, &mut panel.scroll);
    let Some(question) = &mut panel.question else {
        return "Enter back, s steer, f follow-up, c cancel, x close, D diff, ? help";
    };
    question.is_read |= inside.width > 0 && panel.scroll + usize::from(inside.height) >= question_lines;
    question.shown_at.get_or_insert_with(Instant::now);
    match (question.has_rested(), question.is_read) {
        (false, _) => "[/] other requests, Enter back, ? help",
        (true, false) => "↓ scroll to its end, n deny, [/] other requests, Enter back",
        (true, true) => "a approve once, n deny, [/] other requests, Enter back, ? help",
    }
}

fn dialog(frame: &mut Frame, area: Rect, dialog: &mut Dialog, cwd: &str) -> &'static str {
    match dialog {
        Dialog::Editor { purpose: Purpose::Start { mode, isolate }, text } => {
            let options = format!(
                "approval mode: {} · isolate: {}",
                mode.map_or("omp default", |mode| mode.as_str()),
                if *isolate { "on" } else { "off" }
            );
            let inside = boxed(frame, area, &format!("New session in {}", format::path(cwd)), &options);
            frame.render_widget(&**text, inside);
            "Enter start, Tab approval mode, Shift-Tab isolate, Esc back"
        }
        Dialog::Editor { purpose: Purpose::Send { id, mode }, text } => {
            let verb = match mode {
                SendMode::Steer => "Steer",
                SendMode::FollowUp => "Follow-up for",
                SendMode::Redirect => "Redirect",
            };
            let inside = boxed(frame, area, &format!("{verb} {id}"), "");
            frame.render_widget(&**text, inside);
            "Enter send, Alt-Enter new line, Esc back"
        }
        Dialog::Reader { title, text, scroll, merges } => {
            let inside = boxed(frame, area, title, "");
            scrolled(frame, inside, text.at(inside.width), scroll);
            if merges.is_some() { "M merge, ↑↓ scroll, Esc back" } else { "↑↓ scroll, Esc back" }
        }
        Dialog::Models { id, search, models, at, thinking } => {
            let state =
                format!("search: {search}▏ · thinking: {}", thinking.map_or("unchanged", |level| level.as_str()));
            let inside = boxed(frame, area, &format!("Model for {id}"), &state);
            let Some(models) = models else {
                frame.render_widget("Asking omp…".dim(), inside);
                return "Esc back";
            };
            let columns = [("MODEL", Fill(1)), ("CONTEXT", Length(10)), ("IN / OUT PER MILLION", Length(20))];
            table(frame, inside, &columns, (&mut 0, *at, models.len() + 1), |index| {
                match index.checked_sub(1).map(|index| &models[index]) {
                    None => vec![dim("(keep the model)")],
                    Some(model) => {
                        let name = format!("{}{}", model.selector.line(200), if model.free { " [free]" } else { "" });
                        vec![name, format::or_dash(model.context_window.map(format::grouped)), phrases::price(model)]
                    }
                }
            });
            "Enter apply, a-z search, Tab thinking level, Esc back"
        }
        Dialog::Stored { sessions, at } => {
            let inside = boxed(frame, area, &format!("Stored sessions of {}", format::path(cwd)), "");
            if sessions.is_empty() {
                frame.render_widget("There are none.", inside);
                return "Esc back";
            }
            let columns = [("AGE", Length(6)), ("LAST TURN", Length(24)), ("SOURCE", Length(15)), ("TITLE", Fill(1))];
            table(frame, inside, &columns, (&mut 0, *at, sessions.len()), |index| {
                let stored = &sessions[index];
                vec![
                    format::age(stored.updated_at),
                    paint(
                        if stored.interrupted && stored.live_id.is_none() { WARN } else { PLAIN },
                        phrases::stored_state(stored),
                    ),
                    format!("{}{}", stored.source, if stored.worktree.is_some() { ", isolated" } else { "" }),
                    stored.title.as_ref().map(|title| title.line(200).to_string()).unwrap_or_default(),
                ]
            });
            "Enter resume, C continue interrupted work, Esc back"
        }
    }
}
