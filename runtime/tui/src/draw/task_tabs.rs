//! The tabs of an open task.

use lemon_omp_present::card::Card;
use lemon_omp_present::format::{self, WARN, dim, paint};
use lemon_omp_present::{details, task};
use lemon_omp_protocol::api::{Delivery, Entry, Snapshot, Status, Task};
use lemon_omp_protocol::text::Untrusted;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Text};

use crate::panel::Panel;
use crate::text::wrap;
use crate::view::conversation::entry_lines;
use crate::view::task::{DiffTab, Tab, TaskView};
use crate::widgets::scrolled;

pub fn draw(frame: &mut Frame, area: Rect, panel: &mut Panel) {
    let session = panel.session().cloned();
    let Some(view) = &mut panel.view else { return };
    let task = panel.board.card(&view.id).and_then(Card::task);
    let height = usize::from(area.height);
    let lines = match (view.tab, &mut view.diff) {
        (Tab::Diff, DiffTab::Shown(diff)) => {
            panel.reviewed.insert(view.id.clone(), diff.work.clone());
            diff.page(area.width, height, panel.drafts.comments(&view.id))
        }
        (Tab::Diff, DiffTab::Refused(why)) => wrap(why, area.width, 0),
        (Tab::Diff, DiffTab::Loading) => wrap(&dim("Reading…"), area.width, 0),
        (Tab::Check, _) => check_page(view, task, area),
        (Tab::Conversation, _) => {
            let trailer = trailer(view, session.as_deref(), area.width);
            view.conversation.page(area.width, height, trailer)
        }
        (Tab::Details, _) => {
            let text = match (&session, task) {
                (Some(session), Some(task)) => details::describe_task(session, task, None),
                (Some(session), None) => details::describe(session),
                (None, _) => dim("Reading…"),
            };
            return scrolled(frame, area, &wrap(&text, area.width, details::LABEL_WIDTH), &mut view.details_scroll);
        }
    };
    frame.render_widget(Text::from(lines), area);
}

/// The verdict stays in view, above the end of the output.
fn check_page(view: &mut TaskView, task: Option<&Task>, area: Rect) -> Vec<Line<'static>> {
    let Some(task) = task else { return wrap("Only a task has a check.", area.width, 0) };
    let mut verdict = task::check(task);
    if task.repairs > 0 {
        verdict += &dim(format!(" (after {} of {} repairs)", task.repairs, task.max_repairs));
    }
    let mut lines = wrap(&verdict, area.width, 2);
    lines.truncate(usize::from(area.height / 2));
    let room = usize::from(area.height) - lines.len();
    let output = view.check_output.at(area.width);
    let top = view.check_scroll.fit(output.len(), room);
    lines.extend(output.iter().skip(top).take(room).cloned());
    lines
}

/// What is not in the log yet: the messages that wait, and the question that is open.
fn trailer(view: &TaskView, session: Option<&Snapshot>, width: u16) -> Vec<Line<'static>> {
    let (Some(facts), Some(session)) = (&view.facts, session) else { return wrap(&dim("Reading…"), width, 0) };
    let message = |delivery, text: &Untrusted| entry_lines(&Entry::Message { delivery, text: text.clone() }, width);
    let mut lines = Vec::new();
    let next_prompt = facts.brief.prompt.as_ref().filter(|_| session.status == Status::Queued);
    let first_prompt = view.report().and_then(|report| report.prompt.as_ref()).or(facts.brief.prompt.as_ref());
    if next_prompt.is_none() && !view.conversation.has_begun() {
        lines.extend(first_prompt.into_iter().flat_map(|text| message(Delivery::Prompt, text)));
    }
    if next_prompt.is_some() || !session.waiting_messages.is_empty() {
        lines.extend(wrap(&dim("── waiting to be read"), width, 0));
    }
    lines.extend(next_prompt.into_iter().flat_map(|text| message(Delivery::Prompt, text)));
    for waiting in &session.waiting_messages {
        lines.extend(message(waiting.delivery, &waiting.text));
    }
    let mut notes = format::caveats(session);
    notes.extend(session.question.is_some().then(|| paint(WARN.bold(), "A opens the question to answer it")));
    if session.status.is_busy() && session.question.is_none() {
        notes.extend(session.activity.as_ref().map(|activity| dim(format!("… {}", activity.line(200)))));
    }
    lines.extend(wrap(&notes.join("\n"), width, 2));
    lines
}
