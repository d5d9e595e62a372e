//! The daemon's settings. One table gives each its key in `config.toml`, its variable and its flag; a flag beats the
//! environment, and the environment beats the file.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use lemon_omp_actors::{Config, SessionDir};
use lemon_omp_protocol::api::{BadValue, Class, Error, OwnerKey, Result};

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
    /// Kept apart from the timeout, so that the two may come in any order.
    asks_for_approval: bool,
}

#[derive(Default)]
pub struct Network {
    pub listen: Option<SocketAddr>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub behind_tls_proxy: bool,
}

struct Setting {
    variable: &'static str,
    help: &'static str,
    apply: fn(&mut Settings, &Value) -> Result<(), String>,
}

struct Value<'a> {
    text: &'a str,
    /// What a relative path starts from.
    base: &'a Path,
}

const SESSION_DIR: &str = "LEMON_OMP_SESSION_DIR";
/// The one flag that needs no value.
const BEHIND_PROXY: &str = "LEMON_OMP_BEHIND_TLS_PROXY";

const TABLE: &[Setting] = &[
    Setting {
        variable: "LEMON_OMP_BIN",
        help: "The omp executable [default: the first on the PATH]",
        apply: |settings, value| {
            settings.config.omp = if value.text.contains('/') { value.path()? } else { value.text.into() };
            Ok(())
        },
    },
    Setting {
        variable: SESSION_DIR,
        help: "Where new sessions are stored, or `omp` for omp's own place [default: sessions in the state folder]",
        apply: |settings, value| {
            settings.config.session_dir = match value.path()? {
                _ if value.text == "omp" => SessionDir::OmpDefault,
                path if path.ancestors().any(Path::is_file) => {
                    return Err("a file stands in the way of that folder".to_owned());
                }
                path => SessionDir::Private(path),
            };
            Ok(())
        },
    },
    Setting {
        variable: "LEMON_OMP_MAX_SESSIONS",
        help: "How many omp processes may be open at once [default: 4]",
        apply: |settings, value| value.number(1).map(|count| settings.config.max_sessions = count as usize),
    },
    Setting {
        variable: "LEMON_OMP_IDLE_TIMEOUT_MS",
        help: "When an idle session is closed; 0 is never [default: 1800000]",
        apply: |settings, value| value.timeout().map(|timeout| settings.config.idle_timeout = timeout),
    },
    Setting {
        variable: "LEMON_OMP_APPROVALS",
        help: "`bridge` asks a person, and `decline` refuses every approval [default: bridge]",
        apply: |settings, value| value.either("bridge", "decline").map(|asks| settings.asks_for_approval = asks),
    },
    Setting {
        variable: "LEMON_OMP_APPROVAL_TIMEOUT_MS",
        help: "The longest wait for an approval [default: 600000]",
        apply: |settings, value| {
            value.number(1).map(|limit| settings.config.approval_timeout = Some(Duration::from_millis(limit)))
        },
    },
    Setting {
        variable: "LEMON_OMP_MIN_APPROVAL_MODE",
        help: "The loosest approval mode that any session may have",
        apply: |settings, value| checked(value.text).map(|mode| settings.config.min_approval_mode = Some(mode)),
    },
    Setting {
        variable: "LEMON_OMP_OWNER_MIN_APPROVAL_MODES",
        help: "The same for some owners, as KEY=MODE,KEY=MODE",
        apply: |settings, value| value.pairs().map(|modes| settings.config.owner_min_approval_modes = modes),
    },
    Setting {
        variable: "LEMON_OMP_LISTEN",
        help: "Also serve WebSocket and HTTP at this HOST:PORT, or at this port of 127.0.0.1",
        apply: |settings, value| value.address().map(|address| settings.network.listen = Some(address)),
    },
    Setting {
        variable: "LEMON_OMP_TLS_CERT",
        help: "A PEM file with the certificate chain for that address",
        apply: |settings, value| value.path().map(|path| settings.network.tls_cert = Some(path)),
    },
    Setting {
        variable: "LEMON_OMP_TLS_KEY",
        help: "A PEM file with its private key",
        apply: |settings, value| value.path().map(|path| settings.network.tls_key = Some(path)),
    },
    Setting {
        variable: BEHIND_PROXY,
        help: "Allow an address other than loopback without TLS, because a proxy provides it",
        apply: |settings, value| value.either("true", "false").map(|is_so| settings.network.behind_tls_proxy = is_so),
    },
    Setting {
        variable: "LEMON_OMP_EXTENSIONS",
        help: "`off` keeps omp from loading the user's and the workspace's extensions [default: on]",
        apply: |settings, value| value.either("on", "off").map(|is_on| settings.config.extensions = is_on),
    },
    Setting {
        variable: "LEMON_OMP_WORKTREE_SETUP",
        help: "A shell command to run in each new worktree",
        apply: |settings, value| {
            settings.config.worktree_setup = Some(value.text.to_owned());
            Ok(())
        },
    },
    Setting {
        variable: "LEMON_OMP_GIT_TIMEOUT_MS",
        help: "The limit for each git command, and for the set-up command [default: 600000]",
        apply: |settings, value| {
            value.number(1).map(|limit| settings.config.git_timeout = Duration::from_millis(limit))
        },
    },
    Setting {
        variable: "LEMON_OMP_DAEMON_IDLE_TIMEOUT_MS",
        help: "When a daemon that was started on demand exits for lack of work; 0 is never [default: 600000]",
        apply: |settings, value| value.timeout().map(|timeout| settings.daemon_idle_timeout = timeout),
    },
    Setting {
        variable: "PI_CODING_AGENT_DIR",
        help: "Passed to omp: the folder of its settings, credentials and own history",
        apply: |settings, value| {
            value.path().map(|path| _ = settings.config.environment.insert("PI_CODING_AGENT_DIR".into(), path.into()))
        },
    },
    Setting {
        variable: "PI_CONFIG_DIR",
        help: "Passed to omp: the name of its folder in the home folder [default: .omp]",
        apply: |settings, value| {
            settings.config.environment.insert("PI_CONFIG_DIR".into(), value.text.into());
            Ok(())
        },
    },
];

