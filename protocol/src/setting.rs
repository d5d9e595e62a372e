//! The value of a setting as a person writes it, for the daemon or for a project. Each error is worded to follow "but".

use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::Duration;

use crate::api::BadValue;

/// A file's value as a variable would hold it. `None` for a list, a table or a date.
pub fn scalar(value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text.clone()),
        toml::Value::Integer(number) => Some(number.to_string()),
        // With its point, or `max_tokens = 50.000` would pass for 50.
        toml::Value::Float(number) => Some(format!("{number:?}")),
        toml::Value::Boolean(truth) => Some(truth.to_string()),
        _ => None,
    }
}

pub fn checked<T: FromStr<Err = BadValue>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|rule| format!("{text:?} {rule}"))
}

pub fn number(text: &str, least: u64) -> Result<u64, String> {
    const MOST: u64 = 1_000_000_000_000;
    let number = text.parse().ok().filter(|number| (least..=MOST).contains(number));
    number.ok_or(format!("it must be a whole number in plain digits, from {least} to 10^12"))
}

pub fn count(text: &str) -> Result<Option<NonZeroU64>, String> {
    number(text, 1).map(NonZeroU64::new)
}

/// Each number needs its unit, which may be in any case but for a lone `M`.
pub fn duration(text: &str) -> Result<Duration, String> {
    refuse_split_number(text)?;
    if text.parse::<f64>().is_ok_and(|number| number > 0.0) {
        return Err(format!("it needs a unit, such as {text}s, {text}min, {text}h or {text}d"));
    }
    if has_unit(text, "M") {
        return Err(MINUTES_OR_MONTHS.to_owned());
    }
    humantime::parse_duration(&text.to_lowercase()).map_err(|_| "it must be a time such as 90s, 30m or 2h".to_owned())
}

const MINUTES_OR_MONTHS: &str = "that unit may be minutes or months; write min or months";

fn has_unit(text: &str, unit: &str) -> bool {
    text.split(|letter: char| !letter.is_alphabetic()).any(|word| word == unit)
}

/// The parsers would read `1 30m` as 130 minutes.
fn refuse_split_number(text: &str) -> Result<(), String> {
    let words: Vec<_> = text.split_whitespace().collect();
    let is_digit = |letter: char| letter.is_ascii_digit();
    if words.windows(2).any(|pair| pair[0].ends_with(is_digit) && pair[1].starts_with(is_digit)) {
        return Err("a number has a blank in it, or lacks its unit".to_owned());
    }
    Ok(())
}

/// How long to wait. A bare number is seconds, as for `timeout(1)`.
pub fn wait_time(text: &str) -> Result<Duration, String> {
    text.parse().map(Duration::from_secs).or_else(|_| duration(text))
}

/// Zero is for ever. Here `6m` is likelier to mean months than minutes, and a wrong guess deletes.
pub fn retention(text: &str) -> Result<Option<Duration>, String> {
    if has_unit(text, "m") {
        return Err(MINUTES_OR_MONTHS.to_owned());
    }
    let time = duration(text)?;
    Ok(if time.is_zero() { None } else { Some(time) })
}

pub fn milliseconds(text: &str) -> Result<NonZeroU64, String> {
    let milliseconds = duration(text)?.as_millis().min(1 << 48) as u64;
    NonZeroU64::new(milliseconds).ok_or("it must be more than zero".to_owned())
}

/// As in systemd, K, M and G are powers of 1024. A bare number is bytes, unless it is too small to have meant that.
pub fn bytes(text: &str) -> Result<u64, String> {
    refuse_split_number(text)?;
    if text.parse::<f64>().is_ok_and(|number| number > 0.0 && number < f64::from(1 << 20)) {
        return Err(format!("it needs a unit, such as {text}M or {text}G"));
    }
    parse_size::Config::new()
        .with_binary()
        .parse_size(text)
        .map_err(|_| "it must be a size such as 512M or 2G".to_owned())
}

pub fn memory(text: &str) -> Result<NonZeroU64, String> {
    NonZeroU64::new(bytes(text)?)
        .filter(|bytes| bytes.get() >= 1 << 20)
        .ok_or("it must be at least 1M; write a size such as 2G".to_owned())
}
