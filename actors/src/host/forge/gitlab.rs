//! GitLab's REST interface for merge requests.

use lemon_omp_protocol::publishing::RepositoryAddress;
use serde::Deserialize;
use serde_json::json;

use super::{ForgeClient, Open, Request};
use crate::api::Result;

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    web_url: String,
    description: Option<String>,
    /// Null if that fork has been deleted.
    source_project_id: Option<u64>,
}

#[derive(Deserialize)]
struct Project {
    id: u64,
}

impl From<MergeRequest> for Open {
    fn from(request: MergeRequest) -> Self {
        Self { number: request.iid, url: request.web_url, body: request.description.unwrap_or_default() }
    }
}

pub async fn find(client: &ForgeClient<'_>, request: &Request<'_>) -> Result<Option<Open>> {
    let source = id_of(client, &client.source).await?;
    let query = [("state", "opened"), ("source_branch", request.branch), ("per_page", "100")];
    let all: Vec<MergeRequest> = client.tool.get(&requests_of(&client.upstream), &query).await?;
    // Another fork may have a branch of the same name.
    Ok(all.into_iter().find(|found| found.source_project_id == Some(source)).map(Open::from))
}

/// It is asked of the project with the branch, and then belongs to the one with the target.
pub async fn open(client: &ForgeClient<'_>, request: &Request<'_>) -> Result<Open> {
    let fields = json!({
        "source_branch": request.branch,
        "target_branch": request.target,
        "target_project_id": id_of(client, &client.upstream).await?,
        "title": if request.is_draft { format!("Draft: {}", request.title) } else { request.title.to_owned() },
        "description": request.section,
    });
    client.tool.send::<MergeRequest>("POST", &requests_of(&client.source), fields).await.map(Open::from)
}

pub async fn set_body(client: &ForgeClient<'_>, number: u64, body: &str) -> Result<()> {
    let path = format!("{}/{number}", requests_of(&client.upstream));
    client.tool.send::<MergeRequest>("PUT", &path, json!({"description": body})).await?;
    Ok(())
}

async fn id_of(client: &ForgeClient<'_>, repository: &RepositoryAddress) -> Result<u64> {
    Ok(client.tool.get::<Project>(&project(repository), &[]).await?.id)
}

fn project(repository: &RepositoryAddress) -> String {
    format!("projects/{}", repository.path.replace('/', "%2F"))
}

fn requests_of(repository: &RepositoryAddress) -> String {
    format!("{}/merge_requests", project(repository))
}
