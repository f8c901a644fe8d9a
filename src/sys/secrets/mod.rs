//! Taking secrets out of everything that is stored, logged or sent.
//!
//! A secret is either known, because the environment or the config holds it, or recognized by the text around it.
//! [`Masker`] has one method for each kind of text, and all of them look for the same secrets.

mod labels;
mod lines;
mod passwords;
#[cfg(test)]
mod tests;
mod urls;

use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use self::urls::{mask_url, mask_urls_in};
use super::digest;

/// What stands in place of a secret.
pub const MASK: &str = "***";

/// The words that suggest a secret when they appear in a variable's name.
const SECRET_WORDS: [&str; 13] = [
    "TOKEN",
    "SECRET",
    "PASS",
    "_PWD",
    "KEY",
    "AUTH",
    "CREDENTIAL",
    "PRIVATE",
    "WEBHOOK",
    "DSN",
    "COOKIE",
    "SIGNATURE",
    "_PAT",
];
/// The length of the shortest value that is masked. Masking a shorter value would garble the text, and hide little.
const SHORTEST_SECRET: usize = 4;

/// The start of a stand-in, which goes on with [`STAND_IN_DIGITS`] hexadecimal digits.
const STAND_IN: &str = "masked-";
const STAND_IN_DIGITS: usize = 24;

/// The variable that hands the config's secrets to a helper process. Its name marks each of its lines as a secret.
const HANDED_ON: &str = "KITTYCLAW_SECRETS";

static CURRENT: LazyLock<RwLock<Arc<Masker>>> =
    LazyLock::new(|| RwLock::new(Arc::new(Masker::of_environment())));

/// The known secrets, and the ways to take secrets out of text. Masking a text again changes nothing.
#[derive(Clone, Default)]
pub struct Masker {
    /// The secrets that the environment gives away by itself.
    inherited: Vec<String>,
    /// The secrets that only a config, or a caller, points out.
    added: Vec<String>,
}

impl Masker {
    /// The masker of this process. There is one, because the environment is the process's, and because a value that
    /// one repository's config calls a secret is no less secret in another repository's records.
    pub fn current() -> Arc<Self> {
        CURRENT
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Makes [`Self::current`] know `secrets` from now on.
    pub fn learn(secrets: impl IntoIterator<Item = String>) {
        let mut current = CURRENT.write().unwrap_or_else(PoisonError::into_inner);
        *current = Arc::new(current.with(secrets));
    }

    /// Knows each line of the variables whose names suggest a secret, and the passwords inside any variable's value.
    fn of_environment() -> Self {
        let mut inherited = Vec::new();
        for (name, value) in std::env::vars_os() {
            let value = value.to_string_lossy();
            if suggests_secret(&name.to_string_lossy()) {
                inherited.extend(value.lines().map(|line| line.trim().to_owned()));
            }
            inherited.extend(passwords::in_value(&value));
        }
        inherited.retain(|secret| is_worth_masking(secret));
        inherited.extend(Vec::from_iter(
            inherited.iter().filter_map(|it| as_in_url(it)),
        ));
        Self {
            inherited,
            added: Vec::new(),
        }
    }

    /// A masker that also knows each line of `secrets`.
    pub fn with(&self, secrets: impl IntoIterator<Item = String>) -> Self {
        let mut masker = self.clone();
        for secret in secrets {
            let lines = secret
                .lines()
                .map(str::trim)
                .filter(|line| is_worth_masking(line));
            masker.added.extend(lines.clone().filter_map(as_in_url));
            masker.added.extend(lines.map(String::from));
        }
        masker.added.sort_unstable();
        masker.added.dedup();
        masker
    }

    /// Makes the masker of `command`, which runs this program, know what this one knows. The secrets travel in the
    /// environment, since other users can read a process's arguments.
    pub fn share_with(&self, command: &mut std::process::Command) {
        let earlier = super::env_text(HANDED_ON).unwrap_or_default();
        command.env(HANDED_ON, format!("{earlier}\n{}", self.added.join("\n")));
    }

    /// A message, with `***` in place of each secret. All else stays as it was typed.
    pub fn message(&self, text: &str) -> String {
        until_stable(text, |text| self.hide_secrets(text))
    }

    /// As [`Self::message`], but the whole of `value` is masked if `key` names a secret.
    pub fn value_of(&self, key: &str, value: &str) -> String {
        if is_secret_value(key, value) {
            MASK.into()
        } else {
            self.message(value)
        }
    }

    /// As [`Self::message`], for what a program printed. Nobody chose to share that, so a URL also loses the user name
    /// that goes with a password, and a query that may hold a key.
    pub fn printed(&self, text: &str) -> String {
        until_stable(text, |text| urls::mask_printed(&self.hide_secrets(text)))
    }

    /// As [`Self::printed`], for raw output. Bytes that are not valid UTF-8 are kept. Colour codes are kept too, except
    /// on a line that has a secret, since a code may split the secret.
    pub fn output(&self, output: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(output.len());
        for chunk in output.utf8_chunks() {
            let text = chunk.valid();
            if text.contains('\x1b') {
                for line in text.split_inclusive('\n') {
                    masked.extend(self.coloured_line(line).as_bytes());
                }
            } else if !text.is_empty() {
                masked.extend(self.printed(text).as_bytes());
            }
            masked.extend(chunk.invalid());
        }
        masked
    }

    fn coloured_line(&self, line: &str) -> String {
        let plain = anstream::adapter::strip_str(line).to_string();
        let masked = self.printed(&plain);
        if masked == plain {
            self.printed(line)
        } else {
            masked
        }
    }

    /// How to store a value that is compared, such as a run id: as its [`stand_in`] if it holds a known secret or a
    /// certain password, and otherwise as it was typed.
    pub fn name(&self, typed: &str) -> String {
        let mut secrets = self.known_in(typed).chain(passwords::certain(typed));
        if secrets.any(|place| is_worth_masking(&typed[place])) {
            stand_in(typed)
        } else {
            typed.into()
        }
    }

    /// As [`Self::name`], unless one of the two spellings `is_in_use` already. An earlier writer may have known more
    /// secrets or fewer, and what it began must be continued under the same name.
    pub fn name_in_use(&self, typed: &str, is_in_use: impl Fn(&str) -> bool) -> String {
        [stand_in(typed), typed.into()]
            .into_iter()
            .find(|spelling| is_in_use(spelling))
            .unwrap_or_else(|| self.name(typed))
    }

    fn hide_secrets(&self, text: &str) -> String {
        let recognized = [
            passwords::in_text(text),
            labels::values_in(text),
            urls::passwords_in(text),
        ];
        hide(
            text,
            self.known_in(text).chain(recognized.into_iter().flatten()),
        )
    }

    /// The byte ranges of the known secrets in `text`.
    fn known_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.inherited
            .iter()
            .chain(&self.added)
            .flat_map(move |secret| {
                memchr::memmem::find_iter(text.as_bytes(), secret).map(|at| at..at + secret.len())
            })
    }
}

