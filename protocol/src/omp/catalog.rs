//! The output of `omp models --json`, and the search over it.

use std::cmp::Ordering;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{lenient, repair_surrogates};
use crate::api::Model;
use crate::api::params::Models;
use crate::text::Untrusted;

/// Providers that run on the user's own machine, where a zero price is true.
const LOCAL_PROVIDERS: [&str; 5] = ["ollama", "llama.cpp", "lm-studio", "vllm", "local"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    provider: Untrusted,
    id: Untrusted,
    #[serde(default, deserialize_with = "lenient")]
    name: Option<Untrusted>,
    #[serde(default, deserialize_with = "lenient")]
    context_window: Option<u64>,
    #[serde(default, deserialize_with = "lenient")]
    reasoning: bool,
    #[serde(default, deserialize_with = "lenient")]
    cost: Option<Price>,
}

#[derive(Deserialize)]
struct Price {
    input: f64,
    output: f64,
}

/// Every usable model, cheapest first, and those with no listed price last.
#[derive(Debug)]
pub struct Catalog(Vec<Model>);

impl Catalog {
    /// Extensions may print around the document, so each line that could begin it is tried.
    pub fn parse(stdout: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Document<'a> {
            #[serde(borrow)]
            models: Vec<&'a RawValue>,
        }
        let stdout = repair_surrogates(stdout);
        let starts = [0].into_iter().chain(memchr::memmem::find_iter(&stdout, b"\n{"));
        let document: Document = starts
            .filter_map(|at| serde_json::Deserializer::from_slice(&stdout[at..]).into_iter().next()?.ok())
            .next()?;
        let mut models: Vec<Model> =
            document.models.iter().filter_map(|row| serde_json::from_str(row.get()).ok()).map(model).collect();
        models.sort_by(cheapest_first);
        Some(Self(models))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn search(&self, filter: &Models) -> Vec<Model> {
        let query = filter.query.as_ref().map(|query| query.to_lowercase()).unwrap_or_default();
        let matches = |model: &&Model| {
            (model.free || !filter.free_only.unwrap_or(false))
                && filter.provider.as_ref().is_none_or(|provider| provider.eq_ignore_ascii_case(&model.provider))
                && [&model.selector, &model.name].iter().any(|text| text.to_lowercase().contains(&query))
        };
        self.0.iter().filter(matches).take(filter.limit.map_or(30, usize::from)).cloned().collect()
    }
}

/// Whether a price of zero is to be believed.
pub fn is_free(provider: &str, id: &str) -> bool {
    let says_free =
        id.split(|character: char| !character.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case("free"));
    says_free || LOCAL_PROVIDERS.contains(&provider)
}

fn model(row: Row) -> Model {
    let zero_is_true = is_free(&row.provider, &row.id);
    let price = row
        .cost
        .filter(|price| price.input.min(price.output) >= 0.0 && (price.input + price.output > 0.0 || zero_is_true));
    Model {
        selector: format!("{}/{}", row.provider, row.id).into(),
        name: row.name.unwrap_or_else(|| row.id.clone()),
        provider: row.provider,
        id: row.id,
        context_window: row.context_window,
        reasoning: row.reasoning,
        cost_input: price.as_ref().map(|price| price.input),
        cost_output: price.as_ref().map(|price| price.output),
        free: price.is_some_and(|price| price.input + price.output == 0.0),
    }
}

fn cheapest_first(one: &Model, other: &Model) -> Ordering {
    let price =
        |model: &Model| model.cost_input.zip(model.cost_output).map_or(f64::INFINITY, |(input, output)| input + output);
    price(one).total_cmp(&price(other)).then_with(|| (&one.name, &one.selector).cmp(&(&other.name, &other.selector)))
}
