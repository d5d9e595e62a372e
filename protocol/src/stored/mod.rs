//! Data as it is kept, in the ledger and in a fleet's bucket. It outlives the code that wrote it.
//!
//! A [`Stored`] record carries the version of its [`Format`]. A field that it lacks reads as empty, so a new field
//! needs no migration. A format names the fields that must never be guessed, and a record without one is refused.

mod empty;
mod formats;

use std::sync::Arc;

pub use formats::SavedReply;
use schemars::{Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Error, Map, Result, Value};

/// How one kind of record is kept.
pub trait Format: Serialize + DeserializeOwned {
    /// Raise it when a field is renamed or changes its meaning, and convert the older ones in [`Self::prepare`].
    const VERSION: u64 = 1;

    /// Tells the type of each field that may be missing, at any depth.
    fn schema(_: &mut SchemaGenerator) -> Schema {
        true.into()
    }

    /// Refuses a document, or gives it the defaults that are not empty.
    fn prepare(_: &mut Document) -> Result<()> {
        Ok(())
    }
}

impl<T: Format> Format for Arc<T> {
    const VERSION: u64 = T::VERSION;

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        T::schema(generator)
    }

    fn prepare(document: &mut Document) -> Result<()> {
        T::prepare(document)
    }
}

/// A record of any version, before it is read.
#[derive(Serialize, Deserialize)]
pub struct Document<Fields = Value> {
    #[serde(rename = "v", default = "first_version")]
    pub version: u64,
    #[serde(flatten)]
    pub fields: Fields,
}

fn first_version() -> u64 {
    1
}

impl Document {
    /// Each is a JSON pointer. A null is there; it is what was chosen.
    pub fn require(&self, pointers: &[&str]) -> Result<()> {
        match pointers.iter().find(|pointer| self.fields.pointer(pointer).is_none()) {
            Some(missing) => Err(Error::custom(format!("it lacks {missing}, which must not be guessed"))),
            None => Ok(()),
        }
    }

    /// Adds those fields of `defaults` that it lacks.
    pub fn default_to(&mut self, defaults: impl Serialize) -> Result<()> {
        let defaults: Map<_, _> = serde_json::from_value(serde_json::to_value(defaults)?)?;
        if let Some(fields) = self.fields.as_object_mut() {
            for (name, default) in defaults {
                fields.entry(name).or_insert(default);
            }
        }
        Ok(())
    }

    fn read<T: Format>(mut self) -> Result<T> {
        if self.version > T::VERSION {
            return Err(Error::custom("a newer lemon-omp wrote it"));
        }
        T::prepare(&mut self)?;
        // Nearly every record is whole, and needs no schema.
        if let Ok(record) = T::deserialize(&self.fields) {
            return Ok(record);
        }
        empty::fill(&mut self.fields, T::schema);
        T::deserialize(&self.fields)
    }
}

/// A record in the form in which it is kept.
pub struct Stored<T>(pub T);

impl<T: Format> Serialize for Stored<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        Document { version: T::VERSION, fields: self.0 }.serialize(serializer)
    }
}

impl<'de, T: Format> Deserialize<'de> for Stored<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let document = <Document>::deserialize(deserializer)?;
        document.read().map(Self).map_err(D::Error::custom)
    }
}

/// With [`deserialize`], for `#[serde(with = "stored")]`.
pub fn serialize<T: Format, S: Serializer>(record: &T, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    Stored(record).serialize(serializer)
}

pub fn deserialize<'de, T: Format, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<T, D::Error> {
    Stored::deserialize(deserializer).map(|Stored(record)| record)
}

pub fn write<T: Format>(record: &T) -> Result<String> {
    serde_json::to_string(&Stored(record))
}

pub fn read<T: Format>(text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map(|Stored(record)| record)
}

#[cfg(test)]
mod tests;
