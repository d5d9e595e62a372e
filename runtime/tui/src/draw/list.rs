//! All sessions as a table.

use lemon_omp_present::format::{self, dim, paint};
use lemon_omp_present::phrases;
use lemon_omp_protocol::api::{Snapshot, Usage};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Text;

use crate::panel::Panel;
use crate::text::styled;
use crate::widgets::{KeyHints, RowWindow, boxed, table};

/// From this width on, the list has a column for each of the facts that are otherwise shown for one session.
const WIDE: u16 = 140;

pub fn draw(frame: &mut Frame, area: Rect, panel: &mut Panel) -> KeyHints {
    let sessions = panel.board.ordered();
    let Some(selected) = sessions.iter().position(|session| Some(&session.id) == panel.selected.as_ref()) else {
        return draw_empty(frame, area, &panel.cwd);
    };
    let usage: Usage = sessions.iter().map(|session| session.usage).sum();
    let corner = format!("{} of {} · {}", selected + 1, sessions.len(), format::usage(&usage));
    let inside = boxed(frame, area, "Sessions", &corner);
    let [table_area, _, summary_area] = Layout::vertical([Fill(1), Length(1), Length(2)]).areas(inside);
    let is_wide = area.width >= WIDE;
    let mut window = RowWindow { top: panel.top, selected, count: sessions.len() };
    table(frame, table_area, &columns(is_wide), &mut window, |row| cells(sessions[row], is_wide));
    panel.top = window.top;
    frame.render_widget(styled(&summary(sessions[selected])), summary_area);
    if sessions[selected].question.is_some() {
        return "A answer, Enter open, N new, D diff, d stored, ? help, q quit";
    }
    "Enter open, N new, s steer, D diff, d stored, ? help, q quit"
}

fn draw_empty(frame: &mut Frame, area: Rect, cwd: &str) -> KeyHints {
    let inside = boxed(frame, area, "Sessions", "");
    let text = format!("No sessions yet.\n\nN starts one in {}\nd finds the stored ones", format::path(cwd));
    frame.render_widget(Text::from(text).centered(), inside.centered_vertically(Length(4)));
    "N new, d stored, ? help, q quit"
}

fn columns(is_wide: bool) -> Vec<(&'static str, Constraint)> {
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
    columns
}

fn cells(session: &Snapshot, is_wide: bool) -> Vec<String> {
    let mut cells = vec![
        if is_wide { session.id.to_string() } else { format!("{:.8}", session.id.trim_start_matches("omp_")) },
        paint(format::state_style(session), phrases::list_state(session)),
        session.title.as_ref().map(|title| title.line(200).to_string()).unwrap_or_default(),
        format!("{:>6}", phrases::elapsed(session)),
        format!("{:>8}", short_cost(&session.usage)),
    ];
    if is_wide {
        cells.extend([
            format!("{:>10}", format::grouped(session.usage.total_tokens)),
            dim(phrases::place(session)),
            dim(format::or_dash(session.model.as_ref())),
            dim(format::gist(session).line(200)),
        ]);
    }
    cells
}

/// A plus stands for the tokens that have no price.
fn short_cost(usage: &Usage) -> String {
    if !usage.is_all_in_cost() && usage.cost.nanos() > 0 { format!("{}+", usage.cost) } else { usage.price() }
}

fn summary(session: &Snapshot) -> String {
    let facts = [phrases::place(session), format::or_dash(session.model.as_ref()), format::usage(&session.usage)];
    format!("{}\n{}", format::gist(session).line(400), dim(facts.join(" · ")))
}
