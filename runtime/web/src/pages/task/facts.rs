//! The column beside a conversation.

use lemon_omp_present::{details, format, phrases};
use lemon_omp_protocol::api::results::SessionBrief;
use lemon_omp_protocol::api::{Snapshot, Status, Subagent, Task, Thinking, Worktree, counted};
use maud::{Markup, html};

use crate::pages::widgets::{field, form, menu};
use crate::pages::{PageQuery, task_url};

pub fn all(session: &Snapshot, task: Option<&Task>, brief: &SessionBrief) -> Markup {
    html! {
        aside #side aria-label="Details" {
            (facts(session, task, brief))
            (work(session))
            @if let Some(tree) = &session.worktree { (worktree(tree)) }
            @if matches!(session.status, Status::Running | Status::Idle) { (configuration(session)) }
        }
    }
}

fn list(facts: impl IntoIterator<Item = (&'static str, String)>) -> Markup {
    html! { @for (label, text) in facts { @if !text.is_empty() { dt { (label) } dd { (text) } } } }
}

fn facts(session: &Snapshot, task: Option<&Task>, brief: &SessionBrief) -> Markup {
    let has_run = session.launched_at.is_some() || session.ran_ms > 0;
    let if_run = |text: String| if has_run { text } else { String::new() };
    let facts = [
        ("Workspace", phrases::place(session)),
        ("Model", phrases::model(session, brief)),
        ("Owner", session.owner.key().map(ToString::to_string).unwrap_or_default()),
        ("Sandbox", session.sandbox.to_string()),
        ("Approvals", if_run(details::approvals(session))),
        ("Usage", if_run(format::usage(&task.map_or(session.usage, |task| task.usage)))),
        ("Budget", details::budget(&session.budget)),
        ("Time", if_run(details::time(session))),
        (
            "Resources",
            session.resources.iter().filter(|_| !session.status.has_ended()).map(details::resources).collect(),
        ),
    ];
    html! {
        section.card #facts {
            dl.facts { (list(facts)) @if let Some(task) = task { (of_task(task)) } }
        }
    }
}

fn of_task(task: &Task) -> Markup {
    html! {
        @if task.repairs > 0 { dt { "Repairs" } dd { (task.repairs) " of " (task.max_repairs) } }
        @if !task.after.is_empty() {
            dt { "After" } dd { @for id in &task.after { a href=(task_url(id)) { (id) } " " } }
        }
        @if let Some(commit) = &task.commit { dt { "Landed as" } dd { code { (format!("{commit:.12}")) } } }
    }
}

fn worktree(tree: &Worktree) -> Markup {
    let state = match (tree.kept, &tree.reason) {
        (None, _) => "in use".to_owned(),
        (Some(true), reason) => format!("kept: {}", format::or_dash(reason.as_ref())),
        (Some(false), _) => "removed".to_owned(),
    };
    let facts = [
        ("Path", format::path(&tree.path)),
        ("Branch", tree.branch.clone()),
        ("Base", format::or_dash(tree.base.as_ref())),
        ("State", state),
    ];
    html! {
        details.card #worktree {
            summary { h2 { "Worktree" } }
            dl.facts { (list(facts)) }
            @if tree.kept != Some(false) {
                p.muted { "By hand, once its work is committed: " code { "git merge " (tree.branch) } }
            }
        }
    }
}

fn configuration(session: &Snapshot) -> Markup {
    let browse = PageQuery { session: Some(session.id.clone()), ..PageQuery::default() }.on("/omp/models");
    let fields = html! {
        (field("Model", "model", "unchanged"))
        (menu("Thinking", "thinking", "unchanged", Thinking::WORDS))
        div.buttons { button { "Apply" } a href=(browse) { "Browse omp models" } }
    };
    html! {
        details.card #configure { summary { h2 { "Configure model / thinking" } } (form("configure", &session.id, fields)) }
    }
}

fn work(session: &Snapshot) -> Markup {
    html! {
        @if !session.todos.is_empty() {
            section.card #todos {
                h2 { "Todos" }
                ul.plain {
                    @for todo in &session.todos { li { small { (todo.status.replace('_', " ")) } " " (todo.content) } }
                }
            }
        }
        @if !session.subagents.is_empty() {
            section.card #subagents {
                h2 { "Subagents" }
                ul.plain { @for child in &session.subagents { (subagent(session, child)) } }
            }
        }
    }
}

fn subagent(parent: &Snapshot, child: &Subagent) -> Markup {
    let query = PageQuery { child: Some(child.id.to_string()), ..PageQuery::default() };
    let transcript = query.on(&(task_url(&parent.id) + "/subagent"));
    html! {
        li {
            div.spread { b { (child.id) } a href=(transcript) { "Transcript tail" } }
            small {
                (child.status) " · " (counted(child.tool_calls, "tool call")) " · "
                (format::grouped(child.usage.tokens.unwrap_or(0))) " tokens, " (format::or_dash(child.usage.cost))
            }
            @if let Some(latest) = child.error.as_ref().or(child.activity.as_ref()) { p { (latest.line(200)) } }
        }
    }
}
