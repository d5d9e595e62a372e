use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::operation::Operation;
use super::{Hostile, bring_large_files, refs};

const COMMIT: &str = "1111111111111111111111111111111111111111";
/// Of `large`.
const DIGEST: &str = "d35c416a85b807e9b5384915d6ebb4a9f7352713efd89857b45a242f473728a9";

fn folder_with(files: &[(&str, &str)]) -> (tempfile::TempDir, Hostile) {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("git")).unwrap();
    let folder = Hostile::open(&root.path().join("git"), root.path()).unwrap();
    for (path, content) in files {
        folder.write(path, content).unwrap();
    }
    (root, folder)
}

#[test]
fn no_link_is_followed_and_no_pipe_is_waited_for() {
    let (root, folder) = folder_with(&[("large", "12345")]);
    let users = root.path().join("users");
    fs::create_dir(&users).unwrap();
    fs::write(users.join("main"), COMMIT).unwrap();
    symlink(&users, root.path().join("git/refs")).unwrap();
    symlink(users.join("main"), root.path().join("git/HEAD")).unwrap();
    nix::unistd::mkfifo(&root.path().join("git/index"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    for name in ["refs/main", "HEAD", "index", "../users/main"] {
        assert!(folder.read(name, 100).is_err(), "{name}");
        assert!(folder.link_out(name.as_ref(), &root.path().join("copy")).is_err(), "{name}");
    }
    assert!(folder.read("large", 4).is_err());
    assert_eq!(folder.files("", 9).unwrap(), [Path::new("large")]);
    assert!(folder.write("refs/main", "other").is_err() && folder.remove("refs/main").is_err());
    folder.write("HEAD", "other").unwrap();
    assert_eq!(fs::read_to_string(users.join("main")).unwrap(), COMMIT);
}

#[test]
fn a_ref_that_could_be_read_as_another_command_is_passed_over() {
    let packed = format!("{COMMIT} refs/heads/packed\n{COMMIT} refs/../../heads/main\n{COMMIT} HEAD\n--all refs/x\n");
    let (_root, folder) = folder_with(&[
        ("packed-refs", &packed),
        ("refs/heads/loose", COMMIT),
        ("refs/heads/a\ndelete main", COMMIT),
        ("refs/heads/b", &format!("{COMMIT}\ndelete refs/heads/main")),
    ]);
    assert_eq!(Vec::from_iter(refs::read(&folder).unwrap().into_keys()), ["refs/heads/loose", "refs/heads/packed"]);
}

#[test]
fn a_rebase_crosses_without_its_commands_and_without_the_users_branches() {
    let (_inside, inside) = folder_with(&[
        ("rebase-merge/git-rebase-todo", "pick 1 One\nexec touch x\n\tx touch x\nupdate-ref refs/heads/main\n"),
        ("rebase-merge/head-name", "refs/heads/main\n"),
        ("rebase-merge/strategy", "own"),
    ]);
    let (_outside, outside) = folder_with(&[("MERGE_HEAD", COMMIT), ("sequencer/todo", "")]);
    Operation::read(&inside).unwrap().disarmed(Some("refs/heads/own")).write(&outside).unwrap();

    assert_eq!(outside.files("", 1).unwrap().len(), 2);
    assert_eq!(outside.read("rebase-merge/git-rebase-todo", 99).unwrap().unwrap(), b"pick 1 One\n");
    assert_eq!(outside.read("rebase-merge/head-name", 99).unwrap().unwrap(), b"detached HEAD\n");
}

#[test]
fn an_autostash_crosses_with_its_commit() {
    for name in ["MERGE_AUTOSTASH", "rebase-merge/autostash", "rebase-apply/autostash"] {
        let (_root, inside) = folder_with(&[(name, &format!("{COMMIT}\n"))]);
        assert_eq!(Operation::read(&inside).unwrap().disarmed(None).commits(), [COMMIT], "{name}");
    }
}

#[test]
fn a_large_file_is_taken_only_if_it_is_what_its_name_says() {
    let name = format!("lfs/d3/5c/{DIGEST}");
    for (content, is_taken) in [("forged", false), ("large", true)] {
        let (root, folder) = folder_with(&[(&name, content)]);
        bring_large_files(&folder, "lfs".as_ref(), &root.path().join("lfs")).unwrap();
        assert_eq!(root.path().join(&name).exists(), is_taken);
    }
}
