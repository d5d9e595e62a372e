//! The flags of `serve`, made from the table of settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::assignment::Assignment;
use crate::table::{Definition, LISTS, PAIRS, SWITCHES, TABLE};

/// The settings given to `serve`, by variable.
#[derive(Default)]
pub struct Flags {
    texts: BTreeMap<&'static str, String>,
    /// In place of the state folder's; it must then exist.
    pub file: Option<PathBuf>,
}

impl Flags {
    pub(crate) fn assignments(&self, base: &Path) -> Vec<Assignment> {
        let assignment = |setting: &'static Definition| {
            let text = self.texts.get(setting.variable)?;
            Assignment::new(setting, format!("--{}", setting.flag()), Ok(text), base)
        };
        TABLE.iter().filter_map(assignment).collect()
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        for setting in TABLE {
            if let Some(values) = matches.get_many::<String>(setting.variable) {
                let values: Vec<_> = values.map(String::as_str).collect();
                flags.texts.insert(setting.variable, values.join(","));
            }
        }
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        command.args(TABLE.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn flag(setting: &Definition) -> Arg {
    let mut flag =
        Arg::new(setting.variable).long(setting.flag()).value_name("VALUE").help(setting.help).help_heading("Settings");
    if PAIRS.contains(&setting.variable) || LISTS.contains(&setting.variable) {
        flag = flag.action(ArgAction::Append);
    }
    if SWITCHES.contains(&setting.variable) {
        flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true");
    }
    match setting.variable {
        "LEMON_OMP_LABELS" => flag.visible_alias("label"),
        "LEMON_OMP_WORKSPACES" => flag.visible_alias("workspace"),
        _ => flag,
    }
}
