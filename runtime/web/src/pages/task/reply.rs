//! The reply box. It is the same form in every state, so that what is typed in it stays.

use lemon_omp_present::card::Card;
use lemon_omp_protocol::api::{Snapshot, Status, Task, TaskState};
use lemon_omp_protocol::mentions;
use maud::{Markup, html};

use crate::pages::widgets::{attachments, form};

pub fn dock(card: Card, session: &Snapshot) -> Markup {
    let is_in_turn = session.status == Status::Running;
    let has_landed = card.task().is_some_and(|task| task.state == TaskState::Landed);
    let help = match session.status {
        _ if has_landed => "It has landed, so this becomes a new task with the same repository, model and approvals.",
        Status::Running => "The model sees it at its next step.",
        Status::Queued | Status::Starting => "It gets this when its turn comes.",
        _ if card.task().is_some() => "It goes on with its conversation, and is then checked again.",
        _ => "It goes on with its conversation.",
    };
    let fields = html! {
        div #pending-comments data-part {}
        div.compose {
            textarea #message name="message" rows="1" data-draft aria-label="Reply" placeholder="Reply" {}
            @if has_landed {
                input type="hidden" name="background" value=[card.task().map(background)];
                input type="hidden" name="model" value=[&session.model];
                input type="hidden" name="approval_mode" value=[session.approval_mode];
                button.primary #follow-on formaction="/omp/do/start" data-guarded name="workspace" value=(card.repo()) { "Add task" }
            } @else {
                button.primary #send name="mode" value="steer" { @if is_in_turn { "Steer" } @else { "Send" } }
            }
        }
        div.buttons.extras {
            @if is_in_turn {
                button #follow-up name="mode" value="followUp" title="It runs after the current answer" { "Follow-up" }
                button #redirect data-guarded name="mode" value="redirect" title="Stops the turn, and starts a new one" { "Redirect" }
            }
            (attachments())
            small { (help) }
        }
    };
    html! { section.dock #reply aria-label="Reply" { (form("send", &session.id, fields)) } }
}

/// The new task has a conversation of its own, and knows nothing of this one.
fn background(task: &Task) -> String {
    let commit = task.commit.as_ref().map(|commit| format!(" as the commit {commit}")).unwrap_or_default();
    let title = mentions::escape(Card::Task(task, None).title());
    format!("This is about earlier work that has landed{commit}: {title}")
}
