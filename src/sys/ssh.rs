//! Signatures by SSH keys, in the format of `ssh-keygen -Y sign` that git signs commits with.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use super::limit;
use crate::error::{Context, Error, Result};

/// The signature namespace, which keeps a signature made for another purpose from being accepted as kittyclaw's.
const NAMESPACE: &str = "kittyclaw";

/// Signs `message` with the key in the file `key`. An unencrypted Ed25519 key needs no other program. Any other key is
/// passed to `ssh-keygen`, which can ask for a passphrase, use an agent or wait for a touch.
pub fn sign(key: &Path, message: &[u8]) -> Result<String> {
    let cannot = || format!("cannot sign with {}", key.display());
    refuse_certificate(&String::from_utf8_lossy(
        &limit::CONFIG.read(key).ok().flatten().unwrap_or_default(),
    ))
    .map_err(|error| error.within(cannot()))?;
    if let Some(plain) = unprotected(key).filter(|plain| plain.algorithm() == Algorithm::Ed25519) {
        return sign_with(&plain, message).map_err(|error| error.within(cannot()));
    }
    // The message goes in a file, so that standard input stays on the terminal for the passphrase.
    let folder = tempfile::tempdir().context(cannot)?;
    let file = folder.path().join("record");
    std::fs::File::create(&file)
        .and_then(|mut file| file.write_all(message))
        .context(cannot)?;
    let mut command = Command::new("ssh-keygen");
    command
        .args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"])
        .arg(key)
        .arg(&file)
        .stdout(Stdio::null());
    if command
        .status()
        .context(|| format!("{}, for lack of ssh-keygen", cannot()))?
        .success()
    {
        std::fs::read_to_string(file.with_extension("sig")).context(cannot)
    } else {
        Err(Error::new(cannot()))
    }
}

/// Fails if `text` is an SSH certificate. A seal trusts keys and not authorities, so it could not honour a
/// certificate's expiry.
fn refuse_certificate(text: &str) -> Result<()> {
    if text.contains("-cert-v01@openssh.com ") {
        Err(
            Error::new("this is an SSH certificate, and a seal takes only plain keys")
                .hint("name the key that it certifies: the file without `-cert`"),
        )
    } else {
        Ok(())
    }
}

/// Signs `message` with a private key that is already loaded.
pub fn sign_with(key: &PrivateKey, message: &[u8]) -> Result<String> {
    let signature = key.sign(NAMESPACE, HashAlg::Sha512, message);
    signature
        .and_then(|signature| signature.to_pem(LineEnding::LF))
        .context(|| "the key does not sign")
}

/// The private key in a file, if the key is not protected by a passphrase.
fn unprotected(path: &Path) -> Option<PrivateKey> {
    PrivateKey::from_openssh(limit::CONFIG.read(path).ok()??)
        .ok()
        .filter(|key| !key.is_encrypted())
}

/// The public key for the private key in a file, if that file alone can sign, with no passphrase or security key.
pub fn usable_key(path: &Path) -> Option<String> {
    let needs_touch = |key: &PrivateKey| key.algorithm().as_str().starts_with("sk-");
    spell(
        unprotected(path)
            .filter(|key| !needs_touch(key))?
            .public_key(),
    )
}

/// The public key that made `signature`, if the signature is valid for `message`.
pub fn signer_of(signature: &str, message: &[u8]) -> Option<String> {
    let signature = SshSig::from_pem(signature).ok()?;
    let key = PublicKey::from(signature.public_key().clone());
    key.verify(NAMESPACE, message, &signature).ok()?;
    spell(&key)
}

/// The keys in a `.pub` file, or in a file in the format of `authorized_keys` or `allowed_signers`.
pub fn public_keys(path: &Path) -> Result<Vec<String>> {
    let bytes = limit::CONFIG
        .read(path)?
        .ok_or_else(|| Error::new(format!("{} does not exist", path.display())))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let wrong = |place: String| {
        Error::new(format!("{place}: not an SSH public key")).hint("name a key's .pub file")
    };
    let read = |(index, line): (usize, &str)| {
        let place = format!("{}:{}", path.display(), index + 1);
        refuse_certificate(line).map_err(|error| error.within(&place))?;
        let words = split_outside_quotes(line, char::is_whitespace);
        let mut pairs = words.windows(2).enumerate();
        let found = pairs.find_map(|(at, pair)| {
            Some((at, spell(&PublicKey::from_openssh(&pair.join(" ")).ok()?)?))
        });
        let (at, key) = found.ok_or_else(|| wrong(place.clone()))?;
        let mut options = words[..at]
            .iter()
            .flat_map(|word| split_outside_quotes(word, |c| c == ','));
        match options.find_map(limit_on_signing) {
            Some(option) => Err(Error::new(format!(
                "{place}: `{option}` limits this key, and a seal would trust it without that limit"
            ))
            .hint("leave the line out; or, to trust the key all the same, name its .pub file")),
            None => Ok(key),
        }
    };
    let lines = text
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty() && !line.trim().starts_with('#'));
    Some(lines.map(read).collect::<Result<Vec<_>>>()?)
        .filter(|keys| !keys.is_empty())
        .ok_or_else(|| wrong(path.display().to_string()))
}

fn split_outside_quotes(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<&str> {
    let mut is_quoted = false;
    let pieces = text.split(|c| {
        is_quoted ^= c == '"';
        !is_quoted && is_separator(c)
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

/// The name of a key's option, if the option restricts signing for kittyclaw: by namespace, by time, by revocation, or
/// by making the key a certificate authority.
fn limit_on_signing(option: &str) -> Option<String> {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let name = name.to_lowercase();
    let matching = || {
        let patterns = value.trim_matches('"').split(',');
        patterns.filter(|pattern| {
            wildmatch::WildMatch::new(pattern.trim_start_matches('!')).matches(NAMESPACE)
        })
    };
    let is_limit = match &*name {
        "namespaces" => {
            matching().next().is_none() || matching().any(|pattern| pattern.starts_with('!'))
        }
        "valid-after" | "valid-before" | "expiry-time" | "cert-authority" | "@cert-authority"
        | "@revoked" => true,
        _ => false,
    };
    is_limit.then_some(name)
}

/// A public key's fingerprint, as `ssh-keygen -l` shows it.
pub fn fingerprint(key: &str) -> String {
    PublicKey::from_openssh(key).map_or_else(
        |_| key.into(),
        |key| key.fingerprint(HashAlg::Sha256).to_string(),
    )
}

/// A public key in OpenSSH format, without its comment.
fn spell(key: &PublicKey) -> Option<String> {
    PublicKey::from(key.key_data().clone()).to_openssh().ok()
}
