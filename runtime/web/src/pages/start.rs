//! The form for new tasks and sessions, and the receipts of a batch.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use lemon_omp_present::format;
use lemon_omp_protocol::api::params::ListHosts;
use lemon_omp_protocol::api::results::TaskResult;
use lemon_omp_protocol::api::{ApprovalMode, Result, Thinking};
use maud::{Markup, html};

use super::widgets::{attachments, field, menu, switch};
use super::{Page, task_url};

impl Page {
    /// Those of the latest work, newest first.
    pub(super) fn workspaces(&self) -> Vec<String> {
        let mut cards = self.board.cards();
        cards.sort_by_key(|card| Reverse(card.added_at()));
        let mut seen = BTreeSet::new();
        cards.into_iter().map(|card| card.repo()).filter(|repo| seen.insert(*repo)).map(format::path).collect()
    }

    /// `names` are the hosts' workspaces, which it offers too.
    pub(super) fn workspace_field(&self, names: &[&str]) -> Markup {
        let known = self.workspaces();
        let chosen = self.query.workspace.as_ref().or(known.first());
        html! {
            label.wide {
                "Workspace"
                input name="workspace" required list="workspaces" placeholder="/path/to/a/checkout" autocapitalize="none" value=[chosen];
            }
            datalist #workspaces {
                @for place in known.iter().map(String::as_str).chain(names.iter().copied()) { option value=(place) {} }
            }
        }
    }

    /// The script keeps all its fields as a draft. Once it is sent, those within `data-lasting` stay for the next.
    pub(super) async fn new_work(&self) -> Result<Markup> {
        let hosts = self.omp.call(ListHosts {}).await?.hosts;
        let names: BTreeSet<&str> = hosts.iter().flat_map(|host| &host.workspaces).map(|name| &**name).collect();
        let names = Vec::from_iter(names);
        Ok(html! {
            div.narrow {
                div.heading { h1 { "New task" } }
                form.card #new method="post" action="/omp/do/start" data-draft {
                    label { "Prompt" textarea name="message" rows="6" autofocus placeholder="What should it do? You can paste an image." {} }
                    (attachments())
                    (switch("Start parallel workers", "parallel", false, "One for each prompt, with a blank line between them."))
                    div.fields data-lasting {
                        (self.workspace_field(&names))
                        label { "Model" input name="model" placeholder="default" autocapitalize="none" value=[&self.query.model]; }
                        a.beside href="/omp/models" { "Browse omp models" }
                    }
                    (kind())
                    (options(!names.is_empty()))
                    div.buttons { button.primary { span.for-task { "Add" } span.for-session { "Start" } } }
                }
            }
        })
    }
}

fn kind() -> Markup {
    let kinds = [
        ("task", "A task", "It is queued, works in a worktree, is checked, and waits for your review."),
        ("session", "A session", "It starts now, and stays open to talk to."),
    ];
    html! {
        fieldset data-lasting {
            legend.unseen { "Kind" }
            @for (value, label, help) in kinds {
                label.switch { input type="radio" name="kind" value=(value) checked[value == "task"]; span { (label) " " small { (help) } } }
            }
        }
        div.fields.for-task {
            (field("Name", "name", "optional"))
            (field("After", "after", "names of tasks"))
            (field("Check", "check", "the project's"))
        }
        div.for-session {
            div data-lasting { (switch("Isolate", "isolate", false, "Work in a Git worktree, on a branch of its own.")) }
            (switch("Queue", "queue", false, "Wait for a slot, and close after the turn."))
        }
    }
}

fn options(has_named_workspaces: bool) -> Markup {
    html! {
        div.fields data-lasting {
            (menu("Thinking", "thinking", "omp default", Thinking::WORDS))
            (menu("Approval mode", "approval_mode", "omp default", ApprovalMode::WORDS))
            (field("Cost limit", "cost_limit", "dollars"))
        }
        label.wide { "A file of tasks, in place of the prompt" input type="file" name="file"; }
        details #more {
            summary { "More options" }
            div.fields {
                (field("Base", "base", "branch, tag or commit"))
                (field("Fallback model", "fallback_model", "provider/id"))
                label.for-task { "Repairs" input name="repairs" inputmode="numeric" placeholder="the project's, or 2"; }
                (field("Token limit", "token_limit", "such as 500000"))
                (field("Call limit", "call_limit", "for each prompt"))
                (field("Time limit", "time_limit", "such as 30m"))
                (field("Memory limit", "memory_limit", "such as 4G"))
                @if has_named_workspaces {
                    (field("Host", "host", "any"))
                    (field("Labels", "labels", "key=value"))
                }
            }
        }
    }
}

pub fn task_receipts(results: &[TaskResult]) -> Markup {
    html! {
        @for result in results {
            p {
                "task " (result.number()) ": "
                @if let Some(session) = &result.session { a.id href=(task_url(&session.id)) { (session.id) } }
                @if let Some(error) = &result.error {
                    (error.message)
                    @if let Some(id) = &error.details.id { " (check " a.id href=(task_url(id)) { (id) } ")" }
                }
            }
        }
    }
}
