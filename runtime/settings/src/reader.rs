//! The settings of a running daemon, read again for each start: from the file as it is now, and from the caller's
//! variables. What cannot take effect becomes a refusal.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use lemon_omp_actors::{Config, Reading, Source};
use lemon_omp_protocol::api::wire::CallerEnvironment;
use lemon_omp_protocol::api::{Budget, Error, Result};

use super::environment::{as_told, is_for_provider};
use super::given::{self, Given, Variables, in_force};
use super::table::{NATS, Reach, Setting, TABLE};
use super::{Inputs, Settings, refusal};

const RESTART: &str = "`lemon-omp stop --drain` ends the daemon when its turns have ended, and the next one reads it";

pub struct Reader {
    inputs: Inputs,
    is_on_demand: bool,
    /// What the daemon began with. It gives all that is read only once.
    first: Config,
    last_good: Mutex<(Vec<Given>, Config)>,
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Reader").finish_non_exhaustive()
    }
}

impl Source for Reader {
    fn read(&self, caller: Option<&CallerEnvironment>) -> Reading {
        let file_problem = self.read_file().err();
        let (file, host) = self.last_good.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut reading = Reading { caller: host.clone(), host, budget: Budget::default(), refusal: None };
        let caller_problem = caller.and_then(|caller| self.add_caller(&mut reading, &file, caller).err());
        let is_own_user = caller.is_some_and(|caller| caller.shell.is_some());
        let file_problem = file_problem.map(|error| if is_own_user { error } else { without_quote(error) });
        Reading { refusal: file_problem.or(caller_problem), ..reading }
    }
}

impl Reader {
    /// Gives `config` a reader as its source.
    pub fn install(inputs: Inputs, is_on_demand: bool, config: &mut Config, socket: &Path) {
        config.notify_variables.insert("LEMON_OMP_STATE_DIR", inputs.state_dir.clone().into());
        // With this, the notify command never starts a daemon in place of one that is stopping.
        config.notify_variables.insert("LEMON_OMP_URL", format!("unix:{}", socket.display()).into());
        config.notices.extend(borrowed_credentials(&inputs.environment).filter(|_| is_on_demand));
        let last_good = Mutex::new((inputs.file.clone(), config.clone()));
        config.source = Some(std::sync::Arc::new(Self { inputs, is_on_demand, first: config.clone(), last_good }));
    }

    /// Keeps what it finds if that can be used, even where a part of it must wait for a restart.
    fn read_file(&self) -> Result<()> {
        let mut last_good = self.last_good.lock().unwrap_or_else(PoisonError::into_inner);
        let file = given::in_file(self.inputs.named_file.as_deref(), &self.inputs.state_dir)?;
        let own = self.inputs.own.iter().filter(|own| !self.yields_to_file(own, &file));
        let mut host = self.settings(self.inputs.environment.clone(), file.iter().chain(own))?.config;
        host.notices.clone_from(&self.first.notices);
        let waits_for_restart = |setting: &&Setting| {
            setting.reach == Reach::Process
                && self.was_edited(&file, setting)
                && in_force(&self.inputs.own, setting).is_none()
        };
        let waiting = TABLE.iter().find(waits_for_restart);
        *last_good = (file, host);
        match waiting {
            Some(setting) => {
                let message = format!(
                    "{} was changed in the settings file, but is read only as the daemon starts",
                    setting.key()
                );
                Err(refusal(message).hint(format!("{RESTART}; or undo the change")))
            }
            None => Ok(()),
        }
    }

    /// The command that happened to start the daemon does not overrule the file for other callers' sessions.
    fn yields_to_file(&self, own: &Given, file: &[Given]) -> bool {
        let is_of_a_session = matches!(own.setting.reach, Reach::Limit | Reach::Session);
        self.is_on_demand && is_of_a_session && in_force(file, own.setting).is_some()
    }

    fn is_in_fleet(&self) -> bool {
        self.inputs.file.iter().chain(&self.inputs.own).any(|given| given.setting.variable == NATS)
    }

    fn was_edited(&self, file: &[Given], setting: &Setting) -> bool {
        in_force(file, setting) != in_force(&self.inputs.file, setting)
    }

