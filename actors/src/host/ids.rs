//! Random names, and digests.

use sha2::{Digest, Sha256};

use crate::api::{Code, Name, Result};

/// From the operating system, so fit for secrets.
pub fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Code::RequestFailed.error(format!("no randomness: {error}")))?;
    Ok(bytes)
}

/// `kind_` and up to 32 random bytes in hex.
pub fn named(kind: &str, bytes: usize) -> Result<Name> {
    format!("{kind}_{}", hex(&random::<32>()?[..bytes])).parse().map_err(|error| Code::RequestFailed.error(error))
}

/// SHA-256, in hex.
pub fn digest(text: &str) -> String {
    hex(&Sha256::digest(text))
}

/// In lower case.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
