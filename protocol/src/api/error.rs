//! The one error type. Each says what happened, what is true now and, in its hint, what to do next.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::words::words;
use super::{ApprovalId, Lateness, Remedy, SessionId};
use crate::text::Untrusted;

pub type Result<T, E = Error> = std::result::Result<T, E>;

words! {
    /// The outer code.
    Class {
        InvalidRequest = "INVALID_REQUEST",
        InvalidParams = "INVALID_PARAMS",
        MethodNotFound = "METHOD_NOT_FOUND",
        HandshakeRequired = "HANDSHAKE_REQUIRED",
        AlreadyConnected = "ALREADY_CONNECTED",
        Unauthorized = "UNAUTHORIZED",
        Forbidden = "FORBIDDEN",
        NotFound = "NOT_FOUND",
        Conflict = "CONFLICT",
        Unavailable = "UNAVAILABLE",
        Internal = "INTERNAL_ERROR",
        ControlPlaneUnavailable = "CONTROL_PLANE_UNAVAILABLE",
        ControlPlaneTimeout = "CONTROL_PLANE_TIMEOUT",
        OperationFailed = "OPERATION_FAILED",
    }

    /// The code in `details`.
    Code {
        InvalidParams = "OMP_INVALID_PARAMS",
        NotAGitRepo = "OMP_NOT_A_GIT_REPO",
        InvalidTask = "OMP_INVALID_TASK",
        SessionNotFound = "OMP_SESSION_NOT_FOUND",
        SessionNotRunning = "OMP_SESSION_NOT_RUNNING",
        SessionNotReady = "OMP_SESSION_NOT_READY",
        SessionInUse = "OMP_SESSION_IN_USE",
        NoActiveTurn = "OMP_NO_ACTIVE_TURN",
        NoQuestion = "OMP_NO_QUESTION",
        Rejected = "OMP_REJECTED",
        TooManySessions = "OMP_TOO_MANY_SESSIONS",
        QueueFull = "OMP_QUEUE_FULL",
        BudgetExceeded = "OMP_BUDGET_EXCEEDED",
        HostLow = "OMP_HOST_LOW",
        NoHost = "OMP_NO_HOST",
        HostUnreachable = "OMP_HOST_UNREACHABLE",
        PartiallyApplied = "OMP_PARTIALLY_APPLIED",
        ApprovalNotFound = "OMP_APPROVAL_NOT_FOUND",
        ApprovalConflict = "OMP_APPROVAL_CONFLICT",
        NotFound = "OMP_NOT_FOUND",
        NameTaken = "OMP_NAME_TAKEN",
        TaskNotReady = "OMP_TASK_NOT_READY",
        NoWorktree = "OMP_NO_WORKTREE",
        MergeRefused = "OMP_MERGE_REFUSED",
        MergeConflict = "OMP_MERGE_CONFLICT",
        PublishRefused = "OMP_PUBLISH_REFUSED",
        PublishFailed = "OMP_PUBLISH_FAILED",
        WorktreeChanged = "OMP_WORKTREE_CHANGED",
        Cancelled = "OMP_CANCELLED",
        NoClient = "OMP_NO_CLIENT",
        ScriptFailed = "OMP_SCRIPT_FAILED",
        SettingsRefused = "OMP_SETTINGS_REFUSED",
        Unsupported = "OMP_UNSUPPORTED",
        NotInstalled = "OMP_NOT_INSTALLED",
        Unavailable = "OMP_UNAVAILABLE",
        Restarting = "OMP_RESTARTING",
        RestartRefused = "OMP_RESTART_REFUSED",
        StartupFailed = "OMP_STARTUP_FAILED",
        WorktreeFailed = "OMP_WORKTREE_FAILED",
        CatalogFailed = "OMP_CATALOG_FAILED",
        OutcomeUnknown = "OMP_OUTCOME_UNKNOWN",
        RequestFailed = "OMP_REQUEST_FAILED",
    }

    /// A step of `configure`.
    Step {
        Model = "model",
        Thinking = "thinking",
        Snapshot = "snapshot",
    }
}

