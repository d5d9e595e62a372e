//! GitHub's REST interface for pull requests.

use serde::Deserialize;
use serde_json::json;

use super::{ForgeClient, Open, Request};
use crate::api::Result;

#[derive(Deserialize)]
struct Pull {
    number: u64,
    html_url: String,
    body: Option<String>,
}

impl From<Pull> for Open {
    fn from(pull: Pull) -> Self {
        Self { number: pull.number, url: pull.html_url, body: pull.body.unwrap_or_default() }
    }
}

/// Whatever its base, which a reviewer may have changed.
pub async fn find(client: &ForgeClient<'_>, request: &Request<'_>) -> Result<Option<Open>> {
    let query = [("state", "open"), ("head", &head(client, request))];
    let pulls: Vec<Pull> = client.tool.get(&pulls_of(client), &query).await?;
    Ok(pulls.into_iter().next().map(Open::from))
}

pub async fn open(client: &ForgeClient<'_>, request: &Request<'_>) -> Result<Open> {
    let fields = json!({
        "head": head(client, request),
        "base": request.target,
        "title": request.title,
        "body": request.section,
        "draft": request.is_draft,
    });
    client.tool.send::<Pull>("POST", &pulls_of(client), fields).await.map(Open::from)
}

pub async fn set_body(client: &ForgeClient<'_>, number: u64, body: &str) -> Result<()> {
    client.tool.send::<Pull>("PATCH", &format!("{}/{number}", pulls_of(client)), json!({"body": body})).await?;
    Ok(())
}

fn pulls_of(client: &ForgeClient<'_>) -> String {
    format!("repos/{}/pulls", client.upstream.path)
}

fn head(client: &ForgeClient<'_>, request: &Request<'_>) -> String {
    format!("{}:{}", client.source.owner(), request.branch)
}