/// What is stored in place of a compared value that holds a secret. It is a digest of the whole value, so a reader can
/// work it out without knowing which part is the secret. A stand-in stands for itself.
pub fn stand_in(typed: &str) -> String {
    let is_digest = |rest: &str| {
        rest.len() == STAND_IN_DIGITS && rest.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    if typed.strip_prefix(STAND_IN).is_some_and(is_digest) {
        return typed.into();
    }
    let digest = digest::sha256(&[b"kittyclaw stand-in\0", typed.as_bytes()]);
    format!("{STAND_IN}{}", hex::encode(&digest[..STAND_IN_DIGITS / 2]))
}

/// `text` without what can only be a password, so that a database's URL is still a readable subject. A guess could make
/// two different values equal: `ticket:1234@jira` and `pageToken=1001` only look like secrets.
pub fn mask_certain_passwords(text: &str) -> String {
    hide(text, passwords::certain(text))
}

/// Whether the name of a variable, or of a query's parameter, suggests that its value is a secret.
fn suggests_secret(name: &str) -> bool {
    let name = name
        .to_uppercase()
        .replace("AUTHOR_", "")
        .replace("_PATH", "");
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// A secret as a URL spells it, if that differs.
fn as_in_url(secret: &str) -> Option<String> {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    let encoded = utf8_percent_encode(secret, RESERVED).to_string();
    (encoded != secret).then_some(encoded)
}

fn is_worth_masking(secret: &str) -> bool {
    secret.len() >= SHORTEST_SECRET && !["true", "false"].contains(&secret)
}

fn is_secret_value(key: &str, value: &str) -> bool {
    is_worth_masking(value) && passwords::is_secret_key(key)
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '<' | '>')
}

/// Applies `mask` until it finds nothing more. Taking one secret out can change how the text around it is read.
fn until_stable(text: &str, mask: impl Fn(&str) -> String) -> String {
    let mut masked = mask(text);
    if masked == text {
        return masked;
    }
    loop {
        let again = mask(&masked);
        if again == masked {
            return masked;
        }
        masked = again;
    }
}

/// `text` with `***` in place of each of the byte ranges `hits`, which may overlap.
fn hide(text: &str, hits: impl IntoIterator<Item = Range<usize>>) -> String {
    let mut hits = Vec::from_iter(hits);
    hits.retain(|hit| is_worth_masking(&text[hit.clone()]));
    hits.sort_unstable_by_key(|hit| hit.start);
    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
    for hit in hits {
        if hit.start >= done {
            masked.extend([&text[done..hit.start], MASK]);
        }
        done = done.max(hit.end);
    }
    masked + &text[done..]
}
