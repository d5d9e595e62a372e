//! The settings of a running daemon, read again for each start: from the file as it is now, and from the caller's
//! variables. What cannot take effect becomes a refusal.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use lemon_omp_actors::{Config, Reading, Source};
use lemon_omp_protocol::api::wire::CallerEnvironment;
use lemon_omp_protocol::api::{Budget, Error, Result, failure};

use crate::assignment::{self, Assignment, Variables, in_force};
use crate::environment::{as_told, is_for_provider};
use crate::file::FileContent;
use crate::table::{Definition, Extent, NATS, TABLE};
use crate::{DaemonSettings, Inputs};

const RESTART: &str = "`lemon-omp restart` puts it in force, and the open sessions go on";

/// The command line sends these flags as variables.
const WITH_FLAGS: [(&str, &str); 3] =
    [("LEMON_OMP_SANDBOX", "--sandbox"), ("LEMON_OMP_NETWORK", "--network"), ("LEMON_OMP_SANDBOX_ENV", "--env")];

pub struct SettingsReader {
    inputs: Inputs,
    is_on_demand: bool,
    /// What the daemon began with. It gives all that is read only once.
    first: Config,
    last_good: Mutex<LastGood>,
}

/// The last reading of the file that could be used.
#[derive(Clone)]
struct LastGood {
    content: Arc<FileContent>,
    host: Config,
}

impl std::fmt::Debug for SettingsReader {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("SettingsReader").finish_non_exhaustive()
    }
}

impl Source for SettingsReader {
    fn read(&self, caller: Option<&CallerEnvironment>) -> Reading {
        let mut last_good = self.last_good.lock().unwrap_or_else(PoisonError::into_inner);
        let file_problem = self.read_file(&mut last_good).err();
        let LastGood { content, host } = last_good.clone();
        drop(last_good);

        let mut reading = Reading { caller: host.clone(), host, budget: Budget::default(), refusal: None };
        if let Some(caller) = caller {
            reading.refusal = self.add_caller(&mut reading, &content.assignments, caller).err();
        }
        if let Some(error) = file_problem {
            let is_own_user = caller.is_some_and(|caller| caller.shell.is_some());
            reading.refusal = Some(if is_own_user { error } else { without_quote(error) });
        }
        reading
    }
}

impl SettingsReader {
    /// Gives `config` a reader as its source.
    pub fn install(inputs: Inputs, is_on_demand: bool, config: &mut Config, socket: &Path) {
        config.notify_variables.insert("LEMON_OMP_STATE_DIR", inputs.state_dir.clone().into());
        // With this, the notify command never starts a daemon in place of one that is stopping.
        config.notify_variables.insert("LEMON_OMP_URL", format!("unix:{}", socket.display()).into());
        if is_on_demand {
            config.notices.extend(borrowed_credentials(&inputs.environment));
        }
        let last_good = Mutex::new(LastGood { content: Arc::new(inputs.content.clone()), host: config.clone() });
        let reader = Self { inputs, is_on_demand, first: config.clone(), last_good };
        config.source = Some(Arc::new(reader));
    }

    /// Keeps what it finds if that can be used, even where a part of it must wait for a restart.
    fn read_file(&self, last_good: &mut LastGood) -> Result<()> {
        let text = self.inputs.file.read()?;
        let is_unchanged = text == last_good.content.text;
        let content = if is_unchanged { last_good.content.clone() } else { Arc::new(self.inputs.file.parse(text)?) };
        // Even the same text is applied again, because a folder that it names may have come or gone.
        let file = &content.assignments;
        let own = self.inputs.own.iter().filter(|own| !self.yields_to_file(own, file));
        let mut host = self.settings(self.inputs.environment.clone(), file.iter().chain(own))?.config;
        host.notices.clone_from(&self.first.notices);
        *last_good = LastGood { content, host };
        self.check_needs_no_restart(&last_good.content.assignments)
    }

    fn check_needs_no_restart(&self, file: &[Assignment]) -> Result<()> {
        let waits_for_restart = |setting: &&Definition| {
            setting.extent == Extent::Process
                && self.was_edited(file, setting)
                && in_force(&self.inputs.own, setting).is_none()
        };
        let Some(setting) = TABLE.iter().find(waits_for_restart) else { return Ok(()) };
        let key = setting.key();
        let message = format!("{key} was changed in the settings file, but is read only as the daemon starts");
        Err(failure(message).hint(format!("{RESTART}; or undo the change")))
    }

    /// The command that happened to start the daemon does not overrule the file for other callers' sessions.
    fn yields_to_file(&self, own: &Assignment, file: &[Assignment]) -> bool {
        let is_of_a_session = matches!(own.setting.extent, Extent::Limit | Extent::Session);
        self.is_on_demand && is_of_a_session && in_force(file, own.setting).is_some()
    }

    fn is_in_fleet(&self) -> bool {
        self.inputs.assignments().any(|assignment| assignment.setting.variable == NATS)
    }

    fn was_edited(&self, file: &[Assignment], setting: &Definition) -> bool {
        in_force(file, setting) != in_force(&self.inputs.content.assignments, setting)
    }

