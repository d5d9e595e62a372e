//! The formats of the records that callers also see.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Result, json};

use super::{Document, Format};
use crate::api::results::Token;
use crate::api::{self, ApprovalMode, ApprovalRecord, Entry, Grant, Operation, Snapshot, Status};

/// For a task that has yet to run, a missing limit would read as no limit.
const LIMITS: &[&str] =
    &["/budget/maxCost", "/budget/maxTokens", "/budget/maxTurns", "/budget/maxTimeMs", "/budget/maxMemoryBytes"];

impl Format for Snapshot {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        Self::json_schema(generator)
    }

    fn prepare(document: &mut Document) -> Result<()> {
        document.require(&["/owner", "/cwd"])?;
        if document.fields["worktree"].is_object() {
            document.require(&["/worktree/path", "/worktree/branch", "/worktree/repo"])?;
        }
        if document.fields["status"] == Status::Queued.as_str() {
            document.require(&["/approvalMode", "/worktree"])?;
            document.require(LIMITS)?;
        }
        // A resume takes the mode over.
        document.default_to(json!({"approvalMode": ApprovalMode::AlwaysAsk, "repo": document.fields["cwd"]}))
    }
}

impl Format for Entry {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        Self::json_schema(generator)
    }
}

impl Format for ApprovalRecord {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        Self::json_schema(generator)
    }
}

impl Format for Grant {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        Self::json_schema(generator)
    }

    fn prepare(document: &mut Document) -> Result<()> {
        document.require(&["/reach", "/request/owner", "/request/action/tool", "/request/action/details"])
    }
}

impl Format for Token {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        Self::json_schema(generator)
    }

    fn prepare(document: &mut Document) -> Result<()> {
        document.require(&["/scopes", "/owner", "/minApprovalMode"])?;
        // One from before tokens could be bound.
        document.default_to(json!({"folders": [api::Area::anywhere()]}))
    }
}

/// What a request with an idempotency key was answered.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct SavedReply<O: Operation>(pub api::Result<O::Output>);

impl<O: Operation> Format for SavedReply<O> {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"properties": {"Ok": (O::SPEC.result)(generator)}})
    }
}
