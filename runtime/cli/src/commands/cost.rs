use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lemon_omp_protocol::api::results::CostReport;
use lemon_omp_protocol::api::{Grouping, Millis, Usage, params};
use lemon_omp_protocol::text::reveal;

use crate::format::{self, BOLD, PLAIN, grouped};
use crate::table::{Cell, table};
use crate::{Context, Exit, Outcome};
use lemon_omp_settings::options::one_of;
use lemon_omp_settings::value::duration;

#[derive(clap::Args)]
pub struct Cost {
    /// A time ago, such as 12h or 7d, or a day in UTC, such as 2027-01-31 [default: the beginning]
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Millis>,
    /// What each row is [default: model]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = one_of::<Grouping>(Grouping::WORDS))]
    by: Option<Grouping>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

fn parse_since(text: &str) -> Result<Millis, &'static str> {
    let ago = || {
        duration(text)
            .ok()
            .filter(|_| text.parse::<u64>().is_err())
            .map(|ago| SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH))
    };
    let time = humantime::parse_rfc3339_weak(&format!("{text} 00:00:00"))
        .or_else(|_| humantime::parse_rfc3339_weak(text))
        .ok()
        .or_else(ago);
    let time = time.ok_or("it must be a time ago such as 7d, or a day such as 2027-01-31")?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO).as_millis() as Millis)
}

impl Cost {
    pub async fn run(self, context: &Context) -> Outcome {
        let report = context.connect().await?.call(params::Cost { since: self.since, by: self.by }).await?;
        context.screen.note_unreachable(&report.unreachable);
        if self.csv {
            return context.screen.write_raw(&csv(&report).map_err(std::io::Error::other)?).map(|()| Exit::Done);
        }
        context.screen.result(&report, |report| {
            let row = |key: String, calls, usage: &Usage, style| {
                let figures = [grouped(calls), grouped(usage.total_tokens), usage.price()].map(Cell::number);
                [Cell::new(key)].into_iter().chain(figures).map(|cell| cell.style(style)).collect()
            };
            let rows = report.rows.iter().map(|each| row(format::path(&each.key), each.calls, &each.usage, PLAIN));
            let total = row("total".to_owned(), report.calls, &report.usage, BOLD);
            table(&[&report.by.as_str().to_uppercase(), "CALLS", "TOKENS", "COST"], rows.chain([total]))
        })
    }
}

fn csv(report: &CostReport) -> csv::Result<String> {
    let (mut bytes, by) = (Vec::new(), report.by.as_str());
    let mut sheet = csv::Writer::from_writer(&mut bytes);
    sheet.write_record([
        by,
        "calls",
        "input",
        "output",
        "cache_read",
        "cache_write",
        "total_tokens",
        "unpriced_tokens",
        "cost_usd",
    ])?;
    for row in &report.rows {
        let Usage { input, output, cache_read, cache_write, total_tokens, unpriced_tokens, cost } = row.usage;
        // A spreadsheet runs a cell that begins so, and some also split cells at a semicolon or a tab.
        let key = reveal(&row.key).replace('\n', "\\n").replace('\t', "\\t");
        let is_formula = |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        let key: Vec<_> =
            key.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.to_owned() }).collect();
        let figures = [row.calls, input, output, cache_read, cache_write, total_tokens, unpriced_tokens]
            .map(|figure| figure.to_string());
        let cost = if unpriced_tokens == total_tokens { String::new() } else { f64::from(cost).to_string() };
        sheet.write_record([key.join(";")].into_iter().chain(figures).chain([cost]))?;
    }
    drop(sheet);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
