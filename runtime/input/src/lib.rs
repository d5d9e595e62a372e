//! The files that people hand in, on the command line or through the web page.

pub mod attachment;
pub mod task_file;

use lemon_omp_protocol::api::{Class, Result};

/// Without a byte-order mark.
pub fn text(bytes: Vec<u8>, name: &str) -> Result<String> {
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => Err(Class::InvalidParams.error(format!("{name} is not text in UTF-8; save it in that encoding"))),
    }
}
