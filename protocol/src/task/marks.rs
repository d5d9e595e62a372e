//! The files by which a worker could have changed what its check means.

use std::path::{Component, Path};

const SETTINGS_FOLDER: &str = ".lemon";

/// `file` is from the repository's root, and the command runs in its `folder`. A folder that the command names marks
/// nothing, or `pytest tests` would mark every task that adds a test.
pub fn is_marked(file: &str, command: &str, folder: &str) -> bool {
    let file = Path::new(file);
    let is_separator = |letter: char| letter.is_whitespace() || "\"'`;&|<>()=:,".contains(letter);
    // A name with a blank in it is found by the quotes around it.
    let mut words = command.split(is_separator).chain(command.split(['"', '\'']));
    file.starts_with(SETTINGS_FOLDER) || words.any(|word| names(folder, word, file))
}

fn names(folder: &str, word: &str, file: &Path) -> bool {
    let mut path = Path::new(folder).to_owned();
    for part in Path::new(word).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => {
                path.pop();
            }
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return false,
        }
    }
    path == file
}
