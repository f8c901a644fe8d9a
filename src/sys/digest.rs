//! SHA-256, and the short names made from it.

use sha2::{Digest, Sha256};

use crate::error::{Context, Result};

/// The SHA-256 of the concatenated `parts`.
pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().into()
}

/// The hash as 64 hexadecimal digits.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(sha256(&[bytes]))
}

/// Twelve hex digits that stand for `text` in a file, ref or row name.
pub fn short(text: &str) -> String {
    hex::encode(&sha256(&[text.as_bytes()])[..6])
}

/// A random number from the operating system.
pub fn random() -> Result<u64> {
    getrandom::u64().context(|| "cannot get random bytes")
}
