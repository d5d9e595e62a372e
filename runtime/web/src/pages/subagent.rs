//! The messages of one subagent.

use lemon_omp_present::format;
use lemon_omp_protocol::api::params::ReadSubagent;
use lemon_omp_protocol::api::{Class, Limit, Result, SessionRef};
use maud::{Markup, html};

use super::{Page, PageQuery, conversation, task_url};

impl Page {
    pub(super) async fn subagent(&self, id: &SessionRef) -> Result<Markup> {
        let child = self.query.child.as_deref().unwrap_or_default().parse();
        let subagent_id = child.map_err(|rule| Class::InvalidParams.error(format!("the subagent's name {rule}")))?;
        let before_byte = self.query.offset.map(|offset| offset as u64);
        let page = ReadSubagent::new(id.clone(), subagent_id);
        let read =
            self.omp.call(ReadSubagent { limit: Some(Limit::MOST), before_byte, full: Some(true), ..page }).await?;
        let earlier = PageQuery {
            child: self.query.child.clone(),
            offset: Some(read.transcript.from_byte as usize),
            ..PageQuery::default()
        };
        let earlier = earlier.on(&(task_url(id) + "/subagent"));
        Ok(html! {
            div.heading {
                h1 { "Subagent " (format::path(&read.subagent_id)) }
                p.muted { "Its messages, in " a.id href=(task_url(id)) { (id) } }
            }
            @if read.transcript.from_byte > 0 { p { a.button href=(earlier) { "Earlier messages" } } }
            div.card.transcript #messages { (conversation::stored(&read.transcript.messages)) }
        })
    }
}
