//! Copies a settings file into the private home. Its format is omp's or another agent's, so it is handled as a tree.

use std::fs;
use std::io;
use std::path::Path;

use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use super::mirror::Mirror;
use super::secrets;

/// The settings that name more of the user's files for omp to load.
const PATH_LISTS: [&str; 2] = ["/extensions", "/skills/customDirectories"];

pub fn copy(mirror: &mut Mirror, source: &Path, place: &Path) -> io::Result<()> {
    if !source.is_file() {
        return Ok(());
    }
    let named = |error: &dyn std::fmt::Display| io::Error::other(format!("{}: {error}", source.display()));
    let text = fs::read_to_string(source).map_err(|error| named(&error))?;
    let mut settings = match parse(&text) {
        Ok(Value::Null) => return Ok(()),
        Ok(settings) => settings,
        // Without its main settings, omp might ask for fewer approvals. Any other file it passes over too.
        Err(error) if source.file_stem().is_some_and(|name| name == "config") => return Err(named(&error)),
        Err(_) => return Ok(()),
    };
    if source.ends_with("secrets.yml") {
        secrets::keep_only_patterns(&mut settings);
    } else {
        secrets::remove(&mut settings);
    }
    for list in PATH_LISTS {
        for entry in settings.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            show_named_path(mirror, entry);
        }
    }
    // JSON is YAML too.
    mirror.write(place, &settings.to_string())
}

fn show_named_path(mirror: &mut Mirror, entry: &mut Value) {
    let Some(path) = entry.as_str().map(|text| mirror.expand(Path::new(text))) else { return };
    if path.is_absolute() && mirror.show(&path).is_some() {
        *entry = path.to_string_lossy().into();
    }
}

fn parse(text: &str) -> Result<Value, yaml_rust2::ScanError> {
    if let Ok(json) = serde_json::from_str(text) {
        return Ok(json);
    }
    Ok(YamlLoader::load_from_str(text)?.first().map_or(Value::Null, to_json))
}

fn to_json(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::String(text) => text.as_str().into(),
        Yaml::Boolean(flag) => (*flag).into(),
        Yaml::Integer(number) => (*number).into(),
        Yaml::Real(_) => yaml.as_f64().into(),
        Yaml::Array(items) => items.iter().map(to_json).collect(),
        Yaml::Hash(fields) => {
            let mut object = serde_json::Map::new();
            for (key, value) in fields {
                match (to_json(key), to_json(value)) {
                    (key, Value::Object(merged)) if key == "<<" => {
                        for (name, value) in merged {
                            object.entry(name).or_insert(value);
                        }
                    }
                    (Value::String(name), value) => {
                        object.insert(name, value);
                    }
                    (key, value) => {
                        object.insert(key.to_string(), value);
                    }
                }
            }
            object.into()
        }
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    }
}
