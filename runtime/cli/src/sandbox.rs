//! The flags that change the sandbox for one command's sessions.
//!
//! They travel as that command's variables, and so never reach a daemon that it happens to start.

use std::collections::BTreeMap;
use std::ffi::OsString;

use lemon_omp_protocol::api::{Network, SandboxLevel};
use lemon_omp_protocol::sandbox::VariablePattern;
use lemon_omp_settings::options::one_of;

use crate::exit::CommandError;
use crate::{CommandContext, CommandResult};

const NAMED_VARIABLES: &str = "LEMON_OMP_SANDBOX_ENV";

#[derive(clap::Args)]
pub struct SandboxArgs {
    /// How the worker is confined [default: the most that the host allows]
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = one_of::<SandboxLevel>(SandboxLevel::WORDS))]
    sandbox: Option<SandboxLevel>,
    /// Whether public hosts that are not listed are allowed, asked for or refused
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = one_of::<Network>(Network::WORDS))]
    network: Option<Network>,
    /// A variable that the worker gets, from this shell or with this value; give it once for each
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
}

impl SandboxArgs {
    pub fn applied_to(&self, context: &CommandContext) -> CommandResult<CommandContext> {
        let mut variables = self.named_variables()?;
        if let Some(level) = self.sandbox {
            variables.insert("LEMON_OMP_SANDBOX".into(), level.as_str().into());
        }
        if let Some(network) = self.network {
            variables.insert("LEMON_OMP_NETWORK".into(), network.as_str().into());
        }
        Ok(CommandContext { screen: context.screen, state_dir: context.state_dir.clone(), variables })
    }

    fn named_variables(&self) -> CommandResult<BTreeMap<OsString, OsString>> {
        let mut variables = BTreeMap::new();
        let mut names = std::env::var_os(NAMED_VARIABLES).unwrap_or_default();
        for given in &self.env {
            let (name, value) = given.split_once('=').map_or((&**given, None), |(name, value)| (name, Some(value)));
            if name.parse::<VariablePattern>().is_err() {
                return Err(CommandError::usage(format!("--env takes NAME or NAME=VALUE, and {name:?} is no name")));
            }
            if let Some(value) = value {
                variables.insert(name.into(), value.into());
            } else if !name.ends_with('*') && std::env::var_os(name).is_none() {
                return Err(CommandError::usage(format!("{name} is not set; export it, or give --env {name}=VALUE")));
            }
            names.push(format!(",{name}"));
            variables.insert(NAMED_VARIABLES.into(), names.clone());
        }
        Ok(variables)
    }
}
