//! Sessions and their transcripts.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::types::FromSqlError;
use rusqlite::{OptionalExtension, Result, Row, named_params, params};

use super::records::Column;
use super::{Store, VISIBLE, ViewParams};
use crate::api::{ApprovalMode, Entry, LogEntry, Millis, SessionId, Snapshot, Status, Usage, View, Worktree};
use crate::host::omp::Plan;
use crate::text::Untrusted;

const PAGE_BYTES: usize = 1 << 20;
const ENTRIES_AT_ONCE: usize = 64;

pub struct Unfinished {
    pub session: Snapshot,
    /// The number of its last log entry.
    pub last_seq: u64,
    /// Set if it is still in the queue.
    pub plan: Option<Plan>,
}

/// What the earlier runs of a session have left, for the next one to go on from.
pub struct Past {
    pub last_seq: u64,
    pub last_call: u64,
    pub usage: Usage,
}

impl Store {
    pub fn past_of(&self, session: &Snapshot) -> Result<Past> {
        let sql = "SELECT (SELECT ifnull(max(seq), 0) FROM log WHERE session = ?1),
                          (SELECT ifnull(max(number), 0) FROM calls WHERE session = ?1)";
        let (last_seq, last_call) =
            self.connection.prepare_cached(sql)?.query_row([&*session.id], |row| Ok((row.get(0)?, row.get(1)?)))?;
        // The calls of an old session have expired, and then only its snapshot has the sum.
        let usage = std::cmp::max_by_key(session.usage, self.usage_of(&session.id)?, |usage| usage.total_tokens);
        Ok(Past { last_seq, last_call, usage })
    }

    /// Lets an ended session be written again. It does nothing to any other.
    pub fn reopen_session(&self, id: &SessionId) -> Result<()> {
        let sql = "UPDATE sessions SET ended_at = NULL, expired = FALSE WHERE id = ? AND ended_at IS NOT NULL";
        self.connection.prepare_cached(sql)?.execute([&**id]).map(drop)
    }

    /// An ended session is final: a late write of an earlier state changes nothing. A queued one brings its plan, and
    /// any other state takes it out of the queue. A repeat of the same state still writes, and so syncs an unsynced one.
    pub fn save_session(&mut self, session: &Snapshot, entries: &[LogEntry], plan: Option<&Plan>) -> Result<()> {
        let transaction = self.connection.transaction()?;
        let written = transaction
            .prepare_cached(
                "INSERT INTO sessions (id, started_at, ended_at, omp_session_id, worktree, snapshot, owner, began_history)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?4 IS NULL)
                 ON CONFLICT DO UPDATE SET ended_at = ?3, omp_session_id = ?4, snapshot = ?6 WHERE ended_at IS NULL",
            )?
            .execute(params![
                &*session.id,
                session.started_at,
                session.ended_at,
                session.omp_session_id.as_deref(),
                session.worktree.as_ref().map(Worktree::name),
                Column(session),
                session.owner.key().map(|key| &**key),
            ])?;
        for logged in entries {
            transaction
                .prepare_cached("INSERT OR IGNORE INTO log (session, seq, at, entry) VALUES (?, ?, ?, ?)")?
                .execute(params![&*session.id, logged.seq, logged.at, Column(&logged.entry)])?;
        }
        // While it starts, only its plan has the prompt. Its status keeps it from running again.
        if !matches!(session.status, Status::Queued | Status::Starting) {
            transaction.prepare_cached("DELETE FROM queue WHERE session = ?")?.execute([&*session.id])?;
        } else if let Some(plan) = plan.filter(|_| written > 0) {
            transaction.execute(
                "INSERT OR REPLACE INTO queue (session, plan) VALUES (?, ?)",
                params![&*session.id, Column(plan)],
            )?;
            if let Some(turn) = plan.task_turn {
                transaction.execute("UPDATE tasks SET queued_turn = ? WHERE id = ?", params![turn, &*session.id])?;
            }
        }
        if session.status.has_ended() {
            transaction.execute("DELETE FROM grants WHERE reach = 'session' AND holder = ?", [&*session.id])?;
        }
        transaction.commit()
    }

    /// Oldest first.
    pub fn unfinished_sessions(&self) -> Result<Vec<Unfinished>> {
        let sql = "SELECT rowid, snapshot, (SELECT ifnull(max(seq), 0) FROM log WHERE session = id)
                   FROM sessions WHERE ended_at IS NULL ORDER BY rowid";
        let mut unfinished = Vec::new();
        for (mut session, last_seq) in self.rows(sql, [], |session: Snapshot, row| Ok((session, row.get(2)?)))? {
            // Calls are written before the state that shows them.
            session.usage = self.past_of(&session)?.usage;
            let plan = self.records("SELECT rowid, plan FROM queue WHERE session = ?", [&*session.id])?.pop();
            if session.status == Status::Queued && plan.is_none() {
                session.status = Status::Starting;
                session.add_notice(&Untrusted::new("Its plan could not be read and was set aside, so it never ran"));
            }
            unfinished.push(Unfinished { session, last_seq, plan });
        }
        Ok(unfinished)
    }

