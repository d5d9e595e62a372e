//! All that a daemon's settings are made of, as it starts.

use std::path::{Path, PathBuf};

use lemon_omp_protocol::api::Result;

use crate::assignment::{self, Assignment, Variables};
use crate::file::{FileContent, SettingsFile};
use crate::table::Definition;
use crate::{DaemonSettings, Flags, environment};

pub struct Inputs {
    pub(crate) state_dir: PathBuf,
    pub(crate) file: SettingsFile,
    pub(crate) content: FileContent,
    pub(crate) environment: Variables,
    /// From that environment, and then from the flags.
    pub(crate) own: Vec<Assignment>,
}

impl Inputs {
    pub fn read(state_dir: &Path, flags: &Flags) -> Result<Self> {
        // The daemon leaves this folder, and still reads the paths that start in it.
        let folder = std::env::current_dir().unwrap_or(".".into());
        let environment = std::env::vars_os().collect();
        let mut own = assignment::in_variables(&environment, &folder);
        own.extend(flags.assignments(&folder));
        let file = SettingsFile::new(flags.file.clone(), state_dir);
        let content = file.parse(file.read()?)?;
        Ok(Self { state_dir: state_dir.to_owned(), file, content, environment, own })
    }

    /// The later beats the earlier.
    pub(crate) fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.content.assignments.iter().chain(&self.own)
    }

    pub fn settings(&self) -> Result<DaemonSettings> {
        let mut settings = DaemonSettings::new(&self.state_dir, self.environment.clone(), self.assignments())?;
        for name in self.environment.keys().filter(|name| environment::is_meant_as_setting(name)) {
            let name = name.to_string_lossy();
            if Definition::named(&name).is_none() {
                settings.warnings.push(format!("{name} is not a setting"));
            }
        }
        Ok(settings)
    }
}
