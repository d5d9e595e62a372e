//! What a person has typed, in a form or in an address, as checked values.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use lemon_omp_protocol::api::{Class, Folder, Result, failure};
use lemon_omp_settings::options::absolute_folder;

pub fn optional<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| parsed(name, text, str::parse)).transpose()
}

pub fn parsed<T, E: Display>(name: &str, text: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    parse(text).map_err(|rule| Class::InvalidParams.error(format!("{}: {rule}", name.replace('_', " "))))
}

/// `~` is the daemon's home folder, as the pages show it.
pub fn is_folder(text: &str) -> bool {
    text.starts_with('~') || Path::new(text).is_absolute()
}

pub async fn folder(text: &str) -> Result<Folder> {
    if !is_folder(text) {
        return Err(Class::InvalidParams.error("the workspace must begin with / or ~"));
    }
    let path = PathBuf::from(text);
    // Expanding it may look at the disk.
    tokio::task::spawn_blocking(move || absolute_folder(&path)).await.map_err(failure)?
}
