//! What an operator can choose about the sandbox.

use std::path::PathBuf;
use std::str::FromStr;

use crate::api::{BadValue, Network, SandboxLevel};
use crate::network::ListedHost;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SandboxSettings {
    /// With none, the most that the host allows.
    pub level: Option<SandboxLevel>,
    /// No session of another owner than the operator starts with less.
    pub others_level: SandboxLevel,
    /// More paths that a worker can read.
    pub read: Vec<PathBuf>,
    /// More paths that it can write.
    pub write: Vec<PathBuf>,
    /// More variables that it gets.
    pub variables: Vec<VariablePattern>,
    pub network: Network,
    /// It reaches these whatever `network` says.
    pub hosts: Vec<ListedHost>,
    /// For each worker. Threads count too.
    pub max_processes: u64,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            level: None,
            others_level: SandboxLevel::Full,
            read: Vec::new(),
            write: Vec::new(),
            variables: Vec::new(),
            network: Network::default(),
            hosts: Vec::new(),
            max_processes: 4096,
        }
    }
}

/// A variable's name, or the start of one and then `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct VariablePattern(String);

impl VariablePattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for VariablePattern {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let name = text.strip_suffix('*').unwrap_or(text);
        if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
            return Err(BadValue::new("must name variables, without their values, such as DATABASE_URL or MYAPP_*"));
        }
        Ok(Self(text.to_owned()))
    }
}
