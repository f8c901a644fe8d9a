//! SHA-256, and the short names made from it.

use ring::digest::{Context as Hasher, SHA256};

use crate::error::{Context, Result};

/// The hash of the parts, one after another. Hashing is most of a replay, and on a CPU without SHA
/// instructions ring's assembly is the quickest to be had.
pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Hasher::new(&SHA256);
    parts.iter().for_each(|part| hasher.update(part));
    hasher
        .finish()
        .as_ref()
        .try_into()
        .expect("SHA-256 has 32 bytes")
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