    /// Puts what the other columns tell in the place of a snapshot that cannot be read. So the session keeps its owner,
    /// its transcript and its cost, and is ended like any other.
    pub(super) fn stand_in_for_session(&self, rowid: i64) -> Result<()> {
        let sql = "SELECT id, owner, started_at, ended_at, omp_session_id FROM sessions WHERE rowid = ?";
        let mut session = self.connection.query_row(sql, [rowid], stand_in)?;
        session.usage = self.usage_of(&session.id)?;
        session.add_notice(&Untrusted::new("Its record could not be read, and was set aside"));
        self.connection
            .execute("UPDATE sessions SET snapshot = ? WHERE rowid = ?", params![Column(&session), rowid])?;
        let queued =
            self.connection.query_row("SELECT rowid FROM queue WHERE session = ?", [&*session.id], |row| row.get(0));
        match queued.optional()? {
            Some(rowid) => self.move_aside::<Plan>(rowid, "its session cannot be read"),
            None => Ok(()),
        }
    }

    /// Two are enough to know that a prefix is ambiguous.
    pub fn sessions_with_prefix(&self, view: &View, prefix: &str) -> Result<Vec<Arc<Snapshot>>> {
        let sql = format!(
            "SELECT rowid, snapshot FROM sessions WHERE id >= :prefix AND id < :prefix || '~' AND {VISIBLE} LIMIT 2"
        );
        let ViewParams { key, below } = view.into();
        self.records(&sql, named_params! {":key": key, ":below": below, ":prefix": prefix})
    }

    /// Newest first.
    pub fn ended_sessions(
        &self,
        view: &View,
        (at, id): &(Millis, Option<SessionId>),
        limit: usize,
    ) -> Result<Vec<Arc<Snapshot>>> {
        let sql = format!(
            "SELECT rowid, snapshot FROM sessions INDEXED BY sessions_by_start
             WHERE ended_at IS NOT NULL AND (started_at, id) < (:at, :id) AND {VISIBLE}
             ORDER BY started_at DESC, id DESC LIMIT :limit"
        );
        let ViewParams { key, below } = view.into();
        let id = id.as_deref().unwrap_or_default();
        self.records(&sql, named_params! {":key": key, ":below": below, ":at": at, ":id": id, ":limit": limit})
    }

    /// For each stored session that we have run, whether `view` sees its latest run.
    pub fn history_seen_by(&self, view: &View) -> Result<HashMap<String, bool>> {
        let sql = format!(
            "SELECT omp_session_id, {VISIBLE} IS TRUE FROM sessions WHERE omp_session_id IS NOT NULL ORDER BY rowid"
        );
        let ViewParams { key, below } = view.into();
        self.connection
            .prepare(&sql)?
            .query_map(named_params! {":key": key, ":below": below}, |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
    }

    pub fn sessions_ended_since(&self, since: Millis) -> Result<Vec<Arc<Snapshot>>> {
        self.records("SELECT rowid, snapshot FROM sessions WHERE ended_at >= ? ORDER BY ended_at", [since])
    }

    /// Our latest session that had this stored session open.
    pub fn last_run_of(&self, omp_session_id: &str) -> Result<Option<Snapshot>> {
        let sql = "SELECT rowid, snapshot FROM sessions WHERE omp_session_id = ? ORDER BY rowid DESC LIMIT 1";
        Ok(self.records(sql, [omp_session_id])?.pop())
    }

    /// The first messages that callers have sent to the sessions that had this stored session open.
    pub fn first_messages_to(&self, omp_session_id: &str) -> Result<Vec<Entry>> {
        let sql = "SELECT log.rowid, entry FROM sessions JOIN log ON log.session = sessions.id
                   WHERE omp_session_id = ? AND entry ->> '$.kind' = 'message' ORDER BY sessions.rowid, seq LIMIT 50";
        self.records(sql, [omp_session_id])
    }

    /// The entries after `after` and up to `through`, as many as fit a page, and whether they are all.
    pub fn log_page(&self, id: &SessionId, after: u64, through: u64) -> Result<(Vec<LogEntry>, bool)> {
        let sql =
            "SELECT rowid, entry, seq, at FROM log WHERE session = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?";
        let number = |entry, row: &Row| Ok(LogEntry { seq: row.get(2)?, at: row.get(3)?, entry });
        let mut page = Vec::<LogEntry>::new();
        let mut bytes = 0;
        loop {
            let from = page.last().map_or(after.min(through), |last| last.seq);
            let entries = self.rows(sql, params![&**id, from, through, ENTRIES_AT_ONCE], number)?;
            if entries.is_empty() {
                return Ok((page, true));
            }
            for logged in entries {
                if bytes > PAGE_BYTES {
                    return Ok((page, false));
                }
                bytes += logged.entry.bytes();
                page.push(logged);
            }
        }
    }
}

fn stand_in(row: &Row) -> Result<Snapshot> {
    let id = SessionId::try_from(row.get::<_, String>(0)?).map_err(FromSqlError::other)?;
    let owner = row.get::<_, Option<String>>(1)?.and_then(|key| key.parse().ok());
    let ended_at: Option<Millis> = row.get(3)?;
    Ok(Snapshot {
        owner: owner.into(),
        ended_at,
        omp_session_id: row.get::<_, Option<String>>(4)?.map(Untrusted::from),
        status: if ended_at.is_some() { Status::Failed } else { Status::Starting },
        activity: None,
        // A resume takes the mode over.
        approval_mode: Some(ApprovalMode::AlwaysAsk),
        ..Snapshot::starting(id, String::new(), row.get(2)?)
    })
}
