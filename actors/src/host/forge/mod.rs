//! Pull requests on GitHub and GitLab, by way of the tools that hold the user's login there.
//!
//! Only their `api` commands are used. Those take the whole request as JSON on stdin, never prompt or push, and read
//! nothing from a checkout.

mod github;
mod gitlab;
mod tool;

use std::path::Path;
use std::time::Duration;

use lemon_omp_protocol::publishing::{RepositoryAddress, with_section};
use tool::Tool;

use super::Config;
use super::blocking;
use super::git::Route;
use super::programs::SearchPath;
use crate::api::results::PullRequest;
use crate::api::{Code, Forge, Result};

const SSH_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ForgeClient<'a> {
    tool: Tool<'a>,
    /// The repository with the target.
    upstream: RepositoryAddress,
    /// The one with the branch.
    source: RepositoryAddress,
}

pub struct Request<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub title: &'a str,
    /// Our part of its body.
    pub section: &'a str,
    pub is_draft: bool,
}

/// A pull request that is open.
struct Open {
    number: u64,
    url: String,
    body: String,
}

impl<'a> ForgeClient<'a> {
    /// `None` where no forge was chosen and the remote's address names none.
    pub async fn find(config: &'a Config, route: &Route<'_>, chosen: Option<Forge>) -> Result<Option<Self>> {
        let Some((upstream, source)) = route.upstream.address().await?.zip(route.push_to.address().await?) else {
            if chosen.is_some() {
                let message = format!("the URL of {} names no repository on a forge", route.push_to.name);
                return Err(Code::PublishRefused.error(message).hint("only push the branch"));
            }
            return Ok(None);
        };
        let upstream = without_alias(config, upstream).await;
        let source = without_alias(config, source).await;
        let Some(forge) = chosen.or(upstream.forge()).or(Tool::set_up_for(config, &upstream.host)) else {
            return Ok(None);
        };
        if source.host != upstream.host {
            let message = format!("a branch on {} cannot be proposed to {}", source.host, upstream.host);
            return Err(Code::PublishRefused.error(message).hint("name another remote, or only push the branch"));
        }
        let tool = Tool::find(config, forge, &upstream.host).await?;
        Ok(Some(Self { tool, upstream, source }))
    }

    /// Of one that is open, only our part of the body changes: its title and its state are the reviewers' by then.
    pub async fn open_or_update(&self, request: &Request<'_>) -> Result<PullRequest> {
        let found = match self.tool.forge {
            Forge::GitHub => github::find(self, request).await?,
            Forge::GitLab => gitlab::find(self, request).await?,
        };
        let Some(open) = found else {
            let opened = match self.tool.forge {
                Forge::GitHub => github::open(self, request).await?,
                Forge::GitLab => gitlab::open(self, request).await?,
            };
            return Ok(PullRequest { number: opened.number, url: opened.url.into(), opened: true });
        };
        let body = with_section(&open.body, request.section);
        match self.tool.forge {
            _ if body == open.body => {}
            Forge::GitHub => github::set_body(self, open.number, &body).await?,
            Forge::GitLab => gitlab::set_body(self, open.number, &body).await?,
        }
        Ok(PullRequest { number: open.number, url: open.url.into(), opened: false })
    }
}

/// People with two accounts give a public forge a second name in their ssh settings. `ssh -G` only prints those.
async fn without_alias(config: &Config, address: RepositoryAddress) -> RepositoryAddress {
    if let Some(public) = address.on_public_forge(&address.host) {
        return public;
    }
    if !address.is_ssh {
        return address;
    }
    let search_path = SearchPath::of(config);
    let Some(ssh) = blocking(move || search_path.find("ssh")).await else { return address };
    let ssh = ssh.program(config, Path::new("/")).arguments(["-G", "--", &address.host]);
    let settings = ssh.run(&[], SSH_TIMEOUT).await.map(|output| output.stdout).unwrap_or_default();
    let settings = String::from_utf8_lossy(&settings);
    let real_host = settings.lines().find_map(|line| line.strip_prefix("hostname "));
    real_host.and_then(|host| address.on_public_forge(host)).unwrap_or(address)
}