    fn settings<'a>(
        &self,
        environment: Variables,
        all: impl Iterator<Item = &'a Assignment>,
    ) -> Result<DaemonSettings> {
        let changeable = all.filter(|assignment| assignment.setting.extent != Extent::Process);
        let mut settings = DaemonSettings::new(&self.inputs.state_dir, environment, changeable)?;
        settings.config.host_name.clone_from(&self.first.host_name);
        settings.config.script_host.clone_from(&self.first.script_host);
        settings.config.cgroup.clone_from(&self.first.cgroup);
        settings.config.group_may_enter = self.first.group_may_enter;
        settings.config.notify_variables.clone_from(&self.first.notify_variables);
        Ok(settings)
    }

    fn add_caller(&self, reading: &mut Reading, file: &[Assignment], caller: &CallerEnvironment) -> Result<()> {
        if let Some(shell) = &caller.shell {
            let variables = shell.variables.iter().cloned().collect();
            reading.caller = self.for_own_user(file, variables, &shell.folder)?;
        }
        self.add_callers_limits(reading, caller)?;
        for (name, told) in &caller.settings {
            self.check_variable(file, name, told, caller.shell.is_some())?;
        }
        self.check_overridden_edits(file, caller)
    }

    fn add_callers_limits(&self, reading: &mut Reading, caller: &CallerEnvironment) -> Result<()> {
        let told: Variables = caller.settings.iter().map(|(name, text)| (name.into(), text.into())).collect();
        let mut limits = assignment::in_variables(&told, Path::new(""));
        limits.retain(|assignment| assignment.setting.extent == Extent::Limit);
        if limits.is_empty() {
            return Ok(());
        }
        let config = DaemonSettings::new(&self.inputs.state_dir, Variables::new(), limits.iter())?.config;
        reading.budget = config.limits.budget;
        reading.caller.min_approval_mode = reading.caller.min_approval_mode.max(config.min_approval_mode);
        Ok(())
    }

    /// A daemon that was started on demand stands for no one, so nothing of its own reaches this caller's sessions.
    fn for_own_user(&self, file: &[Assignment], variables: Variables, folder: &Path) -> Result<Config> {
        let mut callers = assignment::in_variables(&variables, folder);
        callers
            .retain(|assignment| assignment.setting.extent == Extent::Session && !self.is_beaten_by_flag(assignment));
        let daemons = self.inputs.own.iter().filter(|own| !self.is_on_demand || own.setting.extent == Extent::Host);
        let mut environment = if self.is_on_demand { Variables::new() } else { self.inputs.environment.clone() };
        environment.extend(variables);
        let mut settings = self.settings(environment, file.iter().chain(daemons).chain(&callers))?;
        settings.config.notices = settings.warnings;
        Ok(settings.config)
    }

    /// `serve` had this very variable, and was told otherwise.
    fn is_beaten_by_flag(&self, callers: &Assignment) -> bool {
        let is_same_setting = |own: &&Assignment| own.setting.variable == callers.setting.variable;
        let own: Vec<_> = self.inputs.own.iter().filter(is_same_setting).collect();
        matches!(own[..], [variable, _flag] if variable.text == callers.text)
    }

    /// One that cannot hold for this start must be what the daemon has.
    fn check_variable(&self, file: &[Assignment], name: &str, told: &str, is_own_user: bool) -> Result<()> {
        let Some(setting) = Definition::named(name) else {
            return Err(failure(format!("{name} is not a setting"))
                .hint("mend its name or unset it; `lemon-omp serve --help` lists them"));
        };
        let takes_effect = match setting.extent {
            Extent::Limit => true,
            // In a fleet the session may run on another host, which hears only of the limits.
            Extent::Session => is_own_user && !self.is_in_fleet(),
            Extent::Host | Extent::Process => false,
        };
        if takes_effect || self.daemon_has(file, setting, told) {
            return Ok(());
        }
        if let Some((_, flag)) = WITH_FLAGS.iter().find(|(variable, _)| *variable == name) {
            let message =
                format!("{flag}, or {name}, cannot take effect with a token, on another user's daemon or in a fleet");
            let cure = format!("leave it out; the daemon's operator sets {} in its config.toml", setting.key());
            return Err(failure(message).hint(cure));
        }
        let cure = if self.is_on_demand && is_own_user {
            format!("{RESTART}; or unset it")
        } else {
            format!("unset it; the daemon's operator sets {} in its config.toml", setting.key())
        };
        Err(failure(format!("{name} cannot take effect: the daemon is already running without that value")).hint(cure))
    }

    fn daemon_has(&self, file: &[Assignment], setting: &Definition, told: &str) -> bool {
        let effective = in_force(&self.inputs.own, setting).or(in_force(file, setting));
        let variable = self.inputs.environment.get(OsStr::new(setting.variable)).and_then(|text| text.to_str());
        [effective, variable].into_iter().flatten().any(|text| as_told(Some(setting), text.trim()) == told)
    }

    /// The variable of an earlier command would beat the edit, and this caller cannot see it.
    fn check_overridden_edits(&self, file: &[Assignment], caller: &CallerEnvironment) -> Result<()> {
        if !self.is_on_demand || caller.shell.is_none() {
            return Ok(());
        }
        let is_overridden = |own: &&Assignment| {
            let setting = own.setting;
            matches!(setting.extent, Extent::Host | Extent::Process)
                && !caller.settings.contains_key(setting.variable)
                && self.was_edited(file, setting)
                && in_force(file, setting).is_some_and(|text| Ok(text) != own.text.as_deref())
        };
        let Some(Assignment { setting, .. }) = self.inputs.own.iter().find(is_overridden) else { return Ok(()) };
        let key = setting.key();
        let variable = setting.variable;
        let message = format!("{key} was changed in the settings file, but the daemon was started with {variable}");
        Err(failure(message).hint(RESTART))
    }
}

/// A parser's message goes on to quote the line, which may hold a secret.
fn without_quote(error: Error) -> Error {
    let first_line = error.message.lines().next().unwrap_or_default().to_owned();
    Error { message: first_line.into(), ..error }
}

fn borrowed_credentials(environment: &Variables) -> Option<String> {
    let names: Vec<_> =
        environment.keys().filter(|name| is_for_provider(name)).map(|name| name.to_string_lossy()).collect();
    (!names.is_empty()).then(|| format!("It has {} from the command that started the daemon", names.join(", ")))
}
