//! What several views are drawn with.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use lemon_omp_present::format::dim;
use lemon_omp_protocol::text::Untrusted;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Block, BorderType, Padding};
use ratatui_textarea::{TextArea, WrapMode};

use crate::text::styled;

/// The keys of a view, for the last line: `KEY what it does, KEY what it does`.
pub type KeyHints = &'static str;

/// Draws a box, and returns its inside.
pub fn boxed(frame: &mut Frame, area: Rect, title: &str, corner: &str) -> Rect {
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

/// Draws the lines from `scroll` on, which it first limits to the last page.
pub fn scrolled(frame: &mut Frame, area: Rect, lines: &[Line<'static>], scroll: &mut usize) {
    let height = usize::from(area.height);
    *scroll = (*scroll).min(lines.len().saturating_sub(height));
    let shown = lines.iter().skip(*scroll).take(height).cloned();
    frame.render_widget(Text::from_iter(shown), area);
}

/// Which rows of a table are on the screen.
pub struct RowWindow {
    pub top: usize,
    pub selected: usize,
    pub count: usize,
}

impl RowWindow {
    /// Moves as little as it takes to show the selected row, and leaves no room empty that rows could fill.
    pub fn fit(&mut self, room: usize) {
        let filling = self.top.min(self.count.saturating_sub(room));
        self.top = filling.clamp((self.selected + 1).saturating_sub(room), self.selected);
    }
}

/// Asks for the cells of only the rows that fit. A row of one cell has the whole line.
pub fn table(
    frame: &mut Frame,
    area: Rect,
    columns: &[(&str, Constraint)],
    window: &mut RowWindow,
    cells_of: impl Fn(usize) -> Vec<String>,
) {
    window.fit(usize::from(area.height.saturating_sub(1)).max(1));
    let mut widths = vec![Constraint::Length(1)];
    widths.extend(columns.iter().map(|(_, width)| *width));
    let places = Layout::horizontal(widths).spacing(1).split(area);
    let mut lines = area.rows();
    let Some(first_line) = lines.next() else { return };
    let headings = columns.iter().map(|(heading, _)| dim(heading)).collect();
    table_row(frame, first_line, &places, headings, false);
    for (line, row) in lines.zip(window.top..window.count) {
        table_row(frame, line, &places, cells_of(row), row == window.selected);
    }
}

/// The first place is for the mark of the selected row.
fn table_row(frame: &mut Frame, line: Rect, places: &[Rect], mut cells: Vec<String>, is_selected: bool) {
    let mark = if is_selected { "›" } else { "" };
    let has_one_cell = cells.len() == 1;
    cells.insert(0, mark.to_owned());
    for (number, (column, cell)) in places.iter().zip(cells).enumerate() {
        let width = if has_one_cell && number > 0 { line.width } else { column.width };
        let place = Rect { width, ..*column }.intersection(line);
        let text = styled(&cell);
        let is_cut = text.width() > place.width.into();
        frame.render_widget(if is_selected { text.bold() } else { text }, place);
        if is_cut {
            frame.render_widget(Line::from("…").right_aligned(), place);
        }
    }
}

/// Enter submits what is typed, and with Alt it begins a new line.
pub fn submits(key: KeyEvent) -> bool {
    key.code == KeyCode::Enter && !key.modifiers.contains(KeyModifiers::ALT)
}

/// Several lines that a person types.
pub struct TextField(Box<TextArea<'static>>);

impl TextField {
    pub fn new(draft: &str) -> Self {
        let mut text = Box::<TextArea>::default();
        text.set_wrap_mode(WrapMode::WordOrGlyph);
        text.set_cursor_line_style(Style::new());
        text.insert_str(draft);
        Self(text)
    }

    /// It scrolls sideways.
    pub fn for_one_line(draft: &str) -> Self {
        let mut field = Self::new(draft);
        field.0.set_wrap_mode(WrapMode::None);
        field
    }

    pub fn show_cursor(&mut self, is_shown: bool) {
        self.0.set_cursor_style(if is_shown { Style::new().reversed() } else { Style::new() });
    }

    pub fn press(&mut self, key: KeyEvent) {
        self.0.input(key);
    }

    pub fn paste(&mut self, pasted: &str) {
        let with_line_feeds = pasted.replace("\r\n", "\n").replace('\r', "\n");
        self.0.insert_str(&*Untrusted::new(&with_line_feeds));
    }

    pub fn typed(&self) -> String {
        self.0.lines().join("\n")
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        frame.render_widget(&*self.0, area);
    }
}
