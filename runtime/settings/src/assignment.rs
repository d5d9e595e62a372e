//! The settings as they were written: in the file, in variables and in flags.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::table::{Definition, TABLE};

pub type Variables = BTreeMap<OsString, OsString>;

/// One value of one setting. In a list, the later beats the earlier.
#[derive(Clone)]
pub struct Assignment {
    pub setting: &'static Definition,
    /// Names it in a message.
    pub place: String,
    /// Or why it has none.
    pub text: Result<String, &'static str>,
    /// What a relative path starts from.
    pub base: PathBuf,
}

impl Assignment {
    /// A blank value counts as not given.
    pub fn new(
        setting: &'static Definition,
        place: String,
        text: Result<&str, &'static str>,
        base: &Path,
    ) -> Option<Self> {
        let text = text.map(|text| text.trim().to_owned());
        if text.as_deref() == Ok("") {
            return None;
        }
        Some(Self { setting, place, text, base: base.to_owned() })
    }

    /// The message that says so.
    pub fn breaks(&self, rule: &str) -> String {
        match &self.text {
            Ok(text) => format!("{} is {text:?}, but {rule}", self.place),
            Err(_) => format!("{} is bad: {rule}", self.place),
        }
    }
}

/// The text that holds for this setting.
pub fn in_force<'a>(all: &'a [Assignment], setting: &Definition) -> Option<&'a str> {
    let last = all.iter().rfind(|assignment| assignment.setting.variable == setting.variable)?;
    last.text.as_deref().ok()
}

pub fn in_variables(variables: &Variables, base: &Path) -> Vec<Assignment> {
    let assignment = |setting: &'static Definition| {
        let text = variables.get(OsStr::new(setting.variable))?.to_str().ok_or("it is not UTF-8");
        Assignment::new(setting, setting.variable.to_owned(), text, base)
    };
    TABLE.iter().filter_map(assignment).collect()
}
