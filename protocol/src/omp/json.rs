//! Reading JSON that JavaScript wrote.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Replaces each escaped surrogate that has no partner, which a strict parser refuses, with U+FFFD.
pub fn repair_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut repaired = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        let unit = unit_at(at);
        if matches!(unit, Some(0xD800..=0xDBFF)) && matches!(unit_at(at + 6), Some(0xDC00..=0xDFFF)) {
            at += 12;
            continue;
        }
        if matches!(unit, Some(0xD800..=0xDFFF)) {
            repaired.to_mut()[at..at + 6].copy_from_slice(b"\\ufffd");
        }
        // Past the escaped character too, which may be a backslash.
        at += 2;
    }
    repaired
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::from_slice(&repair_surrogates(json)).ok()
}

/// For a field whose shape omp does not promise: a surprise costs that field, not the whole frame.
pub fn lenient<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(field: D) -> Result<T, D::Error> {
    let json = <&RawValue>::deserialize(field)?;
    Ok(serde_json::from_str(json.get()).unwrap_or_default())
}
