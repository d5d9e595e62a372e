//! Cost over time by model, against the daily limit.

use std::time::{Duration, UNIX_EPOCH};

use lemon_omp_protocol::api::limits::DAY_MS;
use lemon_omp_protocol::api::params::Cost;
use lemon_omp_protocol::api::results::{CostReport, CostRow};
use lemon_omp_protocol::api::{Dollars, Grouping, Result};
use maud::{Markup, html};

use super::Page;
use lemon_omp_present::{format, phrases};

const DAYS: u64 = 14;
/// The dearest models get a colour each, and the rest share the last.
const COLOURS: usize = 6;

impl Page<'_> {
    pub(super) async fn cost(&self) -> Result<Markup> {
        let since = (format::now() / DAY_MS).saturating_sub(DAYS - 1) * DAY_MS;
        let daily = self.omp.call(Cost { since: Some(since), by: Some(Grouping::DayAndModel) }).await?;
        let of_model = |row: &CostRow| Some(CostRow { key: row.key.split_once(' ')?.1.to_owned(), ..*row });
        let models = CostReport::new(Grouping::Model, None, daily.rows.iter().filter_map(of_model).collect(), None);
        let date = |day| {
            format!(
                "{:.10}",
                humantime::format_rfc3339(UNIX_EPOCH + Duration::from_millis(since + day * DAY_MS)).to_string()
            )
        };
        let days: Vec<_> = (0..DAYS).map(date).collect();
        let today = spent(&daily, &date(DAYS - 1));
        Ok(html! {
            div.heading {
                h1 { "Cost" }
                p.muted {
                    "Today " b { (today) }
                    @match daily.daily_limit { Some(limit) => { " of the daily limit of " (limit) }, None => ", with no daily limit" }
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

fn spent(daily: &CostReport, day: &str) -> Dollars {
    Dollars::from_nanos(
        daily.rows.iter().filter(|row| row.key.starts_with(day)).map(|row| row.usage.cost.nanos()).sum(),
    )
}

/// Lengths are percentages, so that the bars stretch and the labels do not.
fn chart(days: &[String], daily: &CostReport, models: &[CostRow]) -> Markup {
    const FLOOR: f64 = 90.0;
    let most = days.iter().map(|day| spent(daily, day)).chain(daily.daily_limit).max().unwrap_or_default();
    let height = |amount: Dollars| (FLOOR - 10.0) * amount.nanos() as f64 / most.nanos().max(1) as f64;
    let (step, percent) = (100.0 / days.len() as f64, |length: f64| format!("{length:.2}%"));
    let stack = |day: &str| {
        let mut top = FLOOR;
        let bars = models.iter().enumerate().filter_map(|(rank, model)| {
            let row = daily.rows.iter().find(|row| row.key.split_once(' ') == Some((day, &model.key)))?;
            top -= height(row.usage.cost);
            Some((rank, row, top))
        });
        bars.collect::<Vec<_>>()
    };
    let line = |class: &str, amount: Dollars, label: &str| {
        let y = percent(FLOOR - height(amount));
        html! { g.(class) { line x1="0" x2="100%" y1=(y) y2=(y) {} text x="0" y=(y) dy="-5" { (label) (amount) } } }
    };
    html! {
        svg.chart role="img" aria-label="Cost for each day, by model" {
            (line("axis", Dollars::default(), ""))
            @if daily.daily_limit != Some(most) { (line("axis", most, "")) }
            @for (at, day) in days.iter().enumerate() {
                @for (rank, row, top) in stack(day) {
                    rect.(colour(rank)) x=(percent(step * (at as f64 + 0.15))) y=(percent(top)) width=(percent(step * 0.7)) height=(percent(height(row.usage.cost))) {
                        title { (row.key) ": " (row.usage.price()) }
                    }
                }
                @if at % 3 == 1 { text x=(percent(step * (at as f64 + 1.0 - 0.15))) y="98%" text-anchor="end" { (day[5..]) } }
            }
            @if let Some(limit) = daily.daily_limit { (line("limit", limit, "Daily limit ")) }
        }
    }
}
