//! One session: its transcript and controls, and all that is known of it.

use lemon_omp_protocol::api::params::{Get, ReadSubagent};
use lemon_omp_protocol::api::{
    Class, Delivery, Entry, Limit, Result, SessionId, Snapshot, Status, Thinking, Worktree, counted,
};
use maud::{Markup, html};

use super::{Page, Query, parts, session_url};
use lemon_omp_present::{details, format, phrases, tail};

impl Page<'_> {
    pub(super) async fn session(&mut self, id: &SessionId) -> Result<Markup> {
        let session = self.omp.call(Get { id: id.clone().into() }).await?.session;
        let most = if self.query.whole.is_some() { usize::MAX } else { tail::ENTRIES };
        self.tail.catch_up(self.omp, id, most).await?;
        let approvals = self.approvals(|request| request.run_id == *id).await?;
        let is_open = matches!(session.status, Status::Running | Status::Idle);
        let history = Query { cwd: Some(phrases::workspace(&session)), ..Query::default() }.on("/omp/history");
        Ok(html! {
            div.heading.spread {
                div {
                    h1.task { (parts::title(&session)) }
                    p.muted { (parts::state(&session)) " " span.id { (id) } @if let Some(activity) = &session.activity { " · " (activity) } }
                }
                div.buttons {
                    @if session.status.is_busy() { div #cancel { (self.form("cancel", id, html! { button { "Cancel turn" } })) } }
                    @if session.status.has_ended() {
                        a.button href=(history) { "Resume…" }
                    } @else {
                        div #close { (self.form("close", id, html! { button { "Close session" } })) }
                    }
                }
            }
            div #notes {
                @if let Some(error) = &session.error { p.note.bad { (error) } }
                @for note in session.loose_ends().iter().map(String::as_str).chain(session.notices.iter().map(|text| &**text)) { p.note.warn { (note) } }
            }
            (approvals)
            div.columns #columns {
                div {
                    (self.transcript(id))
                    @if is_open { div.card #composer { (self.composer(id)) } }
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
        html! {
            section.card.transcript #transcript tabindex="0" aria-label="Transcript" {
                @if self.query.whole.is_none() && (self.tail.is_cut || self.tail.has_output()) { p #cut { a href={ (session_url(id)) "?whole=true" } { "Show the whole transcript, with all output" } } }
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
                @for (mode, label, help) in modes { button.primary[mode == "steer"] name="mode" value=(mode) title=(help) { (label) } }
                small { "Ctrl+Enter steers" }
            }
        };
        self.form("send", id, fields)
    }

    fn configuration(&self, id: &SessionId) -> Markup {
        let browse = Query { session: Some(id.clone()), ..Query::default() }.on("/omp/models");
        let fields = html! {
            label { "Model" input name="model" placeholder="unchanged"; }
            (parts::menu("Thinking", "thinking", "unchanged", Thinking::WORDS))
            div.buttons { button { "Apply" } a href=(browse) { "Browse omp models" } }
        };
        html! { details.card #configure { summary { "Configure model / thinking" } (self.form("configure", id, fields)) } }
    }

    pub(super) async fn subagent(&self, id: &SessionId) -> Result<Markup> {
        let child = self.query.child.as_deref().unwrap_or_default().parse();
        let subagent_id = child.map_err(|rule| Class::InvalidParams.error(format!("the subagent's name {rule}")))?;
        let before_byte = self.query.offset.map(|offset| offset as u64);
        let page = ReadSubagent::new(id.clone().into(), subagent_id);
        let read =
            self.omp.call(ReadSubagent { limit: Some(Limit::MOST), before_byte, full: Some(true), ..page }).await?;
        let earlier = Query {
            child: self.query.child.clone(),
            offset: Some(read.transcript.from_byte as usize),
            ..Query::default()
        };
        Ok(html! {
            div.heading {
                h1 { "Subagent " (format::path(&read.subagent_id)) }
                p.muted { "Its messages, in " a.id href=(session_url(id)) { (id) } }
            }
            @if read.transcript.from_byte > 0 { p { a.button href=(earlier.on(&(session_url(id) + "/subagent"))) { "Earlier messages" } } }
            dl.card.messages {
                @for message in read.transcript.messages.iter().filter(|message| !message.with_calls().is_empty()) {
                    dt { (message.role) @if let Some(tool) = &message.tool_name { " · " (tool) } }
                    dd.answer { (message.with_calls()) }
                }
            }
        })
    }
}

fn entry(entry: &Entry) -> Markup {
    html! {
        @match entry {
            Entry::Message { delivery, text } => p.message { @if *delivery != Delivery::Prompt { small { (delivery) } br; } (text) },
            Entry::Answer { text } | Entry::Say { text } => p.answer { (text.trim()) },
            Entry::ToolStart { name, subject } => p.tool { b { (name) } " " (subject.as_deref().unwrap_or_default().trim()) },
            Entry::ToolEnd { in_background: true, .. } => p.muted { "It goes on in the background." },
            Entry::ToolEnd { is_error, output, .. } => details.output.failed[*is_error] {
                summary { @if *is_error { "Failed: " } (output.line(90)) }
                pre { (output) }
            },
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
            section.card #todos { h2 { "Todos" } ul.plain { @for todo in &session.todos { li { small { (todo.status.replace('_', " ")) } " " (todo.content) } } } }
        }
        @if !session.subagents.is_empty() {
            section.card #subagents {
                h2 { "Subagents" }
                ul.plain {
                    @for child in &session.subagents {
                        @let read = Query { child: Some(child.id.to_string()), ..Query::default() }.on(&(session_url(&session.id) + "/subagent"));
                        li {
                            div.spread { b { (child.id) } @if !session.status.has_ended() { a href=(read) { "Transcript tail" } } }
                            small {
                                (child.status) " · " (counted(child.tool_calls, "tool call")) " · "
                                (format::grouped(child.usage.tokens.unwrap_or(0))) " tokens, " (format::or_dash(child.usage.cost))
                            }
                            @if let Some(news) = child.error.as_ref().or(child.activity.as_ref()) { p { (news.line(200)) } }
                        }
                    }
                }
            }
        }
    }
}
