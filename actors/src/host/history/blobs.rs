//! omp keeps the images of all conversations in one folder, each named by its digest. A worker gets only its own.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::files::{self, Copier};
use crate::host::{beneath, folders, ids};

const REFERENCE: &[u8] = b"blob:sha256:";
const DIGEST_LENGTH: usize = 64;

/// Copies those that this session file refers to.
pub fn lend(copier: &mut Copier, session_file: &File, store: &Path, folder: &Path) -> io::Result<()> {
    for name in references(session_file)? {
        if let Some(blob) = beneath::open(store, Path::new(&name))? {
            copier.lend(&blob, &folder.join(name))?;
        }
    }
    Ok(())
}

/// Only those that are what their names say, so that no other conversation's image can be forged.
pub fn keep(copier: &mut Copier, folder: &Path, store: &Path) -> io::Result<()> {
    for name in files::list_below(folder, Path::new("")) {
        let target = store.join(&name);
        if !is_digest(name.as_os_str().as_encoded_bytes()) || target.exists() {
            continue;
        }
        if let Some(blob) = beneath::open(folder, &name)?
            && let Some(copy) = copier.stage(&blob, &target)?
            && name == Path::new(&digest(copy.as_file())?)
        {
            folders::install(copy, &target)?;
        }
    }
    Ok(())
}

fn is_digest(name: &[u8]) -> bool {
    name.len() == DIGEST_LENGTH && name.iter().all(u8::is_ascii_hexdigit)
}

fn references(file: &File) -> io::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    files::for_each_chunk(file, REFERENCE.len() + DIGEST_LENGTH, |chunk| {
        let starts = memchr::memmem::find_iter(chunk, REFERENCE).map(|at| at + REFERENCE.len());
        let digests = starts.filter_map(|at| chunk.get(at..at + DIGEST_LENGTH)).filter(|name| is_digest(name));
        names.extend(digests.map(|name| String::from_utf8_lossy(name).into_owned()));
    })?;
    Ok(names)
}

fn digest(file: &File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    files::for_each_chunk(file, 0, |chunk| hasher.update(chunk))?;
    Ok(ids::hex(&hasher.finalize()))
}
