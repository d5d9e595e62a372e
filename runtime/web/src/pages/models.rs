//! omp's models, to choose one for a new session or for an open one.

use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::params::Models;
use lemon_omp_protocol::api::{Limit, Model, Result};
use maud::{Markup, html};

use super::widgets::switch;
use super::{Page, PageQuery};
use crate::values::optional;

impl Page {
    pub(super) async fn models(&self) -> Result<Markup> {
        let search = self.query.search.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let query = optional("search", search.unwrap_or_default())?;
        let params = Models { query, provider: None, free_only: self.query.free, limit: Some(Limit::MOST) };
        let models = self.omp.call(params).await?.models;
        Ok(html! {
            div.heading {
                h1 { "Models" }
                p.muted { "Cheapest first. Prices are for a million tokens, in and out." }
            }
            form.card.fields method="get" action="/omp/models" {
                label.wide { "Search" input type="search" name="search" value=[search]; }
                @if let Some(id) = &self.query.session { input type="hidden" name="session" value=(id); }
                (switch("Free only", "free", self.query.free == Some(true), ""))
                button { "Search" }
            }
            @if models.is_empty() {
                div.empty { h2 { "No model matches" } p { code { "lemon-omp doctor" } " says whether omp has any." } }
            } @else {
                ul.card.models { @for model in &models { (self.model_row(model)) } }
                @if models.len() >= Limit::<200>::MOST.into() {
                    p.muted { "There may be more; search to narrow them down." }
                }
            }
        })
    }

    fn model_row(&self, model: &Model) -> Markup {
        html! {
            li {
                span.main { b.clipped { (model.selector) } small.clipped { (model.name) } }
                small { (format::or_dash(model.context_window.map(format::grouped))) " of context" }
                span.figure { span.pill[model.free].good[model.free] { (phrases::price(model)) } }
                div.end { (self.model_button(model)) }
            }
        }
    }

    fn model_button(&self, model: &Model) -> Markup {
        if let Some(id) = &self.query.session {
            return html! {
                form method="post" action="/omp/do/configure" {
                    input type="hidden" name="id" value=(id);
                    button.quiet name="model" value=(model.selector) { "Switch" }
                }
            };
        }
        let query = PageQuery { model: Some(model.selector.to_string()), ..PageQuery::default() };
        html! { a href=(query.on("/omp/new")) { "Use" } }
    }
}