impl Code {
    pub fn class(self) -> Class {
        match self {
            Self::InvalidParams | Self::NotAGitRepo | Self::InvalidTask => Class::InvalidParams,
            Self::SessionNotFound | Self::ApprovalNotFound | Self::NotFound => Class::NotFound,
            Self::SessionNotRunning
            | Self::SessionNotReady
            | Self::SessionInUse
            | Self::NoActiveTurn
            | Self::NoQuestion
            | Self::Rejected
            | Self::TooManySessions
            | Self::PartiallyApplied
            | Self::QueueFull
            | Self::BudgetExceeded
            | Self::ApprovalConflict
            | Self::NameTaken
            | Self::TaskNotReady
            | Self::NoWorktree
            | Self::MergeRefused
            | Self::MergeConflict
            | Self::PublishRefused
            | Self::Cancelled
            | Self::NoClient
            | Self::RestartRefused
            | Self::NoHost
            | Self::ScriptFailed
            | Self::SettingsRefused
            | Self::Unsupported
            | Self::WorktreeChanged => Class::Conflict,
            Self::NotInstalled
            | Self::Unavailable
            | Self::Restarting
            | Self::HostLow
            | Self::HostUnreachable
            | Self::StartupFailed
            | Self::WorktreeFailed
            | Self::CatalogFailed
            | Self::PublishFailed
            | Self::OutcomeUnknown => Class::Unavailable,
            Self::RequestFailed => Class::Internal,
        }
    }

    pub fn error(self, message: impl Display) -> Error {
        let mut error = self.class().error(message);
        error.details.code = Some(self);
        if matches!(self, Self::OutcomeUnknown | Self::PartiallyApplied) {
            error.details.retry_safe = Some(false);
        }
        error
    }
}

/// An error that has no class or code of its own.
pub fn failure(cause: impl Display) -> Error {
    Class::OperationFailed.error(cause)
}

impl Class {
    /// An error with no inner code.
    pub fn error(self, message: impl Display) -> Error {
        Error { class: self, message: message.to_string().into(), details: Box::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "code")]
    pub class: Class,
    pub message: Untrusted,
    #[serde(default, skip_serializing_if = "Details::is_empty")]
    pub details: Box<Details>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    /// What to do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<Untrusted>,
    /// The same, for a front end that words its own hints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// The parameter at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<Untrusted>,
    /// The task at fault, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// The session to check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<SessionId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub applied: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_step: Option<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<ApprovalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Lateness>,
    /// The files that stopped a merge.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Untrusted>,
    /// False where asking again could do the work twice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_safe: Option<bool>,
}

impl Details {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Error {
    pub fn code(&self) -> Option<Code> {
        self.details.code
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.details.hint = Some(hint.to_string().into());
        self.details.remedy = None;
        self
    }

    pub fn remedy(self, remedy: Remedy) -> Self {
        let mut error = self.hint(remedy.in_words());
        error.details.remedy = Some(remedy);
        error
    }

    pub fn field(mut self, field: &str) -> Self {
        self.details.field = Some(Untrusted::new(field));
        self
    }

    pub fn session(mut self, id: &SessionId) -> Self {
        self.details.id = Some(id.clone());
        self
    }

    /// The same fault, as that of one task in a batch.
    pub fn in_task(self, index: usize) -> Self {
        let mut error = Code::InvalidTask.error(format!("task {}: {self}; no task was started", index + 1));
        error.details.index = Some(index);
        error.details.field = self.details.field;
        error.details.hint = self.details.hint;
        error.details.remedy = self.details.remedy;
        error
    }

    pub fn outcome_unknown(id: &SessionId, what: &str) -> Self {
        Code::OutcomeUnknown
            .error(format!("{what} was not acknowledged, and omp may have received it (outcome unknown)"))
            .remedy(Remedy::CheckSession)
            .session(id)
    }

    pub fn request_crashed() -> Self {
        Code::OutcomeUnknown.error("the request crashed (outcome unknown)")
    }

    pub fn not_running(id: &SessionId) -> Self {
        Code::SessionNotRunning.error(format!("session {id} has ended")).remedy(Remedy::ResumeSession)
    }

    pub fn ambiguous(field: &str, reference: &str, [one, other]: [&str; 2]) -> Self {
        let message = format!("{reference} is ambiguous: it fits {one} and {other}");
        Code::InvalidParams.error(message).field(field).hint("give more of the id")
    }

    pub fn no_session(reference: &str) -> Self {
        Code::SessionNotFound.error(format!("no session {reference}")).remedy(Remedy::ListSessions)
    }

    pub fn not_ready(id: &SessionId, why: &str) -> Self {
        Code::SessionNotReady.error(format!("session {id} {why}; nothing was sent")).hint("try again in a moment")
    }

    pub fn restarting() -> Self {
        Code::Restarting.error("the daemon is restarting; nothing was done").hint("ask again in a moment")
    }

    pub fn shutting_down() -> Self {
        Code::Unavailable.error("the supervisor is shutting down")
    }
}

#[cfg(test)]
mod tests;
