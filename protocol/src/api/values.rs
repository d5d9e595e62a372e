//! Parameter types that cannot hold a bad value.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use crate::text::reveal;

/// Why a value was refused, worded to follow the name of its field.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(String);

impl BadValue {
    pub fn new(rule: &str) -> Self {
        Self(rule.to_owned())
    }

    pub(super) fn not_one_of(words: &[&str]) -> Self {
        Self(format!("must be one of {}", words.join(", ")))
    }
}

fn require(holds: bool, rule: &str) -> Result<(), BadValue> {
    if holds { Ok(()) } else { Err(BadValue(rule.to_owned())) }
}

fn require_not_blank(text: &str) -> Result<(), BadValue> {
    require(!text.trim().is_empty(), "must not be blank")
}

fn require_text(text: &str, max_bytes: usize) -> Result<(), BadValue> {
    require_not_blank(text)?;
    require(text.len() <= max_bytes, &format!("is {} bytes long, and the limit is {max_bytes}", text.len()))
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

macro_rules! checked_strings {
    ($($(#[$doc:meta])* $name:ident($text:ident) $check:block)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        pub struct $name(pub(super) String);

        impl TryFrom<String> for $name {
            type Error = BadValue;

            fn try_from(text: String) -> Result<Self, BadValue> {
                let $text = text.as_str();
                $check?;
                Ok(Self(text))
            }
        }

        impl FromStr for $name {
            type Err = BadValue;

            fn from_str(text: &str) -> Result<Self, BadValue> {
                text.to_owned().try_into()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

checked_strings! {
    /// Text for the model: not blank, at most 524,288 bytes.
    Prompt(text) {
        require_not_blank(text)?;
        Prompt::fits(text)
    }

    /// A model, best as `provider/id`: at most 128 bytes.
    ModelSelector(text) {
        require_text(text, 128)?;
        let is_plain = !text.contains(|character: char| character.is_whitespace() || character.is_control());
        let rule = "must begin with a letter or digit and hold no blanks";
        require(is_plain && text.starts_with(char::is_alphanumeric), rule)
    }

    /// An absolute path: at most 4,096 bytes.
    Folder(text) {
        require_text(text, 4096)?;
        require(text.starts_with('/') && !text.contains('\0'), "must be an absolute path")
    }

    /// `omp_` and 12 hex digits.
    SessionId(text) {
        let digits = text.strip_prefix("omp_").unwrap_or_default();
        require(digits.len() == 12 && is_hex(digits), "must be omp_ and 12 hex digits")
    }

    /// A session's id, or any prefix that only one session has; `omp_` may be left out.
    SessionRef(text) { require_text(text, 128) }

    /// omp's own id of a stored session, or the id of a session that had it open, or a unique prefix of either.
    OmpSessionRef(text) {
        let digits = text.strip_prefix("omp_").unwrap_or(text);
        let is_plain = digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        require(
            is_plain && (4..=64).contains(&text.len()) && !text.starts_with('-'),
            "must be a session's id, or 4 to 64 letters, digits or dashes of an id that discovery shows",
        )
    }

    /// Names a conversation, or a bot: at most 256 bytes, on one line.
    OwnerKey(text) {
        require_text(text, 256)?;
        require(reveal(text) == text && !text.contains(['\n', '\t']), "must hold no hidden characters")
    }

    /// `appr_` and a UUID.
    ApprovalId(text) { require_text(text, 128) }

    /// `q_` and 8 hex digits.
    QuestionId(text) { require_text(text, 128) }

    /// Not blank, at most 16,384 bytes.
    AnswerText(text) { require_text(text, 16 << 10) }

    /// At most 128 bytes.
    Name(text) { require_text(text, 128) }

    /// Where a caller may work: an absolute path, a workspace's name, `workspaces` for all of those, or `anywhere`.
    Area(text) {
        let is_known = text.parse::<Folder>().is_ok() || text.parse::<Slug>().is_ok();
        require(is_known, "must be an absolute path, a workspace's name, `workspaces` or `anywhere`")
    }

    /// Names a host, a workspace or a label: at most 64 letters, digits, dashes, underscores and inner dots.
    Slug(text) {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(is_allowed);
        require(
            text.len() <= 64 && text.starts_with(char::is_alphanumeric) && text.split('.').all(is_word),
            "must be at most 64 of a-z, A-Z, 0-9, -, _ and inner dots, and begin with a letter or digit",
        )
    }

    /// A branch, a tag or a commit, as git names it: at most 256 bytes.
    Revision(text) {
        require_text(text, 256)?;
        let is_plain = !text.starts_with(['-', '^']) && !text.contains(char::is_control);
        require(is_plain, "must name a branch, a tag or a commit")
    }

    /// A commit's full id.
    CommitId(text) {
        require([40, 64].contains(&text.len()) && is_hex(text), "must be a full commit id")
    }

    /// For `sh -c`: at most 16,384 bytes.
    ShellCommand(text) {
        require_text(text, 16 << 10)?;
        require(!text.contains('\0'), "must not hold a NUL")
    }

    /// At most 16,384 bytes.
    CommitMessage(text) {
        require_text(text, 16 << 10)?;
        require(!text.contains('\0'), "must not hold a NUL")
    }
}

impl Prompt {
    pub const MAX_BYTES: usize = 512 << 10;

    fn fits(text: &str) -> Result<(), BadValue> {
        let cure = "put the text in a file and name it as @path";
        let rule = format!("is {} bytes long, and the limit is {}; {cure}", text.len(), Self::MAX_BYTES);
        require(text.len() <= Self::MAX_BYTES, &rule)
    }

    /// For text of our own, which is never blank.
    pub(crate) fn clipped(text: &str) -> Self {
        Self(text[..text.floor_char_boundary(Self::MAX_BYTES)].to_owned())
    }

    /// What `continue` tells the model.
    pub fn continuation() -> Self {
        Self(
            "Your last turn was cut off. Read the conversation and check the state of the workspace, \
             then finish what is still undone. Do not repeat steps that are already complete."
                .to_owned(),
        )
    }
}

impl SessionId {
    pub fn from_random(bits: u64) -> Self {
        Self(format!("omp_{:012x}", bits >> 16))
    }
}

/// 32 digits from a session's random seed, so that ids do not repeat and do not look alike.
fn nth_hex(seed: u128, number: u128) -> String {
    /// 2^128 divided by the golden ratio, whose multiples differ in every digit.
    const STRIDE: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    format!("{:032x}", seed.wrapping_add(number.wrapping_mul(STRIDE)))
}

impl QuestionId {
    pub fn nth(seed: u128, number: u128) -> Self {
        Self(format!("q_{:.8}", nth_hex(seed, number)))
    }
}

impl ApprovalId {
    pub fn nth(seed: u128, number: u128) -> Self {
        let hex = nth_hex(seed, number);
        Self(format!("appr_{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]))
    }
}

impl From<SessionId> for SessionRef {
    fn from(id: SessionId) -> Self {
        Self(id.0)
    }
}

impl SessionRef {
    /// What the ids that this refers to begin with.
    pub fn prefix(&self) -> String {
        let text = self.to_ascii_lowercase();
        if text.starts_with('o') { text } else { format!("omp_{text}") }
    }
}

/// A count from 1 to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Limit<const MAX: usize>(usize);

impl<const MAX: usize> Limit<MAX> {
    pub const MOST: Self = Self(MAX);
}

impl<const MAX: usize> TryFrom<i64> for Limit<MAX> {
    type Error = BadValue;

    fn try_from(count: i64) -> Result<Self, BadValue> {
        require((1..=MAX as i64).contains(&count), &format!("must be a whole number from 1 to {MAX}"))?;
        Ok(Self(count as usize))
    }
}

impl<const MAX: usize> FromStr for Limit<MAX> {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        // What is no number is refused in the same words as zero.
        text.parse::<i64>().unwrap_or(0).try_into()
    }
}

impl<const MAX: usize> From<Limit<MAX>> for usize {
    fn from(limit: Limit<MAX>) -> Self {
        limit.0
    }
}

impl<const MAX: usize> JsonSchema for Limit<MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        format!("Limit{MAX}").into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "integer", "minimum": 1, "maximum": MAX})
    }
}

words! {
    Thinking {
        Off = "off",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        ExtraHigh = "xhigh",
        Max = "max",
        Auto = "auto",
    }

    /// From the loosest to the strictest: ask for nothing, for commands, or for commands and writes.
    #[derive(PartialOrd, Ord)]
    ApprovalMode {
        Yolo = "yolo",
        Write = "write",
        AlwaysAsk = "always-ask",
    }

    SendMode {
        Steer = "steer",
        FollowUp = "followUp",
        Redirect = "redirect",
    }

    /// How a message reached omp: as asked, or as a new turn's `prompt` because the session was idle.
    Delivery {
        Prompt = "prompt",
        Steer = "steer",
        FollowUp = "followUp",
        Redirect = "redirect",
    }

    /// How a task's work joins its target: as one commit, or with its own commits under a merge commit.
    MergeStyle {
        Squash = "squash",
        Merge = "merge",
    }

    /// Where pull requests are made.
    Forge {
        GitHub = "github",
        GitLab = "gitlab",
    }

    WaitMode {
        All = "all",
        Any = "any",
    }

    /// What a caller may do. None implies another.
    Scope {
        Read = "read",
        Write = "write",
        Approvals = "approvals",
        Publish = "publish",
        Admin = "admin",
        Pairing = "pairing",
    }
}

impl Scope {
    pub const ALL: [Self; 6] = [Self::Read, Self::Write, Self::Approvals, Self::Publish, Self::Admin, Self::Pairing];
}

#[cfg(test)]
mod tests;
