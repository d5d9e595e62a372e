//! `--attach` keeps the images of all sessions in one folder, each named by its digest. A worker gets only those that its
//! messages name.

use std::io;
use std::path::Path;

const FOLDER: &[u8] = b"/images/";
const DIGEST_LENGTH: usize = 32;
const TYPES: [&str; 4] = ["gif", "jpg", "png", "webp"];
pub const REFERENCE_LENGTH: usize = FOLDER.len() + DIGEST_LENGTH;

pub fn digests_in(text: &[u8]) -> impl Iterator<Item = &str> {
    let starts = memchr::memmem::find_iter(text, FOLDER).map(|at| at + FOLDER.len());
    let names = starts.filter_map(|at| text.get(at..at + DIGEST_LENGTH));
    names.filter(|name| name.iter().all(u8::is_ascii_hexdigit)).filter_map(|name| str::from_utf8(name).ok())
}

pub fn lend(text: &[u8], store: &Path, folder: &Path) {
    for name in digests_in(text).flat_map(|digest| TYPES.map(|kind| format!("{digest}.{kind}"))) {
        if let Err(error) = std::fs::hard_link(store.join(&name), folder.join(&name))
            && !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists)
        {
            tracing::warn!(%name, %error, "cannot give a worker its image");
        }
    }
}
