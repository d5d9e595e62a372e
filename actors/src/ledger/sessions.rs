//! Sessions and their transcripts.

use std::collections::HashMap;
use std::sync::Arc;

use rusqlite::{Result, Row, named_params, params};

use super::{Json, Seen, Store, VISIBLE};
use crate::api::{LogEntry, Millis, SessionId, Snapshot, Status, View, Worktree};
use crate::invocation::Plan;

const PAGE_BYTES: usize = 1 << 20;

pub struct Unfinished {
    pub session: Snapshot,
    /// The number of its last log entry.
    pub last_seq: u64,
    /// Set if it is still in the queue.
    pub plan: Option<Plan>,
}

impl Store {
    /// An ended session is final: a late write of an earlier state changes nothing. A queued one brings its plan, and
    /// any other state takes it out of the queue.
    pub fn save_session(&mut self, session: &Snapshot, entries: &[LogEntry], plan: Option<&Plan>) -> Result<()> {
        let transaction = self.0.transaction()?;
        transaction
            .prepare_cached(
                "INSERT INTO sessions (id, started_at, ended_at, omp_session_id, worktree, snapshot, owner)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT DO UPDATE SET ended_at = ?3, omp_session_id = ?4, snapshot = ?6 WHERE ended_at IS NULL",
            )?
            .execute(params![
                &*session.id,
                session.started_at,
                session.ended_at,
                session.omp_session_id.as_deref(),
                session.worktree.as_ref().map(Worktree::name),
                Json(session),
                session.owner.key().map(|key| &**key),
            ])?;
        for logged in entries {
            transaction
                .prepare_cached("INSERT OR IGNORE INTO log (session, seq, at, entry) VALUES (?, ?, ?, ?)")?
                .execute(params![&*session.id, logged.seq, logged.at, Json(&logged.entry)])?;
        }
        if session.status != Status::Queued {
            transaction.prepare_cached("DELETE FROM queue WHERE session = ?")?.execute([&*session.id])?;
        } else if let Some(plan) = plan {
            transaction.execute(
                "INSERT OR IGNORE INTO queue (session, plan) VALUES (?, ?)",
                params![&*session.id, Json(plan)],
            )?;
        }
        if session.status.has_ended() {
            transaction.execute("DELETE FROM grants WHERE reach = 'session' AND holder = ?", [&*session.id])?;
        }
        transaction.commit()
    }

    /// Oldest first.
    pub fn unfinished_sessions(&self) -> Result<Vec<Unfinished>> {
        let sql = "SELECT snapshot, (SELECT ifnull(max(seq), 0) FROM log WHERE session = id), (SELECT plan FROM queue WHERE session = id)
                   FROM sessions WHERE ended_at IS NULL ORDER BY rowid";
        let read = |row: &Row| {
            let Json::<Snapshot>(session) = row.get(0)?;
            // Calls are written before the state that shows them.
            let session = Snapshot { usage: self.usage_of(&session.id)?, ..session };
            Ok(Unfinished { session, last_seq: row.get(1)?, plan: row.get::<_, Option<_>>(2)?.map(|Json(plan)| plan) })
        };
        self.0.prepare(sql)?.query_map([], read)?.collect()
    }

    /// Two are enough to know that a prefix is ambiguous.
    pub fn sessions_with_prefix(&self, view: &View, prefix: &str) -> Result<Vec<Arc<Snapshot>>> {
        let sql =
            format!("SELECT snapshot FROM sessions WHERE id >= :prefix AND id < :prefix || '~' AND {VISIBLE} LIMIT 2");
        let Seen { key, below } = view.into();
        self.documents(&sql, named_params! {":key": key, ":below": below, ":prefix": prefix})
    }

    /// Newest first.
    pub fn ended_sessions(
        &self,
        view: &View,
        (at, id): &(Millis, Option<SessionId>),
        limit: usize,
    ) -> Result<Vec<Arc<Snapshot>>> {
        let sql = format!(
            "SELECT snapshot FROM sessions INDEXED BY sessions_by_start
             WHERE ended_at IS NOT NULL AND (started_at, id) < (:at, :id) AND {VISIBLE}
             ORDER BY started_at DESC, id DESC LIMIT :limit"
        );
        let (Seen { key, below }, id) = (view.into(), id.as_deref().unwrap_or_default());
        self.documents(&sql, named_params! {":key": key, ":below": below, ":at": at, ":id": id, ":limit": limit})
    }

    /// For each stored session that we have run, whether `view` sees its latest run.
    pub fn history_seen_by(&self, view: &View) -> Result<HashMap<String, bool>> {
        let sql = format!(
            "SELECT omp_session_id, {VISIBLE} IS TRUE FROM sessions WHERE omp_session_id IS NOT NULL ORDER BY rowid"
        );
        let Seen { key, below } = view.into();
        self.0
            .prepare(&sql)?
            .query_map(named_params! {":key": key, ":below": below}, |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
    }

    pub fn sessions_ended_since(&self, since: Millis) -> Result<Vec<Arc<Snapshot>>> {
        self.documents("SELECT snapshot FROM sessions WHERE ended_at >= ? ORDER BY ended_at", [since])
    }

    /// Our latest session that had this stored session open.
    pub fn last_run_of(&self, omp_session_id: &str) -> Result<Option<Snapshot>> {
        let sql = "SELECT snapshot FROM sessions WHERE omp_session_id = ? ORDER BY rowid DESC LIMIT 1";
        Ok(self.documents(sql, [omp_session_id])?.pop())
    }

    /// The entries after `after` and up to `through`, as many as fit a page, and whether they are all.
    pub fn log_page(&self, id: &SessionId, after: u64, through: u64) -> Result<(Vec<LogEntry>, bool)> {
        let mut query = self
            .0
            .prepare_cached("SELECT seq, at, entry FROM log WHERE session = ? AND seq > ? AND seq <= ? ORDER BY seq")?;
        let mut rows = query.query(params![&**id, after.min(through), through])?;
        let (mut page, mut bytes) = (Vec::new(), 0);
        while let Some(row) = rows.next()? {
            if bytes > PAGE_BYTES {
                return Ok((page, false));
            }
            let logged = LogEntry { seq: row.get(0)?, at: row.get(1)?, entry: row.get::<_, Json<_>>(2)?.0 };
            bytes += logged.entry.bytes();
            page.push(logged);
        }
        Ok((page, true))
    }
}
