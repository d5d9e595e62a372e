use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lemon_omp_protocol::api::results::CostReport;
use lemon_omp_protocol::api::{Grouping, Millis, SessionRef, Usage, params};
use lemon_omp_protocol::text::reveal;
use lemon_omp_settings::options::one_of;
use lemon_omp_settings::value::duration;

use crate::format::{self, BOLD, PLAIN, grouped};
use crate::table::{Cell, table};
use crate::{CommandContext, CommandResult, ExitStatus};

const CSV_FIGURES: [&str; 10] = [
    "calls",
    "input",
    "output",
    "cache_read",
    "cache_write",
    "total_tokens",
    "unpriced_tokens",
    "cost_usd",
    "subscription_tokens",
    "estimated_tokens",
];

#[derive(clap::Args)]
pub struct CostArgs {
    /// Only this task or session, with all its turns
    #[arg(value_name = "TASK")]
    id: Option<SessionRef>,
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
    let time = parse_date(text).or_else(|| parse_time_ago(text));
    let time = time.ok_or("it must be a time ago such as 7d, or a day such as 2027-01-31")?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO).as_millis() as Millis)
}

/// With or without a time of day.
fn parse_date(text: &str) -> Option<SystemTime> {
    let midnight = humantime::parse_rfc3339_weak(&format!("{text} 00:00:00"));
    midnight.or_else(|_| humantime::parse_rfc3339_weak(text)).ok()
}

fn parse_time_ago(text: &str) -> Option<SystemTime> {
    let lacks_unit = text.parse::<u64>().is_ok();
    if lacks_unit {
        return None;
    }
    let ago = duration(text).ok()?;
    Some(SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH))
}

impl CostArgs {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let report = context.call(params::Cost { since: self.since, by: self.by, id: self.id }).await?;
        context.screen.note_unreachable(&report.unreachable);
        if self.csv {
            let text = csv(&report).map_err(std::io::Error::other)?;
            context.screen.write_raw(&text)?;
            return Ok(ExitStatus::Done);
        }
        context.screen.result(&report, describe)
    }
}

fn describe(report: &CostReport) -> String {
    let mut rows: Vec<_> =
        report.rows.iter().map(|each| row(&format::path(&each.key), each.calls, &each.usage, PLAIN)).collect();
    rows.push(row("total", report.calls, &report.usage, BOLD));
    table(&[&report.by.as_str().to_uppercase(), "CALLS", "TOKENS", "COST"], rows)
}

fn row(key: &str, calls: u64, usage: &Usage, style: anstyle::Style) -> Vec<Cell> {
    let cells = [
        Cell::new(key),
        Cell::number(grouped(calls)),
        Cell::number(grouped(usage.total_tokens)),
        Cell::number(usage.price()),
    ];
    cells.into_iter().map(|cell| cell.style(style)).collect()
}

fn csv(report: &CostReport) -> csv::Result<String> {
    let mut bytes = Vec::new();
    let mut sheet = csv::Writer::from_writer(&mut bytes);
    sheet.write_field(report.by.as_str())?;
    sheet.write_record(CSV_FIGURES)?;
    for row in &report.rows {
        let Usage { input, output, cache_read, cache_write, total_tokens, unpriced_tokens, cost, .. } = row.usage;
        let counts = [row.calls, input, output, cache_read, cache_write, total_tokens, unpriced_tokens];
        let mut record = vec![safe_for_spreadsheets(&row.key)];
        record.extend(counts.map(|count| count.to_string()));
        record.push(if unpriced_tokens == total_tokens { String::new() } else { f64::from(cost).to_string() });
        record.extend([row.usage.subscription_tokens, row.usage.estimated_tokens].map(|count| count.to_string()));
        sheet.write_record(record)?;
    }
    drop(sheet);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A spreadsheet runs a cell that begins like a formula, and some also split cells at a semicolon or a tab.
pub fn safe_for_spreadsheets(key: &str) -> String {
    let one_line = reveal(key).replace('\n', "\\n").replace('\t', "\\t");
    let as_text = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    one_line.split(';').map(as_text).collect::<Vec<_>>().join(";")
}