impl Setting {
    fn key(&self) -> String {
        self.variable.trim_start_matches(PREFIX).to_lowercase()
    }

    fn flag(&self) -> String {
        self.key().replace('_', "-")
    }
}

impl Value<'_> {
    fn number(&self, least: u64) -> Result<u64, String> {
        const MOST: u64 = 1_000_000_000_000;
        let number = self.text.parse().ok().filter(|number| (least..=MOST).contains(number));
        number.ok_or(format!("it must be a whole number in plain digits, from {least} to 10^12"))
    }

    fn timeout(&self) -> Result<Option<Duration>, String> {
        self.number(0).map(|milliseconds| (milliseconds > 0).then(|| Duration::from_millis(milliseconds)))
    }

    /// Whether it is the first.
    fn either(&self, first: &str, second: &str) -> Result<bool, String> {
        [first, second]
            .contains(&self.text)
            .then_some(self.text == first)
            .ok_or(format!("it must be {first} or {second}"))
    }

    fn address(&self) -> Result<SocketAddr, String> {
        let resolved = self
            .text
            .parse()
            .map_or_else(|_| self.text.to_socket_addrs(), |port: u16| ("127.0.0.1", port).to_socket_addrs());
        resolved
            .ok()
            .and_then(|mut addresses| addresses.next())
            .ok_or("it must be HOST:PORT, such as 127.0.0.1:4040".to_owned())
    }

    fn pairs<V: FromStr<Err = BadValue>>(&self) -> Result<BTreeMap<OwnerKey, V>, String> {
        let pair = |text: &str| {
            let (key, value) = text.rsplit_once('=').ok_or("it must be KEY=VALUE,KEY=VALUE")?;
            Ok((checked(key.trim())?, checked(value.trim())?))
        };
        self.text.split(',').map(pair).collect()
    }

    fn path(&self) -> Result<PathBuf, String> {
        absolute(self.text.as_ref(), self.base)
    }
}

fn checked<T: FromStr<Err = BadValue>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|rule| format!("{text:?} {rule}"))
}

/// Expands `~`, and starts a relative path at `base`.
pub fn absolute(path: &Path, base: &Path) -> Result<PathBuf, String> {
    let path = match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().ok_or("there is no home folder; set HOME")?.join(rest),
        Err(_) => base.join(path),
    };
    match path.as_os_str().as_encoded_bytes().contains(&0) {
        true => Err("a path cannot hold a NUL".to_owned()),
        false => std::path::absolute(path).map_err(|error| error.to_string()),
    }
}

pub fn state_dir(flag: Option<PathBuf>) -> Result<PathBuf> {
    let named =
        flag.or_else(|| std::env::var_os("LEMON_OMP_STATE_DIR").filter(|path| !path.is_empty()).map(PathBuf::from));
    absolute(&named.unwrap_or("~/.lemon/omp".into()), Path::new("."))
        .map_err(|cause| refusal(format!("no state folder: {cause}")))
}

fn refusal(message: String) -> Error {
    Class::OperationFailed.error(message)
}

/// The settings given to `serve`, by variable.
#[derive(Default)]
pub struct Flags(BTreeMap<&'static str, String>);

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &Setting| Some((setting.variable, matches.get_one::<String>(setting.variable)?.clone()));
        Ok(Self(TABLE.iter().filter_map(given).collect()))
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
        command.mut_arg(BEHIND_PROXY, |flag| flag.num_args(0..=1).require_equals(true).default_missing_value("true"))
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
        let mut settings = Self {
            config,
            daemon_idle_timeout: Some(Duration::from_secs(600)),
            warnings: Vec::new(),
            network: Network::default(),
            asks_for_approval: true,
        };
        settings.read_file(&state_dir.join("config.toml"), state_dir)?;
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
            if let Some(text) = flags.0.get(setting.variable) {
                settings.set(setting, &format!("--{}", setting.flag()), Ok(text), Path::new("."))?;
            }
        }
        settings.config.approval_timeout.take_if(|_| !settings.asks_for_approval);
        Ok(settings)
    }

    fn read_file(&mut self, path: &Path, base: &Path) -> Result<()> {
        let file = path.display();
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            text => text.map_err(|error| {
                refusal(format!("cannot read {file}: {error}")).hint("it must be a readable file in UTF-8")
            })?,
        };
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
                toml::Value::Integer(number) => Some(number.to_string()),
                toml::Value::Boolean(truth) if setting.variable == BEHIND_PROXY => Some(truth.to_string()),
                _ => None,
            };
            let text = value
                .as_str()
                .or(plain.as_deref().filter(|_| setting.variable != SESSION_DIR))
                .ok_or("it must be a string or a whole number");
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
