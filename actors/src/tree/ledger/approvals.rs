//! Approvals and grants.

use rusqlite::{Result, named_params, params};

use super::records::Column;
use super::{Store, VISIBLE, ViewParams};
use crate::api::params::ApprovalHistory;
use crate::api::{ApprovalRecord, ApprovalRequest, Grant, Reach, View};

impl Store {
    pub fn save_approval(&self, record: &ApprovalRecord) -> Result<()> {
        let sql = "INSERT INTO approvals (id, owner, record, session) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET record = ?3";
        let request = &record.request;
        self.connection
            .execute(
                sql,
                params![&*request.approval_id, request.owner.key().map(|key| &**key), Column(record), &*request.run_id],
            )
            .map(drop)
    }

    pub fn approval(&self, id: &str) -> Result<Option<ApprovalRecord>> {
        Ok(self.records("SELECT rowid, record FROM approvals WHERE id = ?", [id])?.pop())
    }

    /// Newest first.
    pub fn approvals(&self, view: &View, page: &ApprovalHistory) -> Result<Vec<ApprovalRecord>> {
        let sql = format!(
            "SELECT rowid, record FROM approvals WHERE {VISIBLE} AND (:before IS NULL OR rowid < (SELECT rowid FROM approvals WHERE id = :before))
             AND (:at IS NULL OR NOT json_valid(record) OR record ->> '$.request.requestedAtMs' < :at)
             ORDER BY rowid DESC LIMIT :limit"
        );
        let ViewParams { key, below } = view.into();
        let before = page.before.as_deref();
        let at = page.before_ms.map(|at| at.min(1 << 60));
        let limit = page.page_size();
        self.records(&sql, named_params! {":key": key, ":below": below, ":before": before, ":at": at, ":limit": limit})
    }

    pub fn save_grant(&self, action: &str, grant: &Grant) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO grants (id, action, reach, holder, record) VALUES (?, ?, ?, ?, ?)";
        self.connection
            .execute(
                sql,
                params![&*grant.id, action, grant.reach.as_str(), holder(grant.reach, &grant.request), Column(grant)],
            )
            .map(drop)
    }

    /// The id of a grant that covers this request.
    pub fn grant_for(&self, action: &str, request: &ApprovalRequest) -> Result<Option<String>> {
        let sql = "SELECT rowid, record FROM grants WHERE action = ? AND reach = ? AND holder = ?";
        for reach in [Reach::Session, Reach::Owner, Reach::Everyone] {
            if let Some(grant) = self.records::<Grant>(sql, [action, reach.as_str(), holder(reach, request)])?.pop() {
                return Ok(Some(grant.id.to_string()));
            }
        }
        Ok(None)
    }

    pub fn grants(&self) -> Result<Vec<Grant>> {
        self.records("SELECT rowid, record FROM grants ORDER BY rowid", [])
    }

    pub fn delete_grant(&self, id: &str) -> Result<()> {
        self.connection.execute("DELETE FROM grants WHERE id = ?", [id]).map(drop)
    }
}

fn holder(reach: Reach, request: &ApprovalRequest) -> &str {
    match reach {
        Reach::Session => &request.run_id,
        Reach::Owner => request.owner.key().map_or("", |key| key),
        Reach::Everyone => "",
    }
}
