//! Cost by day and by model, against the daily limit.

use std::time::{Duration, UNIX_EPOCH};

use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::limits::DAY_MS;
use lemon_omp_protocol::api::params::Cost;
use lemon_omp_protocol::api::results::{CostReport, CostRow};
use lemon_omp_protocol::api::{Grouping, Millis, Result, Usage};
use maud::{Markup, html};

use super::Page;

const DAYS: u64 = 14;
/// The dearest models get a colour each, and the rest share the last.
const COLOURS: usize = 6;

struct Day<'a> {
    /// `2027-01-31`
    date: String,
    usage: Usage,
    /// Each model that was called, with its rank among all days' models.
    models: Vec<(usize, &'a str, Usage)>,
}

impl Page {
    pub(super) async fn cost(&self) -> Result<Markup> {
        let since = (format::now() / DAY_MS).saturating_sub(DAYS - 1) * DAY_MS;
        let daily = self.omp.call(Cost { since: Some(since), by: Some(Grouping::DayAndModel), id: None }).await?;
        let models = by_model(&daily);
        let days: Vec<_> = (0..DAYS).rev().map(|number| day(since + number * DAY_MS, &daily, &models.rows)).collect();
        let today = days.first().map(|day| day.usage).unwrap_or_default();
        Ok(html! {
            div.heading {
                h1 { "Cost" }
                p.muted {
                    "Today " b { (today.price()) }
                    @match daily.daily_limit {
                        Some(limit) => { " of the daily limit of " (limit) },
                        None => ", with no daily limit",
                    }
                    " · " (DAYS) " days " b { (models.usage.price()) } " · days are in UTC"
                }
                @if let Some(limit) = daily.daily_limit {
                    progress.limit value=(f64::from(today.cost)) max=(f64::from(limit)) aria-label="Today, of the daily limit" {}
                }
            }
            @if !daily.unreachable.is_empty() { p.note.bad { (phrases::unreachable(&daily.unreachable)) } }
            @if models.rows.is_empty() {
                div.empty { h2 { "Nothing spent" } p { "No model was called in the last " (DAYS) " days." } }
            } @else {
                section.card #days { h2 { "By day" } (days_table(&days)) }
                section.card #models { h2 { "By model" } div.scrolls tabindex="0" { (models_table(&models)) } }
            }
        })
    }
}

fn colour(rank: usize) -> String {
    format!("series-{}", rank.min(COLOURS - 1))
}

/// The key of each row in `daily` is a date, a blank and a model.
fn by_model(daily: &CostReport) -> CostReport {
    let without_day = |row: &CostRow| {
        let (_day, model) = row.key.split_once(' ')?;
        Some(CostRow { key: model.to_owned(), ..*row })
    };
    CostReport::new(Grouping::Model, None, daily.rows.iter().filter_map(without_day).collect(), None)
}

fn day<'a>(start: Millis, daily: &CostReport, models: &'a [CostRow]) -> Day<'a> {
    let timestamp = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(start)).to_string();
    let date = format!("{timestamp:.10}");
    let share = |(rank, model): (usize, &'a CostRow)| {
        let key = format!("{date} {}", model.key);
        daily.rows.iter().find(|row| row.key == key).map(|row| (rank, &*model.key, row.usage))
    };
    let models: Vec<_> = models.iter().enumerate().filter_map(share).collect();
    Day { usage: models.iter().map(|(.., usage)| *usage).sum(), models, date }
}

/// The dearest day fills the width. Against a generous limit every bar would be a sliver.
fn days_table(days: &[Day]) -> Markup {
    let most = days.iter().map(|day| day.usage.cost.nanos()).max().unwrap_or_default().max(1);
    html! {
        table.figures.days {
            tr { th { "Day" } th.left { "Models" } th { "Cost" } }
            @for day in days {
                tr {
                    th scope="row" { (day.date) }
                    td.left {
                        @if day.usage.cost.nanos() > 0 { (bar(day, most)) }
                        @for (rank, model, usage) in &day.models {
                            small { span.swatch.(colour(*rank)) {} (model) " " span.figure { (usage.price()) } } " "
                        }
                    }
                    td { (day.usage.price().replace("+ ", "+\u{a0}")) }
                }
            }
        }
    }
}

fn bar(day: &Day, most: u64) -> Markup {
    let percent = |nanos: u64| format!("{:.2}%", 100.0 * nanos as f64 / most as f64);
    let mut start = 0;
    let mut pieces = Vec::new();
    for (rank, _, usage) in &day.models {
        pieces.push(
            html! { rect.(colour(*rank)) x=(percent(start)) width=(percent(usage.cost.nanos())) height="100%" {} },
        );
        start += usage.cost.nanos();
    }
    html! { svg.bar-of-day aria-hidden="true" { @for piece in pieces { (piece) } } }
}

fn models_table(models: &CostReport) -> Markup {
    type Count = fn(&Usage) -> u64;
    let mut columns: Vec<(&str, Count)> = vec![
        ("Input", |usage| usage.input),
        ("Output", |usage| usage.output),
        ("Cache read", |usage| usage.cache_read),
        ("Cache write", |usage| usage.cache_write),
        ("Unpriced", |usage| usage.unpriced_tokens),
        ("Subscription", |usage| usage.subscription_tokens),
        ("Estimated", |usage| usage.estimated_tokens),
    ];
    columns.retain(|(_, count)| count(&models.usage) > 0);
    html! {
        table.figures {
            caption.unseen { "Cost, calls and tokens" }
            tr { th { "Model" } th { "Cost" } th { "Calls" } @for (name, _) in &columns { th { (name) } } }
            @for (rank, row) in models.rows.iter().enumerate() {
                tr {
                    th scope="row" { span.swatch.(colour(rank)) {} (row.key) }
                    td { (row.usage.price()) }
                    td { (format::grouped(row.calls)) }
                    @for (_, count) in &columns { td { (format::grouped(count(&row.usage))) } }
                }
            }
        }
    }
}
