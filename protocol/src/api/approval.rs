//! Tool calls that wait for a person, what was decided, and the grants that answer for later ones.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::words::words;
use super::{ApprovalId, Millis, Name, Owner, SessionId};
use crate::text::Untrusted;

/// The payload of `exec.approval.requested`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    pub approval_id: ApprovalId,
    /// The session.
    pub run_id: SessionId,
    /// The owner's key, or `omp:operator:ID`.
    pub session_key: String,
    /// The subagent that asks, if it is one.
    pub agent_id: Option<Untrusted>,
    /// `omp:` and the tool's name.
    pub tool: Untrusted,
    pub action: Action,
    /// Why omp asks, where it says.
    pub rationale: Option<Untrusted>,
    pub requested_at_ms: Millis,
    pub expires_at_ms: Millis,
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "omp_tool", rename_all = "camelCase")]
pub struct Action {
    pub omp_session: SessionId,
    pub tool: Untrusted,
    /// The model's id for the call, where it is known.
    pub tool_call_id: Option<Untrusted>,
    /// Every argument, a write as a diff, with hidden characters spelled out. Show all of it.
    pub details: Untrusted,
    /// False where `details` is cut, which it then says.
    pub complete: bool,
}

words! {
    /// The first five are a person's. `timeout`: nobody answered. `cancelled`: the turn was stopped. `expired`: the
    /// session ended.
    Decision {
        ApproveOnce = "approve_once",
        ApproveSession = "approve_session",
        ApproveAgent = "approve_agent",
        ApproveGlobal = "approve_global",
        Deny = "deny",
        Timeout = "timeout",
        Cancelled = "cancelled",
        Expired = "expired",
    }

    /// A person's answer. The lasting ones cover the same call in this session, for its owner, or for everyone.
    Choice {
        ApproveOnce = "approve_once" or "approveOnce",
        ApproveSession = "approve_session" or "approveSession",
        ApproveAgent = "approve_agent" or "approveAgent",
        ApproveGlobal = "approve_global" or "approveGlobal",
        Deny = "deny",
    }

    Reach {
        Session = "session",
        Owner = "owner",
        Everyone = "everyone",
    }

    /// Why an answer to an approval was not taken.
    Lateness {
        NotFound = "not_found",
        Expired = "expired",
        Cancelled = "cancelled",
        Mismatch = "mismatch",
        Conflict = "conflict",
        AlreadyResolved = "already_resolved",
    }
}

impl From<Choice> for Decision {
    fn from(choice: Choice) -> Self {
        match choice {
            Choice::ApproveOnce => Self::ApproveOnce,
            Choice::ApproveSession => Self::ApproveSession,
            Choice::ApproveAgent => Self::ApproveAgent,
            Choice::ApproveGlobal => Self::ApproveGlobal,
            Choice::Deny => Self::Deny,
        }
    }
}

impl Decision {
    pub fn approves(self) -> bool {
        self == Self::ApproveOnce || self.reach().is_some()
    }

    /// `None` unless it makes a grant.
    pub fn reach(self) -> Option<Reach> {
        match self {
            Self::ApproveSession => Some(Reach::Session),
            Self::ApproveAgent => Some(Reach::Owner),
            Self::ApproveGlobal => Some(Reach::Everyone),
            _ => None,
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::ApproveOnce => "approved",
            Self::ApproveSession => "approved for this session",
            Self::ApproveAgent => "approved for this owner",
            Self::ApproveGlobal => "approved for everyone",
            Self::Deny => "denied",
            Self::Timeout => "timed out",
            Self::Cancelled => "withdrawn",
            Self::Expired => "ended with the session",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ruling {
    pub decision: Decision,
    /// The caller or the grant that decided; null where nobody did.
    pub by: Option<Untrusted>,
    pub at_ms: Millis,
}

impl std::fmt::Display for Ruling {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.decision.in_words())?;
        if let Some(by) = &self.by {
            write!(formatter, " by {by}")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalRecord {
    pub request: Arc<ApprovalRequest>,
    /// Null while it is pending, and where the supervisor was killed meanwhile.
    pub ruling: Option<Ruling>,
}

/// The payload of `exec.approval.resolved`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalResolved {
    pub approval_id: ApprovalId,
    pub decision: Decision,
    pub run_id: SessionId,
    pub session_key: String,
    pub agent_id: Option<Untrusted>,
    pub tool: Untrusted,
    pub by: Option<Untrusted>,
    pub owner: Owner,
}

impl ApprovalRequest {
    pub fn resolved(&self, decision: Decision, by: Option<Untrusted>) -> ApprovalResolved {
        ApprovalResolved {
            approval_id: self.approval_id.clone(),
            decision,
            run_id: self.run_id.clone(),
            session_key: self.session_key.clone(),
            agent_id: self.agent_id.clone(),
            tool: self.tool.clone(),
            by,
            owner: self.owner.clone(),
        }
    }

    /// The question and all of the call, as plain text.
    pub fn describe(&self) -> String {
        format!("{}\n{}", self.question(), self.action.details)
    }

    pub fn question(&self) -> String {
        let who = match &self.agent_id {
            Some(child) => format!("Subagent {child} of {}", self.run_id),
            None => self.run_id.to_string(),
        };
        let why = self.rationale.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("{who} asks to run {}{why}:", self.action.tool)
    }
}

/// Approves later calls of the same tool, in the same folder, with identical arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub id: Name,
    pub reach: Reach,
    /// The request that was answered with it.
    pub request: Arc<ApprovalRequest>,
    pub by: Untrusted,
    pub created_at_ms: Millis,
}

#[cfg(test)]
mod tests;