    fn settings<'a>(&self, environment: Variables, all: impl Iterator<Item = &'a Given>) -> Result<Settings> {
        let changeable = all.filter(|given| given.setting.reach != Reach::Process);
        let mut settings = Settings::of(&self.inputs.state_dir, environment, changeable)?;
        settings.config.host_name.clone_from(&self.first.host_name);
        settings.config.script_host.clone_from(&self.first.script_host);
        settings.config.cgroup.clone_from(&self.first.cgroup);
        settings.config.group_may_enter = self.first.group_may_enter;
        settings.config.notify_variables.clone_from(&self.first.notify_variables);
        Ok(settings)
    }

    fn add_caller(&self, reading: &mut Reading, file: &[Given], caller: &CallerEnvironment) -> Result<()> {
        if let Some(shell) = &caller.shell {
            reading.caller = self.for_own_user(file, shell.variables.iter().cloned().collect(), &shell.folder)?;
        }
        let told: Variables = caller.settings.iter().map(|(name, text)| (name.into(), text.into())).collect();
        let told = given::in_variables(&told, &PathBuf::new());
        let limits = told.iter().filter(|given| given.setting.reach == Reach::Limit);
        let limits = Settings::of(&self.inputs.state_dir, Variables::new(), limits)?.config;
        reading.budget = limits.limits.budget;
        reading.caller.min_approval_mode = reading.caller.min_approval_mode.max(limits.min_approval_mode);

        for (name, told) in &caller.settings {
            self.check_variable(file, name, told, caller.shell.is_some())?;
        }
        self.check_overridden_edits(file, caller)
    }

    /// A daemon that was started on demand stands for no one, so nothing of its own reaches this caller's sessions.
    fn for_own_user(&self, file: &[Given], variables: Variables, folder: &Path) -> Result<Config> {
        let mut callers = given::in_variables(&variables, folder);
        callers.retain(|given| given.setting.reach == Reach::Session && !self.is_beaten_by_flag(given));
        let daemons = self.inputs.own.iter().filter(|given| !self.is_on_demand || given.setting.reach == Reach::Host);
        let mut environment = if self.is_on_demand { Variables::new() } else { self.inputs.environment.clone() };
        environment.extend(variables);
        let mut settings = self.settings(environment, file.iter().chain(daemons).chain(&callers))?;
        settings.config.notices = settings.warnings;
        Ok(settings.config)
    }

    /// `serve` had this very variable, and was told otherwise.
    fn is_beaten_by_flag(&self, callers: &Given) -> bool {
        let mut own = self.inputs.own.iter().filter(|own| own.setting.variable == callers.setting.variable);
        own.next().is_some_and(|variable| variable.text == callers.text) && own.next().is_some()
    }

    /// One that cannot hold for this start must be what the daemon has.
    fn check_variable(&self, file: &[Given], name: &str, told: &str, is_own_user: bool) -> Result<()> {
        let Some(setting) = Setting::named(name) else {
            return Err(refusal(format!("{name} is not a setting"))
                .hint("mend its name or unset it; `lemon-omp serve --help` lists them"));
        };
        // In a fleet the session may run on another host, which hears only of the limits.
        let holds =
            setting.reach == Reach::Limit || (setting.reach == Reach::Session && is_own_user && !self.is_in_fleet());
        let daemons_variable = self.inputs.environment.get(&OsString::from(name)).and_then(|text| text.to_str());
        let daemons = [in_force(&self.inputs.own, setting).or(in_force(file, setting)), daemons_variable];
        if holds || daemons.into_iter().flatten().any(|text| as_told(Some(setting), text.trim()) == told) {
            return Ok(());
        }
        let cure = match self.is_on_demand && is_own_user {
            true => format!("{RESTART}; or unset it"),
            false => format!("unset it; the daemon's operator sets {} in its config.toml", setting.key()),
        };
        Err(refusal(format!("{name} cannot take effect: the daemon is already running without that value")).hint(cure))
    }

    /// The variable of an earlier command would beat the edit, and this caller cannot see it.
    fn check_overridden_edits(&self, file: &[Given], caller: &CallerEnvironment) -> Result<()> {
        let is_overridden = |own: &&Given| {
            let setting = own.setting;
            matches!(setting.reach, Reach::Host | Reach::Process)
                && !caller.settings.contains_key(setting.variable)
                && self.was_edited(file, setting)
                && in_force(file, setting).is_some_and(|text| Ok(text) != own.text.as_deref())
        };
        match self.inputs.own.iter().find(is_overridden) {
            Some(Given { setting, .. }) if self.is_on_demand && caller.shell.is_some() => {
                let (key, variable) = (setting.key(), setting.variable);
                Err(refusal(format!(
                    "{key} was changed in the settings file, but the daemon was started with {variable}"
                ))
                .hint(RESTART))
            }
            _ => Ok(()),
        }
    }
}

/// A parser's message goes on to quote the line, which may hold a secret.
fn without_quote(error: Error) -> Error {
    Error { message: error.message.lines().next().unwrap_or_default().to_owned().into(), ..error }
}

fn borrowed_credentials(environment: &Variables) -> Option<String> {
    let names: Vec<_> =
        environment.keys().filter(|name| is_for_provider(name)).map(|name| name.to_string_lossy()).collect();
    (!names.is_empty()).then(|| format!("It has {} from the command that started the daemon", names.join(", ")))
}
