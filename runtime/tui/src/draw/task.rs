//! An open task: its header, one of its tabs, and the approval that it waits for.

use std::time::Instant;

use lemon_omp_present::card::Card;
use lemon_omp_present::format::{WARN, paint};
use lemon_omp_present::patch;
use lemon_omp_protocol::api::{Lane, counted};
use lemon_omp_protocol::text::Untrusted;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

use super::{task_header, task_tabs};
use crate::drafts::Topic;
use crate::panel::Panel;
use crate::text::wrap;
use crate::view::task::{Tab, TaskView};
use crate::widgets::{KeyHints, boxed, scrolled};

pub fn draw(frame: &mut Frame, area: Rect, panel: &mut Panel) -> Vec<KeyHints> {
    let Some(view) = &panel.view else { return Vec::new() };
    let inside = boxed(frame, area, &task_header::title(panel, view), &corner(panel, view));
    let mut header = task_header::lines(panel, view, inside.width);
    header.truncate(usize::from(inside.height / 3));
    header.push(task_header::tabs(view.tab, inside.width));
    let unsent = unsent(panel, view);
    let approval = approval_lines(panel, inside.width);
    let room = inside.height.saturating_sub(header.len() as u16);
    let approval_height = approval.len().min(room.into()) as u16;
    let unsent = unsent.filter(|_| approval_height < room);

    let heights = [Length(header.len() as u16), Fill(1), Length(approval_height), Length(unsent.is_some().into())];
    let [header_area, tab_area, approval_area, unsent_area] = Layout::vertical(heights).areas(inside);
    frame.render_widget(Text::from(header), header_area);
    frame.render_widget(unsent.unwrap_or_default().yellow(), unsent_area);
    panel.page = usize::from(tab_area.height.saturating_sub(1)).max(1);
    task_tabs::draw(frame, tab_area, panel);
    draw_approval(frame, approval_area, panel, &approval).unwrap_or_else(|| hints(panel))
}

fn corner(panel: &Panel, view: &TaskView) -> String {
    let corner = match view.tab {
        Tab::Diff => view.shown_diff().and_then(|diff| diff.place()),
        _ => panel.subagent.as_ref().map(|name| format!("v reads subagent {}", name.line(40))),
    };
    corner.unwrap_or_default()
}

/// What the next message will hold.
fn unsent(panel: &Panel, view: &TaskView) -> Option<String> {
    let mut parts = Vec::new();
    let comments = panel.drafts.comments(&view.id).len() as u64;
    parts.extend((comments > 0).then(|| counted(comments, "comment")));
    let draft = panel.drafts.get(&Topic::Message(view.id.clone()));
    parts.extend(draft.map(|text| format!("“{}”", Untrusted::new(text).line(200))));
    (!parts.is_empty() && panel.dialog.is_none()).then(|| format!("not sent yet: {}", parts.join(" and ")))
}

fn approval_lines(panel: &mut Panel, width: u16) -> Vec<Line<'static>> {
    let pending = panel.pending();
    let Some(shown) = &mut panel.approval else { return Vec::new() };
    let number = pending.iter().position(|request| *request == shown.request).unwrap_or(0) + 1;
    let heading = paint(WARN.bold(), format!("Approval {number} of {}", pending.len()));
    shown.lines.take_if(|(laid_out_for, _)| *laid_out_for != width);
    let (_, request) = shown.lines.get_or_insert_with(|| {
        let call = patch::colour(patch::lines_of_approval(&shown.request.action.details));
        (width, wrap(&format!("{}\n{call}", shown.request.question()), width, 4))
    });
    let mut lines = vec![Line::from("─".repeat(width.into())).yellow()];
    lines.extend(wrap(&heading, width, 4));
    lines.extend_from_slice(request);
    lines
}

/// `None` if no approval is shown.
fn draw_approval(frame: &mut Frame, area: Rect, panel: &mut Panel, lines: &[Line<'static>]) -> Option<Vec<KeyHints>> {
    let shown = panel.approval.as_mut()?;
    scrolled(frame, area, lines, &mut shown.scroll);
    shown.page = area.height.into();
    shown.is_long = lines.len() > shown.page;
    let now = Instant::now();
    shown.guard.record_draw(!area.is_empty() && shown.scroll + shown.page >= lines.len(), now);
    let mut hints = if !shown.guard.takes_keys(now) {
        Vec::new()
    } else if !shown.guard.is_read() {
        vec!["↓ scroll to its end", "n deny"]
    } else {
        vec!["a approve once", "n deny"]
    };
    hints.extend(["Enter back", "[/] other requests", "? help"]);
    Some(hints)
}

fn hints(panel: &Panel) -> Vec<KeyHints> {
    let Some(view) = &panel.view else { return Vec::new() };
    let mut deeds = panel.card().map(deed_hints).unwrap_or_default();
    let is_task = panel.card().and_then(Card::task).is_some();
    if view.tab == Tab::Diff && !is_task {
        deeds.insert(0, "M merge");
    }
    let (first_deed, other_deeds) = deeds.split_at(deeds.len().min(1));
    let of_tab: &[KeyHints] = match view.tab {
        Tab::Diff => &["i comment", "←→ file", "o fold"],
        Tab::Conversation if view.conversation.has_calls() => &["←→ tool call", "o open"],
        Tab::Conversation | Tab::Check | Tab::Details => &[],
    };
    [first_deed, &["s reply"], of_tab, &["g next", "Enter back"], other_deeds, &["? help"]].concat()
}

/// What can be done to it now, the likeliest first.
pub fn deed_hints(card: Card) -> Vec<KeyHints> {
    let state = card.task().map(|task| task.state);
    let is_open = card.session().is_some_and(|session| !session.status.has_ended());
    let hints = [
        ("a approval", card.session().is_some_and(|session| !session.pending_approvals.is_empty())),
        ("A answer", card.session().is_some_and(|session| session.question.is_some())),
        ("L land", state.is_some_and(|state| state.can_land())),
        ("P publish", state.is_some_and(|state| state.can_land())),
        ("T retry", state.is_some_and(|state| state.can_retry())),
        ("C check again", state.is_some_and(|state| state.can_recheck())),
        ("X discard", state.is_some_and(|state| state.can_retry())),
        ("c cancel", card.lane() == Lane::Waiting || card.session().is_some_and(|session| session.status.is_busy())),
        ("x close", is_open),
    ];
    hints.into_iter().filter(|(_, applies)| *applies).map(|(hint, _)| hint).collect()
}
