//! The output of `omp models --json`, and the search over it.

use std::cmp::Ordering;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{lenient, repair_surrogates};
use crate::api::Model;
use crate::api::params::Models;
use crate::text::{Untrusted, has_words};

/// Providers that run on the user's own machine, where a zero price is true.
const LOCAL_PROVIDERS: [&str; 5] = ["ollama", "llama.cpp", "lm-studio", "vllm", "local"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedModel {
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

impl Price {
    fn is_zero(&self) -> bool {
        self.input == 0.0 && self.output == 0.0
    }
}

/// Every usable model, cheapest first, and those with no listed price last.
#[derive(Debug)]
pub struct Catalog(Vec<Model>);

impl Catalog {
    /// Extensions may print around the document, so each line that could begin it is tried.
    pub fn parse(stdout: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct ModelsOutput<'a> {
            #[serde(borrow)]
            models: Vec<&'a RawValue>,
        }
        let stdout = repair_surrogates(stdout);
        let mut starts = [0].into_iter().chain(memchr::memmem::find_iter(&stdout, b"\n{"));
        let read_from = |at: usize| serde_json::Deserializer::from_slice(&stdout[at..]).into_iter().next()?.ok();
        let output: ModelsOutput = starts.find_map(read_from)?;
        let rows = output.models.iter().filter_map(|row| serde_json::from_str(row.get()).ok());
        let mut models: Vec<Model> = rows.map(model).collect();
        models.sort_by(cheapest_first);
        Some(Self(models))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn search(&self, filter: &Models) -> Vec<Model> {
        let query = filter.query.as_deref().unwrap_or_default();
        let matches = |model: &&Model| {
            let fits_price = model.free || filter.free_only != Some(true);
            let fits_provider = filter.provider.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&model.provider));
            fits_price && fits_provider && has_words(&[&model.selector, &model.name], query)
        };
        let limit = filter.limit.map_or(30, usize::from);
        self.0.iter().filter(matches).take(limit).cloned().collect()
    }
}

/// Whether a price of zero is to be believed.
pub fn is_free(provider: &str, id: &str) -> bool {
    let says_free =
        id.split(|character: char| !character.is_alphanumeric()).any(|word| word.eq_ignore_ascii_case("free"));
    says_free || LOCAL_PROVIDERS.contains(&provider)
}

fn model(row: ListedModel) -> Model {
    let is_believable = |price: &Price| {
        let is_negative = price.input < 0.0 || price.output < 0.0;
        !is_negative && (!price.is_zero() || is_free(&row.provider, &row.id))
    };
    let price = row.cost.filter(is_believable);
    Model {
        selector: format!("{}/{}", row.provider, row.id).into(),
        name: row.name.unwrap_or_else(|| row.id.clone()),
        provider: row.provider,
        id: row.id,
        context_window: row.context_window,
        reasoning: row.reasoning,
        cost_input: price.as_ref().map(|price| price.input),
        cost_output: price.as_ref().map(|price| price.output),
        free: price.is_some_and(|price| price.is_zero()),
    }
}

fn cheapest_first(one: &Model, other: &Model) -> Ordering {
    let price = |model: &Model| match (model.cost_input, model.cost_output) {
        (Some(input), Some(output)) => input + output,
        _ => f64::INFINITY,
    };
    let by_price = price(one).total_cmp(&price(other));
    by_price.then_with(|| one.name.cmp(&other.name)).then_with(|| one.selector.cmp(&other.selector))
}
