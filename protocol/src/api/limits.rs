//! The bounds of a snapshot.

// Characters.
pub const TITLE: usize = 120;
pub const ACTIVITY: usize = 200;
pub const INTENT: usize = 160;
pub const TODO: usize = 200;
pub const PHASE: usize = 80;
pub const TOOL_NAME: usize = 64;
/// Ids and model selectors.
pub const NAME: usize = 128;
pub const ERROR: usize = 1000;
pub const APPROVAL_DETAILS: usize = 2000;
pub const CHILD_TEXT: usize = 500;
pub const TRANSCRIPT_MESSAGE: usize = 2000;
pub const LAST_TEXT: usize = 2000;
pub const RESULT: usize = 4000;
pub const WAITING_MESSAGE: usize = 2000;
pub const QUESTION: usize = 2000;
pub const OPTION_LABEL: usize = 120;
pub const OPTION_DESCRIPTION: usize = 400;
/// In the log, which shows [`TRANSCRIPT_MESSAGE`] of it unless it is asked for all.
pub const TOOL_OUTPUT: usize = 256 << 10;

// Rows.
pub const ACTIVE_TOOLS: usize = 16;
pub const RECENT_TOOLS: usize = 8;
pub const TODOS: usize = 50;
pub const SUBAGENTS: usize = 20;
pub const NOTICES: usize = 8;
pub const PENDING_APPROVALS: usize = 32;
/// In one call of `ask`.
pub const QUESTIONS: usize = 5;
pub const OPTIONS: usize = 10;

/// What a daily limit covers. Days begin at multiples of it, which is midnight in UTC.
pub const DAY_MS: super::Millis = 24 * 3600 * 1000;
