//! A remote's URL as a forge knows it.

use url::Url;

use crate::api::Forge;

/// It holds no user name or password, so it can be shown.
#[derive(Clone, Debug, PartialEq)]
pub struct RepositoryAddress {
    pub host: String,
    /// Such as `owner/name`, or on GitLab `group/subgroup/name`. It is safe in a URL as it is.
    pub path: String,
    /// Then `host` may be an alias from the user's ssh settings.
    pub is_ssh: bool,
}

impl RepositoryAddress {
    /// `None` for what is on no forge, such as a folder.
    pub fn parse(remote_url: &str) -> Option<Self> {
        let url = match remote_url.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(remote_url),
            (host, path) if !host.contains('/') => Url::parse(&format!("ssh://{host}/{path}")),
            _ => return None,
        };
        let url = url.ok()?;
        let host = url.host_str().filter(|host| host.starts_with(char::is_alphanumeric))?.to_lowercase();
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
        let is_ssh = url.scheme().contains("ssh");
        (is_plain && path.contains('/')).then(|| Self { host, path: path.to_owned(), is_ssh })
    }

    pub fn owner(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// The same, if `real_host` is one of the public forges, or its door for ssh on port 443.
    pub fn on_public_forge(&self, real_host: &str) -> Option<Self> {
        let host = match real_host {
            "github.com" | "www.github.com" | "ssh.github.com" => "github.com",
            "gitlab.com" | "www.gitlab.com" | "altssh.gitlab.com" => "gitlab.com",
            _ => return None,
        };
        Some(Self { host: host.to_owned(), ..self.clone() })
    }

    /// As far as the host's name tells. No tool is tried on a guess, since it would send its token there.
    pub fn forge(&self) -> Option<Forge> {
        match self.host.split('.').next()? {
            "github" => Some(Forge::GitHub),
            "gitlab" => Some(Forge::GitLab),
            _ => self.host.ends_with(".ghe.com").then_some(Forge::GitHub),
        }
    }
}
