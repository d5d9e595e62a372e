//! The board: a table of cards by their lanes.

use lemon_omp_present::card::{Card, lane_name};
use lemon_omp_present::format::{self, BOLD, GOOD, WARN, dim, paint};
use lemon_omp_present::{phrases, task};
use lemon_omp_protocol::api::{Lane, Status, Usage};
use lemon_omp_protocol::text::Untrusted;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Text;

use super::task::deed_hints;
use crate::panel::Panel;
use crate::text::{styled, wrap};
use crate::view::list::{CardList, Row, Totals, check_word, diff_size};
use crate::widgets::{KeyHints, RowWindow, boxed, table};

/// From this width on, the list has a column for each of the facts that are otherwise shown for one card.
const WIDE: u16 = 140;
const MAX_HOLD_LINES: usize = 4;

pub fn draw(frame: &mut Frame, area: Rect, panel: &mut Panel) -> Vec<KeyHints> {
    let inside = boxed(frame, area, &title(&panel.list), &corner(&panel.list));
    let holds = wrap(&holds(panel), inside.width, 2);
    let summary_height = if inside.height > 8 { 3 } else { 0 };
    let heights = [Length(holds.len().min(MAX_HOLD_LINES) as u16), Fill(1), Length(summary_height)];
    let [holds_area, table_area, summary_area] = Layout::vertical(heights).areas(inside);
    frame.render_widget(Text::from(holds), holds_area);

    let (Some(selected), Some(card)) = (panel.list.selected_row(), panel.card()) else {
        draw_empty(frame, table_area, panel);
        return hints(panel);
    };
    frame.render_widget(styled(&summary(card)), summary_area);
    let list = &panel.list;
    let is_wide = area.width >= WIDE;
    // The row above stays in view too, since it may be the lane's name.
    let mut window = RowWindow { top: list.top.min(selected - 1), selected, count: list.rows.len() };
    table(frame, table_area, &columns(&list.totals, is_wide), &mut window, |row| match &list.rows[row] {
        Row::Lane(lane, count) => vec![lane_heading(*lane, *count)],
        Row::Card(id) => panel.board.card(id).map(|card| cells(card, list, is_wide)).unwrap_or_default(),
    });
    panel.list.top = window.top;
    hints(panel)
}

fn title(list: &CardList) -> String {
    let mut parts = vec!["Board".to_owned()];
    parts.extend(list.filter.repo.as_deref().map(format::path));
    if list.is_searching || !list.filter.search.is_empty() {
        parts.push(format!("search: {}{}", list.filter.search, if list.is_searching { "▏" } else { "" }));
    }
    parts.join(" · ")
}

fn corner(list: &CardList) -> String {
    let Totals { shown, all, usage, .. } = &list.totals;
    let mut parts = Vec::new();
    if !list.marked.is_empty() {
        parts.push(format!("{} marked", list.marked.len()));
    }
    if shown < all {
        parts.push(format!("{} hidden", all - shown));
    }
    if *shown > 0 {
        parts.extend([format!("{} of {shown}", list.position() + 1), format::usage(usage)]);
    }
    parts.join(" · ")
}

fn holds(panel: &Panel) -> String {
    let holds = panel.board.host.iter().flat_map(|host| &host.holds);
    holds.map(|hold| paint(WARN, format!("held: {}", phrases::hold(hold)))).collect::<Vec<_>>().join("\n")
}

fn draw_empty(frame: &mut Frame, area: Rect, panel: &Panel) {
    let text = if panel.list.totals.all > 0 {
        "Nothing matches.\n\nEsc shows all".to_owned()
    } else {
        let cwd = format::path(&panel.cwd);
        format!("No tasks or sessions yet.\n\n+ adds a task in {cwd}\nN starts a session there\nd finds stored ones")
    };
    frame.render_widget(Text::from(text).centered(), area.centered_vertically(Length(5)));
}

fn hints(panel: &Panel) -> Vec<KeyHints> {
    if panel.list.is_searching {
        return vec!["Enter keep the search", "↑↓ select", "Esc clear"];
    }
    if !panel.list.marked.is_empty() {
        return vec!["L land the marked", "Space mark", "* mark all", "Esc unmark", "? help"];
    }
    let mut hints = Vec::new();
    if let Some(card) = panel.card() {
        hints.push("Enter open");
        hints.extend(deed_hints(card).first());
        hints.extend(card.task().filter(|task| task.state.can_land()).map(|_| "Space mark"));
        hints.extend(["s reply", "D diff", "/ search", "F repository"]);
    }
    hints.extend(["+ task", "N session", "d stored", "q quit", "? help"]);
    hints
}

fn lane_heading(lane: Lane, count: usize) -> String {
    let style = if lane == Lane::You { WARN.bold() } else { BOLD };
    format!("{} {}", paint(style.underline(), lane_name(lane)), dim(count))
}

/// A column that no card has a value for takes no room.
fn columns(totals: &Totals, is_wide: bool) -> Vec<(&'static str, Constraint)> {
    let fitted = |heading: &'static str, width: usize| match width {
        0 => ("", Length(0)),
        _ => (heading, Length(width.clamp(heading.len(), 24) as u16 + 1)),
    };
    let mut columns = vec![
        ("  TASK", Fill(3)),
        fitted("STATUS", totals.state_width),
        fitted("CHECK", totals.check_width),
        fitted("DIFF", totals.diff_width),
        ("    COST", Length(8)),
    ];
    if is_wide {
        columns.extend([("  TIME", Length(7)), ("REPOSITORY", Fill(1)), ("ACTIVITY", Fill(3))]);
    }
    columns
}

fn cells(card: Card, list: &CardList, is_wide: bool) -> Vec<String> {
    let mark = if list.marked.contains_key(card.id()) { paint(GOOD, "✓") } else { " ".to_owned() };
    let title = Untrusted::new(card.title()).line(200);
    let (tone, state) = card.state();
    let warning = card.task().and_then(task::mark).map(|_| paint(WARN, "!")).unwrap_or_default();
    let mut cells = vec![
        match card.name() {
            Some(name) => format!("{mark} {name} {}", dim(title)),
            None => format!("{mark} {title}"),
        },
        paint(tone.style(), state) + &warning,
        card.check().map(|(tone, _)| paint(tone.style(), check_word(card))).unwrap_or_default(),
        diff_size(card),
        format!("{:>8}", short_cost(&card.usage())),
    ];
    if is_wide {
        let time = card.session().filter(|session| session.status != Status::Queued).map(phrases::elapsed);
        let place = card.place();
        cells.extend([format!("{:>6}", time.unwrap_or_default()), dim(last_part(&place)), dim(card.news().line(200))]);
    }
    cells
}

/// The host, if there is one, and the folder's own name.
fn last_part(place: &str) -> String {
    let host = place.split(['/', '~']).next().unwrap_or_default();
    format!("{host}{}", place.trim_end_matches('/').rsplit('/').next().unwrap_or_default())
}

/// A plus stands for the tokens that have no price.
fn short_cost(usage: &Usage) -> String {
    if !usage.is_all_in_cost() && usage.cost.nanos() > 0 { format!("{}+", usage.cost) } else { usage.price() }
}

fn summary(card: Card) -> String {
    let mut facts = vec![card.id().to_string(), card.place()];
    facts.extend(card.session().and_then(|session| session.model.as_ref()).map(ToString::to_string));
    facts.push(format::usage(&card.usage()));
    let news = card.task().and_then(task::mark).unwrap_or_else(|| card.news().line(400).to_string());
    format!("\n{news}\n{}", dim(facts.join(" · ")))
}
