//! Approvals and grants.

use rusqlite::{OptionalExtension, Result, named_params, params};

use super::{Json, Seen, Store, VISIBLE};
use crate::api::params::ApprovalHistory;
use crate::api::{ApprovalRecord, ApprovalRequest, Grant, Reach, View};

impl Store {
    pub fn save_approval(&self, record: &ApprovalRecord) -> Result<()> {
        let sql = "INSERT INTO approvals (id, owner, record, session) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET record = ?3";
        let request = &record.request;
        self.0
            .execute(
                sql,
                params![&*request.approval_id, request.owner.key().map(|key| &**key), Json(record), &*request.run_id],
            )
            .map(drop)
    }

    pub fn approval(&self, id: &str) -> Result<Option<ApprovalRecord>> {
        Ok(self.documents("SELECT record FROM approvals WHERE id = ?", [id])?.pop())
    }

    /// Newest first.
    pub fn approvals(&self, view: &View, page: &ApprovalHistory) -> Result<Vec<ApprovalRecord>> {
        let sql = format!(
            "SELECT record FROM approvals WHERE {VISIBLE} AND (:before IS NULL OR rowid < (SELECT rowid FROM approvals WHERE id = :before))
             AND (:at IS NULL OR record ->> '$.request.requestedAtMs' < :at) ORDER BY rowid DESC LIMIT :limit"
        );
        let Seen { key, below } = view.into();
        let (before, at, limit) = (page.before.as_deref(), page.before_ms.map(|at| at.min(1 << 60)), page.page_size());
        self.documents(
            &sql,
            named_params! {":key": key, ":below": below, ":before": before, ":at": at, ":limit": limit},
        )
    }

    pub fn save_grant(&self, action: &str, grant: &Grant) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO grants (id, action, reach, holder, record) VALUES (?, ?, ?, ?, ?)";
        self.0
            .execute(
                sql,
                params![&*grant.id, action, grant.reach.as_str(), holder(grant.reach, &grant.request), Json(grant)],
            )
            .map(drop)
    }

    /// The id of a grant that covers this request.
    pub fn grant_for(&self, action: &str, request: &ApprovalRequest) -> Result<Option<String>> {
        let mut query = self.0.prepare_cached("SELECT id FROM grants WHERE action = ? AND reach = ? AND holder = ?")?;
        let mut find = |reach: Reach| {
            query.query_row([action, reach.as_str(), holder(reach, request)], |row| row.get(0)).optional()
        };
        [Reach::Session, Reach::Owner, Reach::Everyone]
            .into_iter()
            .find_map(|reach| find(reach).transpose())
            .transpose()
    }

    pub fn grants(&self) -> Result<Vec<Grant>> {
        self.documents("SELECT record FROM grants ORDER BY rowid", [])
    }

    pub fn delete_grant(&self, id: &str) -> Result<()> {
        self.0.execute("DELETE FROM grants WHERE id = ?", [id]).map(drop)
    }
}

fn holder(reach: Reach, request: &ApprovalRequest) -> &str {
    match reach {
        Reach::Session => &request.run_id,
        Reach::Owner => request.owner.key().map_or("", |key| key),
        Reach::Everyone => "",
    }
}
