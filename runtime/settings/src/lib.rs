//! The daemon's settings. One table gives each its key in `config.toml`, its variable and its flag; a flag beats the
//! environment, and the environment beats the file.

pub mod endpoint;
pub mod environment;
mod given;
pub mod options;
mod reader;
mod table;
pub mod value;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use given::{Given, Variables};
use lemon_omp_actors::Config;
use lemon_omp_protocol::api::{Class, Error, Result};
pub use reader::Reader;
use table::{PAIRS, SESSION_DIR, SWITCHES, Setting, TABLE};
use value::{Value, absolute};

const PREFIX: &str = "LEMON_OMP_";

pub struct Settings {
    pub config: Config,
    /// How long a daemon that was started on demand stays with no worker and no client.
    pub daemon_idle_timeout: Option<Duration>,
    /// Values that were passed over, and why.
    pub warnings: Vec<String>,
    pub network: Network,
    pub fleet: Fleet,
    pub group_socket: Option<PathBuf>,
    pub has_delegated_cgroup: bool,
    /// Kept apart from the timeout, so that the two may come in any order.
    asks_for_approval: bool,
}

#[derive(Default)]
pub struct Network {
    pub listen: Option<SocketAddr>,
    pub metrics_listen: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub behind_tls_proxy: bool,
    pub web_url: Option<http::Uri>,
}

#[derive(Default)]
pub struct Fleet {
    /// Read only as it is used, because a refusal here would quote a password.
    pub servers: Option<String>,
    pub credentials: Option<PathBuf>,
    pub authority: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub beat: Duration,
    pub give_up: Duration,
}

impl Setting {
    fn named(variable: &str) -> Option<&'static Self> {
        TABLE.iter().find(|setting| setting.variable == variable)
    }

    fn key(&self) -> String {
        self.variable.trim_start_matches(PREFIX).to_lowercase()
    }

    fn flag(&self) -> String {
        self.key().replace('_', "-")
    }
}

pub struct StateDir {
    pub path: PathBuf,
    /// Nobody named it, so a system service takes its place.
    pub is_default: bool,
}

pub fn state_dir(flag: Option<PathBuf>) -> Result<StateDir> {
    let named =
        flag.or_else(|| std::env::var_os("LEMON_OMP_STATE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from));
    let path = absolute(named.as_deref().unwrap_or("~/.lemon/omp".as_ref()), Path::new("."));
    Ok(StateDir {
        path: path.map_err(|cause| refusal(format!("no state folder: {cause}")))?,
        is_default: named.is_none(),
    })
}

fn refusal(message: String) -> Error {
    Class::OperationFailed.error(message)
}

/// The settings given to `serve`, by variable.
#[derive(Default)]
pub struct Flags {
    given: BTreeMap<&'static str, String>,
    /// In place of the state folder's; it must then exist.
    pub file: Option<PathBuf>,
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting| {
            Some((setting.variable, matches.get_many(setting.variable)?.cloned().collect::<Vec<String>>().join(",")))
        };
        Ok(Self { given: TABLE.iter().filter_map(given).collect(), file: None })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let flag =
            |setting: &Setting| Arg::new(setting.variable).long(setting.flag()).value_name("VALUE").help(setting.help);
        let command = command.args(TABLE.iter().map(|setting| flag(setting).help_heading("Settings")));
        let switch = |flag: Arg| flag.num_args(0..=1).require_equals(true).default_missing_value("true");
        let command = PAIRS
            .iter()
            .fold(command, |command, variable| command.mut_arg(variable, |flag| flag.action(ArgAction::Append)));
        let command = command
            .mut_arg("LEMON_OMP_LABELS", |flag| flag.visible_alias("label"))
            .mut_arg("LEMON_OMP_WORKSPACES", |flag| flag.visible_alias("workspace"));
        SWITCHES.iter().fold(command, |command, variable| command.mut_arg(variable, switch))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// All that a daemon's settings are made of, as it starts.
pub struct Inputs {
    state_dir: PathBuf,
    named_file: Option<PathBuf>,
    file: Vec<Given>,
    environment: Variables,
    /// From that environment, and then from the flags.
    own: Vec<Given>,
}

impl Inputs {
    pub fn read(state_dir: &Path, flags: &Flags) -> Result<Self> {
        // The daemon leaves this folder, and still reads the paths that start in it.
        let folder = std::env::current_dir().unwrap_or(".".into());
        let environment = std::env::vars_os().collect();
        let flag = |setting: &'static Setting| {
            Given::new(setting, format!("--{}", setting.flag()), Ok(flags.given.get(setting.variable)?), &folder)
        };
        let mut own = given::in_variables(&environment, &folder);
        own.extend(TABLE.iter().filter_map(flag));
        let file = given::in_file(flags.file.as_deref(), state_dir)?;
        Ok(Self { state_dir: state_dir.to_owned(), named_file: flags.file.clone(), file, environment, own })
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::of(&self.state_dir, self.environment.clone(), self.file.iter().chain(&self.own))?;
        let names = self.environment.keys().filter(|name| environment::is_meant_as_setting(name));
        let unknown = names.map(|name| name.to_string_lossy()).filter(|name| Setting::named(name).is_none());
        settings.warnings.extend(unknown.map(|name| format!("{name} is not a setting")));
        Ok(settings)
    }
}

impl Settings {
    pub fn load(state_dir: &Path, flags: &Flags) -> Result<Self> {
        Inputs::read(state_dir, flags)?.settings()
    }

    /// Every value is checked, also one that another overrides.
    fn of<'a>(state_dir: &Path, environment: Variables, all: impl Iterator<Item = &'a Given>) -> Result<Self> {
        let mut config = Config::new(state_dir);
        config.environment = environment;
        let mut settings = Self {
            config,
            daemon_idle_timeout: Some(Duration::from_secs(600)),
            warnings: Vec::new(),
            network: Network::default(),
            fleet: Fleet { beat: Duration::from_secs(2), give_up: Duration::from_secs(300), ..Fleet::default() },
            group_socket: None,
            has_delegated_cgroup: false,
            asks_for_approval: true,
        };
        for given in all {
            settings.set(given)?;
        }
        settings.config.approval_timeout.take_if(|_| !settings.asks_for_approval);
        settings.config.group_may_enter = settings.group_socket.is_some();
        Ok(settings)
    }

    fn set(&mut self, Given { setting, place, text, base }: &Given) -> Result<()> {
        let applied = match text {
            Ok(text) => {
                let broken = |rule| format!("{place} is {text:?}, but {rule}");
                if setting.variable == SESSION_DIR {
                    // That is a mistake in the text, and not a folder that happens to be unusable.
                    value::check_expanded(text.as_ref(), base).map_err(broken).map_err(refusal)?;
                }
                (setting.apply)(self, &Value { text, base }).map_err(broken)
            }
            Err(rule) => Err(format!("{place} is bad: {rule}")),
        };
        match applied {
            Err(problem) if setting.variable == SESSION_DIR => self.warnings.push(problem + "; it is passed over"),
            applied => applied.map_err(refusal)?,
        }
        Ok(())
    }
}
