//! Cost over time by model, against the daily limit.

use std::time::{Duration, UNIX_EPOCH};

use lemon_omp_present::{format, phrases};
use lemon_omp_protocol::api::limits::DAY_MS;
use lemon_omp_protocol::api::params::Cost;
use lemon_omp_protocol::api::results::{CostReport, CostRow};
use lemon_omp_protocol::api::{Dollars, Grouping, Millis, Result};
use maud::{Markup, html};

use super::Page;

const DAYS: u64 = 14;
/// The dearest models get a colour each, and the rest share the last.
const COLOURS: usize = 6;
/// Where the bars stand, and how tall the tallest is, in percent of the chart's height.
const FLOOR: f64 = 90.0;
const TALLEST: f64 = 80.0;
/// On each side of a bar, as a share of its day's width.
const MARGIN: f64 = 0.15;

impl Page<'_> {
    pub(super) async fn cost(&self) -> Result<Markup> {
        let since = (format::now() / DAY_MS).saturating_sub(DAYS - 1) * DAY_MS;
        let daily = self.omp.call(Cost { since: Some(since), by: Some(Grouping::DayAndModel), id: None }).await?;
        let models = by_model(&daily);
        let days: Vec<_> = (0..DAYS).map(|day| date(since + day * DAY_MS)).collect();
        let today = spent(&daily, &date(since + (DAYS - 1) * DAY_MS));
        Ok(html! {
            div.heading {
                h1 { "Cost" }
                p.muted {
                    "Today " b { (today) }
                    @match daily.daily_limit {
                        Some(limit) => { " of the daily limit of " (limit) },
                        None => ", with no daily limit",
                    }
                    " · " (DAYS) " days " b { (models.usage.price()) } " · days are in UTC"
                }
            }
            @if !daily.unreachable.is_empty() { p.note.bad { (phrases::unreachable(&daily.unreachable)) } }
            @if models.rows.is_empty() {
                div.empty { h2 { "Nothing spent" } p { "No model was called in the last " (DAYS) " days." } }
            } @else {
                div.card { (chart(&days, &daily, &models.rows)) }
                div.card {
                    table {
                        thead { tr { th { "Model" } th { "Calls" } th { "Tokens" } th { "Cost" } } }
                        tbody {
                            @for (rank, row) in models.rows.iter().enumerate() {
                                tr {
                                    td { span.swatch.(colour(rank)) {} (row.key) }
                                    td { (format::grouped(row.calls)) }
                                    td { (format::grouped(row.usage.total_tokens)) }
                                    td { (row.usage.price()) }
                                }
                            }
                        }
                    }
                }
            }
        })
    }
}

fn colour(rank: usize) -> String {
    format!("series-{}", rank.min(COLOURS - 1))
}

/// `2027-01-31`
fn date(time: Millis) -> String {
    let timestamp = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(time)).to_string();
    format!("{timestamp:.10}")
}

/// The key of each row in `daily` is a date, a blank and a model.
fn by_model(daily: &CostReport) -> CostReport {
    let without_day = |row: &CostRow| {
        let (_day, model) = row.key.split_once(' ')?;
        Some(CostRow { key: model.to_owned(), ..*row })
    };
    CostReport::new(Grouping::Model, None, daily.rows.iter().filter_map(without_day).collect(), None)
}

fn spent(daily: &CostReport, day: &str) -> Dollars {
    let rows = daily.rows.iter().filter(|row| row.key.starts_with(day));
    Dollars::from_nanos(rows.map(|row| row.usage.cost.nanos()).sum())
}

fn percent(length: f64) -> String {
    format!("{length:.2}%")
}

/// Lengths are percentages, so that the bars stretch and the labels do not.
fn chart(days: &[String], daily: &CostReport, models: &[CostRow]) -> Markup {
    let most = days.iter().map(|day| spent(daily, day)).chain(daily.daily_limit).max().unwrap_or_default();
    let scale = ChartScale { most, day_width: 100.0 / days.len() as f64 };
    html! {
        svg.chart role="img" aria-label="Cost for each day, by model" {
            (scale.line("axis", Dollars::default(), ""))
            @if daily.daily_limit != Some(most) { (scale.line("axis", most, "")) }
            @for (column, day) in days.iter().enumerate() {
                @for bar in scale.stack(column, day, daily, models) { (bar) }
                @if column % 3 == 1 { (scale.label(column, day)) }
            }
            @if let Some(limit) = daily.daily_limit { (scale.line("limit", limit, "Daily limit ")) }
        }
    }
}

struct ChartScale {
    most: Dollars,
    day_width: f64,
}

impl ChartScale {
    fn height(&self, amount: Dollars) -> f64 {
        TALLEST * amount.nanos() as f64 / self.most.nanos().max(1) as f64
    }

    fn line(&self, class: &str, amount: Dollars, label: &str) -> Markup {
        let y = percent(FLOOR - self.height(amount));
        html! { g.(class) { line x1="0" x2="100%" y1=(y) y2=(y) {} text x="0" y=(y) dy="-5" { (label) (amount) } } }
    }

    /// One day's bars, with the dearest model's at the bottom.
    fn stack(&self, column: usize, day: &str, daily: &CostReport, models: &[CostRow]) -> Vec<Markup> {
        let x = percent(self.day_width * (column as f64 + MARGIN));
        let width = percent(self.day_width * (1.0 - 2.0 * MARGIN));
        let mut top = FLOOR;
        let mut bars = Vec::new();
        for (rank, model) in models.iter().enumerate() {
            let key = format!("{day} {}", model.key);
            let Some(row) = daily.rows.iter().find(|row| row.key == key) else { continue };
            let height = self.height(row.usage.cost);
            top -= height;
            bars.push(html! {
                rect.(colour(rank)) x=(x) y=(percent(top)) width=(width) height=(percent(height)) {
                    title { (row.key) ": " (row.usage.price()) }
                }
            });
        }
        bars
    }

    fn label(&self, column: usize, day: &str) -> Markup {
        let x = percent(self.day_width * (column as f64 + 1.0 - MARGIN));
        let month_and_day = &day[5..];
        html! { text x=(x) y="98%" text-anchor="end" { (month_and_day) } }
    }
}
