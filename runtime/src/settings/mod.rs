//! The daemon's settings. One table gives each its key in `config.toml`, its variable and its flag; a flag beats the
//! environment, and the environment beats the file.

mod table;
pub mod value;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use lemon_omp_actors::Config;
use lemon_omp_protocol::api::{Class, Error, Result};
use table::{PAIRS, SESSION_DIR, SWITCHES, Setting, TABLE};
use value::{Value, absolute};

const PREFIX: &str = "LEMON_OMP_";
/// Read by clients, or before there is a file to read.
const NOT_SETTINGS: [&str; 4] = ["LEMON_OMP_STATE_DIR", "LEMON_OMP_URL", "LEMON_OMP_TOKEN", "LEMON_OMP_OWNER"];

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
    pub web_url: Option<axum::http::Uri>,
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

impl Settings {
    /// Every value is checked, also one that another overrides.
    pub fn load(state_dir: &Path, flags: &Flags) -> Result<Self> {
        let mut config = Config::new(state_dir);
        config.environment = std::env::vars_os().collect();
        // Its keeper resolves this to the very same build, even after an upgrade.
        config.script_host = cfg!(feature = "lisp").then(|| "/proc/self/exe".into());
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
        let usual = Some(state_dir.join("config.toml")).filter(|path| path.symlink_metadata().is_ok());
        flags
            .file
            .clone()
            .or(usual)
            .map_or(Ok(()), |file| settings.read_file(&file, file.parent().unwrap_or(state_dir)))?;
        for (name, text) in std::env::vars_os() {
            let name = name.to_string_lossy();
            match TABLE.iter().find(|setting| setting.variable == name) {
                Some(setting) => {
                    settings.set(setting, &name, text.to_str().ok_or("it is not UTF-8"), Path::new("."))?
                }
                None if name.starts_with(PREFIX) && !NOT_SETTINGS.contains(&&*name) => {
                    settings.warnings.push(format!("{name} is not a setting"));
                }
                None => {}
            }
        }
        for setting in TABLE {
            if let Some(text) = flags.given.get(setting.variable) {
                settings.set(setting, &format!("--{}", setting.flag()), Ok(text), Path::new("."))?;
            }
        }
        settings.config.approval_timeout.take_if(|_| !settings.asks_for_approval);
        settings.config.group_may_enter = settings.group_socket.is_some();
        Ok(settings)
    }

    fn read_file(&mut self, path: &Path, base: &Path) -> Result<()> {
        let file = path.display();
        let unreadable =
            |error| refusal(format!("cannot read {file}: {error}")).hint("it must be a readable file in UTF-8");
        let text = std::fs::read_to_string(path).map_err(unreadable)?;
        let table: toml::Table =
            text.parse().map_err(|error| refusal(format!("{file}: {error}").trim_end().to_owned()))?;
        let mut seen = BTreeMap::new();
        for (key, value) in &table {
            let Some(setting) = TABLE.iter().find(|setting| setting.key() == *key || setting.variable == key) else {
                let keys: Vec<_> = TABLE.iter().map(Setting::key).collect();
                return Err(
                    refusal(format!("{file}: unknown key {key:?}")).hint(format!("the keys are {}", keys.join(", ")))
                );
            };
            if let Some(other) = seen.insert(setting.variable, key) {
                return Err(refusal(format!("{file}: {other} and {key} are the same setting")).hint("keep one"));
            }
            let plain = match value {
                toml::Value::Boolean(_) if !SWITCHES.contains(&setting.variable) => None,
                toml::Value::Table(pairs) if PAIRS.contains(&setting.variable) => {
                    let pair = |(key, value): (&String, &toml::Value)| Some(format!("{key}={}", scalar(value)?));
                    pairs.iter().map(pair).collect::<Option<Vec<_>>>().map(|pairs| pairs.join(","))
                }
                value => scalar(value),
            };
            let text = value
                .as_str()
                .or(plain.as_deref().filter(|_| setting.variable != SESSION_DIR))
                .ok_or("it must be a string or a number");
            self.set(setting, &format!("{key} in {file}"), text, base)?;
        }
        Ok(())
    }

    /// A blank value counts as not given.
    fn set(&mut self, setting: &Setting, place: &str, text: Result<&str, &str>, base: &Path) -> Result<()> {
        let applied = match text.map(str::trim) {
            Ok("") => Ok(()),
            Ok(text) => {
                (setting.apply)(self, &Value { text, base }).map_err(|rule| format!("{place} is {text:?}, but {rule}"))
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

fn scalar(value: &toml::Value) -> Option<String> {
    match value {
        toml::Value::String(text) => Some(text.clone()),
        toml::Value::Integer(number) => Some(number.to_string()),
        toml::Value::Float(number) => Some(number.to_string()),
        toml::Value::Boolean(truth) => Some(truth.to_string()),
        _ => None,
    }
}
