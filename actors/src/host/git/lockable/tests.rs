use nix::fcntl::{FcntlArg, fcntl};

use super::*;

#[test]
fn a_file_is_opened_as_nfs_needs_it_and_a_folder_as_it_can_be() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    std::fs::write(&file, "kept").unwrap();
    let flags = fcntl(open(&file).unwrap(), FcntlArg::F_GETFL).unwrap();
    assert_eq!(OFlag::from_bits_truncate(flags) & OFlag::O_ACCMODE, OFlag::O_RDWR);
    assert_eq!(std::fs::read(file).unwrap(), b"kept");
    open(folder.path()).unwrap().try_lock().unwrap();
}
