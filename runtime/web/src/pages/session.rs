//! One session: its transcript and controls, and all that is known of it.

use lemon_omp_present::{details, format, phrases};
use lemon_omp_protocol::api::params::Get;
use lemon_omp_protocol::api::{
    Delivery, Entry, Result, SessionId, Snapshot, Status, Subagent, Thinking, Worktree, counted,
};
use maud::{Markup, html};

use super::{Page, PageQuery, parts, session_url};

impl Page<'_> {
    pub(super) async fn session(&mut self, id: &SessionId) -> Result<Markup> {
        let session = self.omp.call(Get { id: id.clone().into() }).await?.session;
        let is_whole = self.query.whole.is_some();
        self.tail.catch_up(self.omp, id, is_whole).await?;
        let approvals = self.approvals(|request| request.run_id == *id).await?;
        let notices = session.notices.iter().map(ToString::to_string);
        let notes = session.loose_ends().into_iter().chain(notices);
        let is_open = matches!(session.status, Status::Running | Status::Idle);
        let history = PageQuery { cwd: Some(phrases::workspace(&session)), ..PageQuery::default() }.on("/omp/history");
        Ok(html! {
            div.heading.spread {
                div {
                    h1.task { (parts::title(&session)) }
                    p.muted {
                        (parts::state(&session)) " " span.id { (id) }
                        @if let Some(activity) = &session.activity { " · " (activity) }
                    }
                }
                div.buttons {
                    @if session.status.is_busy() {
                        div #cancel { (self.form("cancel", id, html! { button { "Cancel turn" } })) }
                    }
                    @if session.status.has_ended() {
                        a.button href=(history) { "Resume…" }
                    } @else {
                        div #close { (self.form("close", id, html! { button { "Close session" } })) }
                    }
                }
            }
            div #notes {
                @if let Some(error) = &session.error { p.note.bad { (error) } }
                @for note in notes { p.note.warn { (note) } }
            }
            (approvals)
            (self.questions([&*session]))
            div.columns #columns {
                div {
                    (self.transcript(id))
                    @if is_open { div.card #composer { (self.composer(id)) } }
                    @if session.status.has_ended() { div.card #reply { (self.reply(id)) } }
                }
                div {
                    (facts(&session))
                    @if let Some(tree) = &session.worktree { (worktree(id, tree)) }
                    @if is_open { (self.configuration(id)) }
                    (work(&session))
                }
            }
        })
    }

    fn transcript(&self, id: &SessionId) -> Markup {
        let is_abridged = self.query.whole.is_none() && (self.tail.is_cut || self.tail.has_output());
        html! {
            section.card.transcript #transcript tabindex="0" aria-label="Transcript" {
                @if is_abridged {
                    p #cut {
                        a href={ (session_url(id)) "?whole=true" } { "Show the whole transcript, with all output" }
                    }
                }
                @for logged in &self.tail.entries { div id={ "entry-" (logged.seq) } { (entry(&logged.entry)) } }
                @if !self.tail.unfinished.is_empty() { p.answer #unfinished { (self.tail.unfinished) } }
                @if self.tail.entries.is_empty() { p.muted { "Nothing has been said." } }
            }
        }
    }

    fn composer(&self, id: &SessionId) -> Markup {
        let modes = [
            ("steer", "Steer", "The model sees it at its next step"),
            ("followUp", "Follow-up", "It runs after the current answer"),
            ("redirect", "Redirect", "Stops the turn, and starts a new one with it"),
        ];
        let fields = html! {
            label { "Message" textarea #message name="text" rows="3" required {} }
            div.buttons {
                @for (mode, label, help) in modes {
                    button.primary[mode == "steer"] name="mode" value=(mode) title=(help) { (label) }
                }
                small { "Ctrl+Enter steers" }
            }
        };
        self.form("send", id, fields)
    }

    fn reply(&self, id: &SessionId) -> Markup {
        let fields = html! {
            label { "Reply" textarea #reply-text name="text" rows="3" required {} }
            div.buttons {
                button.primary name="mode" value="steer" { "Send reply" }
                small { "It is queued again, and goes on with its conversation" }
            }
        };
        self.form("send", id, fields)
    }

    fn configuration(&self, id: &SessionId) -> Markup {
        let browse = PageQuery { session: Some(id.clone()), ..PageQuery::default() }.on("/omp/models");
        let fields = html! {
            label { "Model" input name="model" placeholder="unchanged"; }
            (parts::menu("Thinking", "thinking", "unchanged", Thinking::WORDS))
            div.buttons { button { "Apply" } a href=(browse) { "Browse omp models" } }
        };
        html! {
            details.card #configure { summary { "Configure model / thinking" } (self.form("configure", id, fields)) }
        }
    }
}

fn entry(entry: &Entry) -> Markup {
    html! {
        @match entry {
            Entry::Message { delivery, text } => p.message {
                @if *delivery != Delivery::Prompt { small { (delivery) } br; }
                (text)
            },
            Entry::Answer { text } | Entry::Say { text } => p.answer { (text.trim()) },
            Entry::ToolStart { name, subject } => p.tool {
                b { (name) } " " (subject.as_deref().unwrap_or_default().trim())
            },
            Entry::ToolEnd { in_background: true, .. } => p.muted { "It goes on in the background." },
            Entry::ToolEnd { is_error, output, .. } => details.output.failed[*is_error] {
                summary { @if *is_error { "Failed: " } (output.line(90)) }
                pre { (output) }
            },
            Entry::Asked { text } => p.answer { b { "Question" } br; (text) },
            Entry::Answered { text, by } => p.message { small { "answer by " (by) } br; (text) },
            Entry::Notice { text } => p.notice { (text) },
            Entry::TurnEnd { outcome, error } => p.rule { (outcome) @if let Some(error) = error { ": " (error) } },
            Entry::TextDelta { .. } | Entry::ThoughtDelta { .. } => {},
        }
    }
}

fn list(facts: impl IntoIterator<Item = (&'static str, String)>) -> Markup {
    html! { dl.facts { @for (label, text) in facts { @if !text.is_empty() { dt { (label) } dd { (text) } } } } }
}

fn facts(session: &Snapshot) -> Markup {
    let facts = [
        ("Workspace", phrases::workspace(session)),
        ("Model", format::model(session)),
        ("Owner", session.owner.key().map(ToString::to_string).unwrap_or_default()),
        ("Approvals", details::approvals(session)),
        ("Sandbox", session.sandbox.to_string()),
        ("Usage", format::usage(&session.usage)),
        ("Budget", details::budget(&session.budget)),
        ("Time", details::time(session)),
        ("Resources", session.resources.iter().map(details::resources).collect()),
    ];
    html! { section.card #facts { h2 { "Session" } (list(facts)) } }
}

fn worktree(id: &SessionId, tree: &Worktree) -> Markup {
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
        section.card #worktree {
            h2 { "Worktree" }
            (list(facts))
            @if tree.kept != Some(false) {
                p.muted { "By hand, once its work is committed: " code { "git merge " (tree.branch) } }
                a.button href={ (session_url(id)) "/diff" } { "Review the diff" }
            }
        }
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
    let transcript = query.on(&(session_url(&parent.id) + "/subagent"));
    html! {
        li {
            div.spread { b { (child.id) } @if !parent.status.has_ended() { a href=(transcript) { "Transcript tail" } } }
            small {
                (child.status) " · " (counted(child.tool_calls, "tool call")) " · "
                (format::grouped(child.usage.tokens.unwrap_or(0))) " tokens, " (format::or_dash(child.usage.cost))
            }
            @if let Some(latest) = child.error.as_ref().or(child.activity.as_ref()) { p { (latest.line(200)) } }
        }
    }
}
