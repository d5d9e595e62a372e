//! What a browser sends, and its fields as checked values.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use lemon_omp_protocol::api::{BadValue, Class, Error, Folder, Result, SessionRef, failure};
use lemon_omp_settings::options::absolute_folder;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FormAction {
    Start,
    Resume,
    Send,
    Configure,
    Cancel,
    Close,
    Decide,
    Answer,
    Merge,
    Discard,
}

/// The fields of all forms. A blank one is not given.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    pub operation: Option<FormAction>,
    back: String,
    pub session: String,
    pub text: String,
    pub cwd: String,
    pub model: String,
    pub thinking: String,
    pub approval_mode: String,
    pub max_cost: String,
    pub isolate: bool,
    pub parallel: bool,
    pub queue: bool,
    pub interrupted: bool,
    pub mode: String,
    pub approval: String,
    pub decision: String,
    pub question: String,
    /// The ticked ones, each of which is a field `option`.
    #[serde(skip)]
    pub options: Vec<usize>,
    pub confirm: String,
    pub state: String,
}

impl Form {
    pub fn parse(body: &str) -> Result<Self> {
        let mut form: Self = serde_urlencoded::from_str(body).map_err(bad_form)?;
        let fields: Vec<(String, String)> = serde_urlencoded::from_str(body).map_err(bad_form)?;
        for (_, number) in fields.iter().filter(|(name, _)| name == "option") {
            form.options.push(number.parse().map_err(bad_form)?);
        }
        Ok(form)
    }

    /// The page that it was on, which can only be one of ours.
    pub fn back(&self) -> String {
        let is_ours = self.back.starts_with("/omp") && self.back.bytes().all(|byte| byte.is_ascii_graphic());
        if is_ours { self.back.clone() } else { "/omp".to_owned() }
    }

    pub fn session_id(&self) -> Result<SessionRef> {
        required("session", &self.session)
    }
}

fn bad_form(cause: impl Display) -> Error {
    Class::InvalidRequest.error(format!("a bad form: {cause}"))
}

pub fn optional<T: FromStr<Err = BadValue>>(label: &str, text: &str) -> Result<Option<T>> {
    if text.trim().is_empty() {
        return Ok(None);
    }
    required(label, text).map(Some)
}

pub fn required<T: FromStr<Err = BadValue>>(label: &str, text: &str) -> Result<T> {
    let text = text.trim().replace("\r\n", "\n");
    text.parse().map_err(|rule| Class::InvalidParams.error(format!("the {label} {rule}")))
}

/// `~` is the daemon's home folder, as the pages show it.
pub async fn workspace(text: &str) -> Result<Folder> {
    if !text.trim().starts_with('~') {
        return required("workspace", text);
    }
    let path = PathBuf::from(text.trim());
    // Expanding it may look at the disk.
    tokio::task::spawn_blocking(move || absolute_folder(&path)).await.map_err(failure)?
}
