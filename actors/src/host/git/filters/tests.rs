use std::fs;
use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_link_brings_a_filters_key_and_no_other_secret() {
    let (temporary, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let root = temporary.path();
    let source = root.join(".git/worktrees/linked");
    fs::create_dir_all(&source).unwrap();
    for (name, target) in [("key", ".git/key"), ("settings", ".git/config"), ("stolen", "secret")] {
        fs::write(root.join(target), "").unwrap();
        symlink(root.join(target), source.join(name)).unwrap();
    }
    copy_foreign_files(&source, copy.path()).unwrap();
    assert_eq!(Vec::from_iter(folders::readable_entries(copy.path()).map(|entry| entry.file_name())), ["key"]);
}
