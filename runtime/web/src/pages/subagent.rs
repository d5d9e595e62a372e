//! The messages of one subagent.

use lemon_omp_present::format;
use lemon_omp_protocol::api::params::ReadSubagent;
use lemon_omp_protocol::api::{Class, Limit, Result, SessionId};
use maud::{Markup, html};

use super::{Page, PageQuery, session_url};

impl Page<'_> {
    pub(super) async fn subagent(&self, id: &SessionId) -> Result<Markup> {
        let child = self.query.child.as_deref().unwrap_or_default().parse();
        let subagent_id = child.map_err(|rule| Class::InvalidParams.error(format!("the subagent's name {rule}")))?;
        let before_byte = self.query.offset.map(|offset| offset as u64);
        let page = ReadSubagent::new(id.clone().into(), subagent_id);
        let read =
            self.omp.call(ReadSubagent { limit: Some(Limit::MOST), before_byte, full: Some(true), ..page }).await?;
        let earlier = PageQuery {
            child: self.query.child.clone(),
            offset: Some(read.transcript.from_byte as usize),
            ..PageQuery::default()
        };
        let earlier = earlier.on(&(session_url(id) + "/subagent"));
        Ok(html! {
            div.heading {
                h1 { "Subagent " (format::path(&read.subagent_id)) }
                p.muted { "Its messages, in " a.id href=(session_url(id)) { (id) } }
            }
            @if read.transcript.from_byte > 0 { p { a.button href=(earlier) { "Earlier messages" } } }
            dl.card.messages {
                @for message in read.transcript.messages.iter().filter(|message| !message.with_calls().is_empty()) {
                    dt { (message.role) @if let Some(tool) = &message.tool_name { " · " (tool) } }
                    dd.answer { (message.with_calls()) }
                }
            }
        })
    }
}
