use std::os::unix::fs::symlink;

use super::*;

fn folders(names: &[&str]) -> (tempfile::TempDir, PathBuf) {
    let temporary = tempfile::tempdir().unwrap();
    let root = temporary.path().canonicalize().unwrap();
    for name in names {
        std::fs::create_dir_all(root.join(name)).unwrap();
    }
    (temporary, root)
}

#[test]
fn links_are_kept_parents_come_first_and_an_offer_narrows_no_writable_folder() {
    let (_temporary, root) = folders(&["dotfiles/rules", "work/.venv", "work/.git"]);
    symlink("dotfiles/rules", root.join("rules")).unwrap();
    let mut mounts = Mounts::default();
    mounts.offer(root.join("rules"), Access::Read);
    mounts.offer(root.join("work/.venv"), Access::Read);
    mounts.grant(root.join("work/.git"), Access::Read);
    mounts.grant(root.join("work"), Access::Write);
    mounts.grant(root.join("absent"), Access::Write);
    let expected = [
        ("dotfiles/rules", Access::Read),
        ("rules", Access::Link("dotfiles/rules".into())),
        ("work", Access::Write),
        ("work/.git", Access::Read),
    ];
    assert_eq!(mounts.resolve().unwrap(), expected.map(|(name, access)| Mount { path: root.join(name), access }));
}

#[test]
fn a_link_that_the_worker_could_have_made_opens_nothing() {
    let (_temporary, root) = folders(&["secrets", "work"]);
    symlink(root.join("secrets"), root.join("work/link")).unwrap();
    let with = |add: fn(&mut Mounts, PathBuf, Access)| {
        let mut mounts = Mounts::default();
        mounts.grant(root.join("work"), Access::Write);
        add(&mut mounts, root.join("work/link"), Access::Read);
        mounts.resolve()
    };
    assert_eq!(with(Mounts::offer).unwrap(), [Mount { path: root.join("work"), access: Access::Write }]);
    assert!(with(Mounts::grant).unwrap_err().to_string().contains("work/link is a link"));
}
