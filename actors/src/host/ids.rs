//! Random names, and digests.

use sha2::{Digest, Sha256};

use crate::api::{Code, Name, Result};

pub fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Code::RequestFailed.error(format!("no randomness: {error}")))?;
    Ok(bytes)
}

/// `kind_` and up to 32 random bytes in hex.
pub fn named(kind: &str, bytes: usize) -> Result<Name> {
    format!("{kind}_{}", hex(&random::<32>()?[..bytes])).parse().map_err(|error| Code::RequestFailed.error(error))
}

pub fn digest(text: &str) -> String {
    hex(&Sha256::digest(text))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
