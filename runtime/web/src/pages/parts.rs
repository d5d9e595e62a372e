//! A page is sent in parts, so that a word of an answer does not bring the whole page with it.
//!
//! A part is the content of the element with its id. That element has the attribute `data-part`, and the script then
//! leaves it alone when it merges what surrounds it.

use std::collections::HashMap;

use lemon_omp_protocol::api::Error;
use maud::{Markup, html};
use serde::Serialize;

use super::frame::error_content;

/// A message to the browser. An empty one is a sign of life.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    /// Ids and HTML, each after the part that holds its element.
    parts: Vec<(String, String)>,
    /// Connecting again would not help.
    is_last: bool,
}

impl Update {
    pub fn of(parts: impl IntoIterator<Item = (String, Markup)>) -> Self {
        Self { parts: parts.into_iter().map(|(id, markup)| (id, markup.into_string())).collect(), is_last: false }
    }

    pub fn last(error: &Error) -> Self {
        Self { is_last: true, ..Self::of([("content".to_owned(), error_content(error))]) }
    }
}

/// Of one rendering, the inner ones first.
#[derive(Default)]
pub struct Parts(Vec<(String, String)>);

impl Parts {
    pub fn add(&mut self, id: &str, content: Markup) {
        self.0.push((id.to_owned(), content.into_string()));
    }

    /// Returns the element that stands for it.
    pub fn place(&mut self, id: &str, content: Markup) -> Markup {
        self.add(id, content);
        html! { div id=(id) data-part {} }
    }
}

/// The parts as the browser has them.
#[derive(Default)]
pub struct Shown(HashMap<String, String>);

impl Shown {
    pub fn replace(&mut self, Parts(parts): Parts) -> Option<Update> {
        let changed: Vec<_> = parts.iter().rev().filter(|(id, html)| self.0.get(id) != Some(html)).cloned().collect();
        self.0 = parts.into_iter().collect();
        (!changed.is_empty()).then_some(Update { parts: changed, is_last: false })
    }
}
