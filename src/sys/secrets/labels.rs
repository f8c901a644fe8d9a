//! Finding the secrets that the word before them gives away: `--password X`, `Bearer X` and `X-Api-Key: X`.

use std::ops::Range;

use memchr::memmem;

use super::ends_word;
use super::passwords::{is_in_key, is_secret_key};

/// The words that follow a label in a sentence about it, as in "the --token flag is required".
const PROSE: [&str; 17] = [
    "argument",
    "auth",
    "authentication",
    "authorization",
    "expired",
    "flag",
    "header",
    "instead",
    "invalid",
    "missing",
    "must",
    "null",
    "option",
    "required",
    "scheme",
    "token",
    "tokens",
];
/// The starts of the flags that name a secret but take no value.
const SWITCHES: [&str; 4] = ["--no-", "--ask-", "--with-", "--show-"];

/// The byte ranges of the labelled secrets in `text`.
pub(super) fn values_in(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let flags = memchr::memchr_iter(b'-', bytes).filter_map(|at| after_flag(text, at));
    let fields = memchr::memchr_iter(b':', bytes).filter_map(|at| after_colon(text, at));
    let bearers = ["Bearer", "bearer", "BEARER"]
        .into_iter()
        .flat_map(|label| memmem::find_iter(bytes, label))
        .filter_map(|at| after_bearer(text, at));
    let mut found = Vec::from_iter(flags.chain(fields).chain(bearers));
    found.retain(|place| {
        let word = text[place.clone()].trim_end_matches(['.', ',', ':', ';', ')', '`']);
        !PROSE.iter().any(|prose| prose.eq_ignore_ascii_case(word))
    });
    found
}

/// Whether the argument that follows `flag` is a secret.
pub(super) fn takes_secret(flag: &str) -> bool {
    flag.starts_with('-')
        && is_secret_key(flag.trim_start_matches('-'))
        && !SWITCHES.iter().any(|start| flag.starts_with(start))
}

/// The secret that follows a flag which begins at `at`.
fn after_flag(text: &str, at: usize) -> Option<Range<usize>> {
    if text[..at].ends_with(is_in_key) {
        return None;
    }
    let rest = text[at..].trim_start_matches(is_in_key);
    let flag = &text[at..text.len() - rest.len()];
    let is_login = ["-u", "--user", "--proxy-user"].contains(&flag);
    if !is_login && !takes_secret(flag) {
        return None;
    }
    // A program may print its arguments as a list: `['--password', 'walnut']`.
    let in_list = ["',", "\",", "\\\","]
        .iter()
        .find_map(|end| rest.strip_prefix(end));
    let rest = match in_list {
        Some(rest) if rest.trim_start().starts_with(['\'', '"', '\\']) => rest.trim_start(),
        _ if rest.starts_with(is_space) => rest,
        _ => return None,
    };
    let place = value_from(text, text.len() - rest.len())?;
    let value = &text[place.clone()];
    if !is_login {
        return (!value.starts_with('-')).then_some(place);
    }
    // `curl` takes `user:password`, but `docker` takes `1000:1000` or `www:www`, and other programs take a URL.
    let (user, password) = value.split_once(':')?;
    let is_group = password == user || user.parse::<u32>().is_ok();
    (!is_group && !password.starts_with("//")).then_some(place.end - password.len()..place.end)
}

/// The secret in a header, or in a field of YAML or JSON, whose colon is at `at`.
fn after_colon(text: &str, at: usize) -> Option<Range<usize>> {
    let before = text[..at].trim_end_matches(['"', '\'']);
    let key = &before[before.trim_end_matches(is_in_key).len()..];
    let is_spaced = text[at + 1..].starts_with(|c| is_space(c) || matches!(c, '"' | '\''));
    let lower = key.to_ascii_lowercase();
    if lower.ends_with("authorization") {
        return after_scheme(text, value_from(text, at + 1)?);
    }
    // Test runners print `PASS: name`, and scripts print `pwd: folder`.
    if !is_spaced || ["pass", "pwd"].contains(&lower.as_str()) || !is_secret_key(key) {
        return None;
    }
    let place = value_from(text, at + 1)?;
    let may_be_prose = before.len() == at && ["token", "secret"].contains(&lower.as_str());
    (!may_be_prose || !is_plain_word(&text[place.clone()])).then_some(place)
}

/// The credentials of an `Authorization` header whose value begins with `first`.
fn after_scheme(text: &str, first: Range<usize>) -> Option<Range<usize>> {
    let value = &text[first.clone()];
    let is_scheme = |scheme: &&str| scheme.eq_ignore_ascii_case(value);
    if ["basic", "bearer", "token", "bot", "apikey", "negotiate"]
        .iter()
        .any(is_scheme)
    {
        value_from(text, first.end)
    } else {
        (!is_plain_word(value)).then_some(first)
    }
}

/// The token that follows the word "bearer" at `at`.
fn after_bearer(text: &str, at: usize) -> Option<Range<usize>> {
    let from = at + "bearer".len();
    if !text[from..].starts_with(is_space) {
        return None;
    }
    let start = value_from(text, from)?.start;
    let is_in_token = |c: char| c.is_ascii_alphanumeric() || "-._~+/=%:|".contains(c);
    let end = text.len() - text[start..].trim_start_matches(is_in_token).len();
    let token = &text[start..end];
    let is_prose = text[at..].starts_with('b') && is_plain_word(token);
    let is_challenge = token.starts_with("realm=") || token.starts_with("error=");
    (!is_prose && !is_challenge).then_some(start..end)
}

/// The next word on the line after `from`, or the inside of the quotation that begins there.
fn value_from(text: &str, from: usize) -> Option<Range<usize>> {
    let rest = text[from..].trim_start_matches(is_space);
    // Inside a JSON string, a quotation mark has a backslash before it.
    let quote = ["\"", "'", "\\\""]
        .into_iter()
        .find(|quote| rest.starts_with(quote));
    let rest = &rest[quote.map_or(0, str::len)..];
    let len = match quote {
        Some(quote) => rest.split(quote).next()?.lines().next()?.len(),
        None => rest
            .split(ends_word)
            .next()?
            .trim_end_matches(['\\', ','])
            .len(),
    };
    let start = text.len() - rest.len();
    // A value that is masked already must not grow over the text that follows it.
    (!rest.starts_with(super::MASK)
        || quote.is_some()
        || rest[3..].starts_with(char::is_alphanumeric))
    .then_some(start..start + len)
}

fn is_plain_word(text: &str) -> bool {
    let word = text.trim_end_matches(['.', ',', ':', ';', ')']);
    word.chars().skip(1).all(char::is_lowercase)
}

/// Whether `c` separates words within a line. Pasted text often has a no-break space.
fn is_space(c: char) -> bool {
    c.is_whitespace() && !matches!(c, '\n' | '\r')
}
