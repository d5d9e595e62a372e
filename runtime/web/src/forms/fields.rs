//! What a browser sends, and its fields as checked values.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use axum::extract::Multipart;
use axum::extract::multipart::MultipartError;
use axum::http::StatusCode;
use lemon_omp_actors::ids;
use lemon_omp_present::comments::{self, Comment};
use lemon_omp_protocol::api::{Class, Error, Result, SessionRef};

use crate::values::{optional, parsed};

/// Of a form with all its files.
pub const MAX_BYTES: usize = 64 << 20;

#[derive(Hash)]
pub struct Upload {
    field: String,
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Fields {
    /// Names and values. A name may repeat.
    texts: Vec<(String, String)>,
    uploads: Vec<Upload>,
}

impl Fields {
    pub async fn read(mut body: Multipart) -> Result<Self> {
        let mut fields = Self::default();
        while let Some(part) = body.next_field().await.map_err(bad_form)? {
            let field = part.name().unwrap_or_default().to_owned();
            match part.file_name().map(str::to_owned) {
                // No file was chosen.
                Some(name) if name.is_empty() => {}
                Some(name) => {
                    let bytes = part.bytes().await.map_err(bad_form)?.into();
                    fields.uploads.push(Upload { field, name, bytes });
                }
                None => fields.texts.push((field, part.text().await.map_err(bad_form)?.replace("\r\n", "\n"))),
            }
        }
        Ok(fields)
    }

    pub fn digest(&self) -> String {
        let mut uploads = DefaultHasher::new();
        self.uploads.hash(&mut uploads);
        ids::digest(&format!("{:?} {}", self.texts, uploads.finish()))
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.texts.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.trim())
    }

    /// Empty if it is not there.
    pub fn text(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// What was typed, with any comments on lines.
    pub fn message(&self) -> Result<String> {
        let comments: Option<Vec<Comment>> = self.optional_with("comments", |text| serde_json::from_str(text))?;
        Ok(comments::message(self.text("message"), &comments.unwrap_or_default()))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name) == "true"
    }

    /// A field's name is also what an error calls it. A blank one is not given.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        optional(name, self.text(name))
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        parsed(name, self.text(name), str::parse)
    }

    pub fn each<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>> {
        self.all(name).map(|text| parsed(name, text, str::parse)).collect()
    }

    /// The values of one field, with commas or blanks between them.
    pub fn list<T, E: Display>(&self, name: &str, parse: fn(&str) -> Result<T, E>) -> Result<Vec<T>> {
        let items = self.text(name).split([',', ' ']).filter(|item| !item.is_empty());
        items.map(|item| parsed(name, item, parse)).collect()
    }

    pub fn optional_with<T, E: Display>(&self, name: &str, parse: fn(&str) -> Result<T, E>) -> Result<Option<T>> {
        let text = self.text(name);
        (!text.is_empty()).then(|| parsed(name, text, parse)).transpose()
    }

    /// What the form is about.
    pub fn subject(&self) -> Result<SessionRef> {
        self.required("id")
    }

    pub fn take_uploads(&mut self, name: &str) -> Vec<Upload> {
        self.uploads.extract_if(.., |upload| upload.field == name).collect()
    }
}

fn bad_form(cause: MultipartError) -> Error {
    if cause.status() == StatusCode::PAYLOAD_TOO_LARGE {
        let message = format!("with its files, the form has more than {} MiB", MAX_BYTES >> 20);
        return Class::InvalidParams.error(message).hint("attach less");
    }
    Class::InvalidRequest.error(format!("a bad form: {cause}"))
}
