use std::fs;
use std::os::unix::fs::symlink;

use super::super::mounts::Mounts;
use super::*;

#[test]
fn only_the_users_own_links_are_followed() {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    fs::create_dir_all(root.join("checkout/hooks")).unwrap();
    fs::write(root.join("secret"), "").unwrap();
    fs::write(root.join("checkout/plain"), "").unwrap();
    symlink("../secret", root.join("checkout/script")).unwrap();
    symlink("../../secret", root.join("checkout/hooks/own")).unwrap();
    symlink("../script", root.join("checkout/hooks/diverted")).unwrap();
    let doubted = Doubted { folders: vec![root.join("checkout")], except: vec![root.join("checkout/hooks")] };

    for (name, is_open) in [("plain", true), ("hooks/own", true), ("script", false), ("hooks/diverted", false)] {
        let path = root.join("checkout").join(name);
        assert_eq!(doubted.open(&path).unwrap().is_some(), is_open, "{name}");
        let mut mounts = Mounts::default();
        mounts.lend(path, &doubted);
        assert_eq!(!mounts.resolve().unwrap().is_empty(), is_open, "{name}");
    }
}
