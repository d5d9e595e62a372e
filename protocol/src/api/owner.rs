//! Whose a session is, and whose sessions a caller sees.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Class, OwnerKey, Result, SessionId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Owner {
    #[default]
    Operator,
    Agent {
        session_key: OwnerKey,
    },
}

impl Owner {
    pub fn key(&self) -> Option<&OwnerKey> {
        match self {
            Self::Operator => None,
            Self::Agent { session_key } => Some(session_key),
        }
    }

    /// A bot's conversations share its turn in a queue, so having many does not crowd out other owners.
    pub fn namespace(&self) -> &str {
        self.key().and_then(|key| key.split_inclusive('/').next()).unwrap_or_default()
    }

    /// What approvals of this owner's session are addressed to.
    pub fn session_key(&self, id: &SessionId) -> String {
        self.key().map_or_else(|| format!("omp:operator:{id}"), OwnerKey::to_string)
    }
}

impl From<Option<OwnerKey>> for Owner {
    fn from(key: Option<OwnerKey>) -> Self {
        key.map_or(Self::Operator, |session_key| Self::Agent { session_key })
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(self.key().map_or("operator", |key| key))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum View {
    /// The operator's.
    Everything,
    /// A bot's: the owner `KEY`, and every `KEY/…`.
    Namespace(OwnerKey),
    /// A conversation's.
    Only(OwnerKey),
}

impl View {
    /// Who owns what this caller starts.
    pub fn owner(&self) -> Owner {
        match self {
            Self::Everything => Owner::Operator,
            Self::Namespace(key) | Self::Only(key) => Owner::Agent { session_key: key.clone() },
        }
    }

    pub fn sees(&self, owner: &Owner) -> bool {
        match (self, owner.key()) {
            (Self::Everything, _) => true,
            (_, None) => false,
            (Self::Namespace(key), Some(other)) => {
                other.strip_prefix(&**key).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            (Self::Only(key), Some(other)) => key == other,
        }
    }

    /// The full key of the owner that this caller calls `key`.
    pub fn key_of(&self, key: &OwnerKey) -> Result<OwnerKey> {
        match self {
            Self::Everything => Ok(key.clone()),
            Self::Namespace(namespace) => format!("{namespace}/{key}").parse().map_err(|rule| {
                Class::InvalidParams.error(format!("with its namespace, the owner {rule}")).field("owner")
            }),
            Self::Only(_) => Err(Class::Forbidden.error("an owner cannot act for another")),
        }
    }
}

#[cfg(test)]
mod tests;
