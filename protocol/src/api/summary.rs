//! A snapshot in plain words.

use super::{Snapshot, Status, Subagent, TurnOutcome, Worktree, limits};
use crate::text::Untrusted;

impl Snapshot {
    /// How it came to rest, in a word or two: the outcome, or what would make that misleading.
    pub fn verdict(&self) -> Option<String> {
        if self.status.is_busy() {
            return None;
        }
        let outcome = self.outcome()?;
        if outcome != TurnOutcome::Completed
            && let Some(limit) = self.limit
        {
            return Some(format!("{} limit", limit.as_str().replace('_', " ")));
        }
        if self.interrupted {
            return Some("interrupted".to_owned());
        }
        let failed_after_turn = self.status == Status::Failed && outcome != TurnOutcome::Error;
        if failed_after_turn && let Some(exit) = &self.exit {
            return Some(format!("{} after its turn", exit.reason.as_str().replace('_', " ")));
        }
        Some(outcome.to_string())
    }

    /// The status, with the verdict where there is one: `idle (completed)`.
    pub fn state(&self) -> String {
        if self.unreachable && !self.status.has_ended() {
            "unreachable".to_owned()
        } else if self.question.is_some() {
            format!("{} (asking)", self.status)
        } else if self.last_turn.is_some()
            && let Some(verdict) = self.verdict()
        {
            format!("{} ({verdict})", self.status)
        } else if self.stalled {
            format!("{} (stalled)", self.status)
        } else {
            self.status.to_string()
        }
    }

    /// What `completed` alone would hide: open todos and declined requests.
    pub fn loose_ends(&self) -> Vec<String> {
        let todos =
            |statuses: &[&str]| self.todos.iter().filter(|todo| statuses.contains(&&*todo.status)).count() as u64;
        let counts = [
            (todos(&["pending", "in_progress"]), "todo", "open"),
            (todos(&["blocked"]), "todo", "blocked"),
            (self.approvals.denied, "tool call", "denied"),
            (self.approvals.expired, "approval", "timed out"),
            (self.declined_prompts, "dialog", "declined"),
        ];
        let phrase = |(count, noun, state)| format!("{} {state}", counted(count, noun));
        counts.into_iter().filter(|(count, ..)| *count > 0).map(phrase).collect()
    }

    /// A few lines of plain text.
    pub fn summary(&self) -> String {
        let mut headline = vec![self.state(), self.usage.to_string()];
        headline.extend(self.loose_ends());
        let mut lines = vec![format!("{}: {}", self.id, headline.join(", "))];
        if let Some(reason) = self.needs_person() {
            lines.push(format!("Needs a person: {}.", reason.in_words()));
        }
        if let Some(question) = &self.question {
            lines.push(format!("{} ({}): {}", question.heading(), question.id, question.describe()));
        }
        let remarks = self.activity.iter().chain(&self.error).chain(&self.notices);
        lines.extend(remarks.map(Untrusted::to_string));
        lines.extend(self.subagents.iter().map(Subagent::summary));
        lines.extend(self.worktree.iter().map(Worktree::summary));
        let answer = self.result.as_ref().or(self.last_text.as_ref());
        lines.extend(answer.map(Untrusted::to_string));
        lines.join("\n")
    }
}

impl Subagent {
    pub fn summary(&self) -> String {
        let tools = counted(self.tool_calls, "tool call");
        let cost = self.usage.cost.unwrap_or_default();
        let headline = format!("{} ({}, {tools}, {cost})", self.id, self.status);
        let most_telling_first = [&self.error, &self.activity, &self.last_text, &self.description];
        match most_telling_first.into_iter().flatten().next() {
            Some(text) => format!("{headline}: {}", text.line(limits::INTENT)),
            None => headline,
        }
    }
}

/// `1 file`, `2 files`.
pub fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

#[cfg(test)]
mod tests;
