//! Runs `gh api` or `glab api`.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api::{Code, Error, Forge, Result};
use crate::host::programs::{Found, SearchPath};
use crate::host::{Config, blocking};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Whatever the user's settings say, the output is plain JSON and nothing else is asked of the network.
const QUIET: [(&str, &str); 6] = [
    ("NO_COLOR", "1"),
    ("CLICOLOR_FORCE", "0"),
    ("GH_FORCE_TTY", ""),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_PROMPT_DISABLED", "1"),
    ("GLAB_CHECK_UPDATE", "false"),
];

pub struct Tool<'a> {
    config: &'a Config,
    pub forge: Forge,
    found: Found,
    host: String,
}

impl<'a> Tool<'a> {
    pub async fn find(config: &'a Config, forge: Forge, host: &str) -> Result<Self> {
        let name = name_of(forge);
        let search_path = SearchPath::of(config);
        let found = blocking(move || search_path.find(name)).await.ok_or_else(|| {
            Code::PublishRefused
                .error(format!("{name} is not installed, or not on the PATH"))
                .hint(format!("install it and run `{name} auth login`, or only push the branch"))
        })?;
        Ok(Self { config, forge, found, host: host.to_owned() })
    }

    /// The forge whose tool the user's variables aim at this host.
    pub fn set_up_for(config: &Config, host: &str) -> Option<Forge> {
        let names_host = |variable| {
            let value = config.variable(variable).and_then(OsStr::to_str).unwrap_or_default();
            value.trim_start_matches("https://").trim_end_matches('/').eq_ignore_ascii_case(host)
        };
        let variables = [("GH_HOST", Forge::GitHub), ("GITLAB_HOST", Forge::GitLab)];
        variables.into_iter().find(|(variable, _)| names_host(variable)).map(|(_, forge)| forge)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        let query = serde_urlencoded::to_string(query).map_err(|error| self.failure(error))?;
        let endpoint = if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") };
        self.run(&["--method", "GET", &endpoint], &[]).await
    }

    pub async fn send<T: DeserializeOwned>(&self, method: &str, path: &str, body: Value) -> Result<T> {
        let arguments = ["--method", method, "--header", "Content-Type: application/json", "--input", "-", path];
        self.run(&arguments, body.to_string().as_bytes()).await
    }

    async fn run<T: DeserializeOwned>(&self, arguments: &[&str], input: &[u8]) -> Result<T> {
        let mut program = self.found.program(self.config, Path::new("/"));
        for (name, value) in QUIET {
            program = program.variable(name, value);
        }
        let program = program.arguments(["api", "--hostname", &self.host]).arguments(arguments);
        let output = program.run(input, TIMEOUT).await.map_err(|error| self.failure(error))?;
        let details = details_of(&output.stdout);
        let answer = output.success().map_err(|said| self.failure(format!("{}{details}", said.trim())))?;
        serde_json::from_slice(&answer).map_err(|error| self.failure(format!("its answer cannot be read: {error}")))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        let name = name_of(self.forge);
        Code::PublishFailed
            .error(format!("{name} failed: {cause}"))
            .hint(format!("check `{name} auth status --hostname {}`, mend the cause, and publish again", self.host))
    }
}

fn name_of(forge: Forge) -> &'static str {
    match forge {
        Forge::GitHub => "gh",
        Forge::GitLab => "glab",
    }
}

/// gh itself says only "Validation Failed".
fn details_of(answer: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let errors = answer["errors"].as_array().into_iter().flatten();
    errors.filter_map(|error| error["message"].as_str()).map(|message| format!("; {message}")).collect()
}
