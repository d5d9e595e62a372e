use std::os::unix::fs::symlink;

use super::*;

#[test]
fn no_link_is_followed_and_no_pipe_is_waited_for() {
    let (inside, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (root, secret) = (inside.path(), outside.path().join("secret"));
    std::fs::write(&secret, "secret").unwrap();
    symlink(&secret, root.join("file")).unwrap();
    symlink(outside.path(), root.join("folder")).unwrap();
    symlink(outside.path().join("absent"), root.join("dangling")).unwrap();
    nix::unistd::mkfifo(&root.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let climbing = format!("../{}/secret", outside.path().file_name().unwrap().display());
    for name in ["file", "folder/secret", "folder/new", "dangling", "pipe", "pipe/x", &climbing, "/etc/passwd"] {
        assert!(open(root, name.as_ref()).unwrap().is_none(), "{name}");
        assert!(create(root, name.as_ref(), 0o644).unwrap().is_none(), "{name}");
    }
    assert_eq!(outside.path().read_dir().unwrap().count(), 1);
    assert!(create(root, "a/b".as_ref(), 0o644).unwrap().is_some());
    assert!(open(root, "a/b".as_ref()).unwrap().is_some());
}
