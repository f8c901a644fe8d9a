//! Finding the passwords in connection strings.

use std::ops::Range;

use super::{ends_word, urls};

/// The endings that mark a key's value as a secret, in any letter case.
const KEY_ENDINGS: [&str; 12] = [
    "authorization",
    "privatekey",
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secretkey",
    "secret",
    "token",
    "apikey",
    "accountkey",
    "accesskey",
];
/// The prefixes that are not user names in a word of the form `a:b@c`. Such a word is an email address or a package.
const NOT_USER_NAMES: [&str; 3] = ["mailto", "npm", "jsr"];

/// How far to look for the semicolon that ends a value with spaces in it.
const LONGEST_VALUE: usize = 100;

/// The byte ranges of the passwords in `text`, written as `key=value` or as `user:password@host` with no scheme.
pub(super) fn in_text(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut done = 0;
    for at in memchr::memchr2_iter(b'=', b'@', text.as_bytes()) {
        if at < done {
            continue;
        }
        if text.as_bytes()[at] == b'=' {
            let value = after_key(text, at, is_secret_key);
            done = value.as_ref().map_or(done, |value| value.end);
            found.extend(value);
        } else {
            let start = text[..at].trim_end_matches(|c| !ends_word(c)).len();
            done = at + text[at..].find(ends_word).unwrap_or(text.len() - at);
            found
                .extend(before_host(&text[start..done]).map(|it| start + it.start..start + it.end));
        }
    }
    found
}

/// The byte ranges in `text` that can only be passwords: the values of the key `password`, and the password of a text
/// that is a well-formed URL.
pub(super) fn certain(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_password = |key: &str| key.eq_ignore_ascii_case("password");
    memchr::memchr_iter(b'=', text.as_bytes())
        .filter_map(move |at| after_key(text, at, is_password))
        .chain(of_url(text))
}

/// The byte range of the password, if `text` is a well-formed URL that has one.
fn of_url(text: &str) -> Option<Range<usize>> {
    url::Url::parse(text).ok()?.password()?;
    let start = text.find("://")? + 3;
    let authority = text[start..].split(['/', '?', '#']).next()?;
    let (credentials, _) = authority.rsplit_once('@')?;
    Some(start + credentials.find(':')? + 1..start + credentials.len())
}

/// The passwords in a variable's value, in each form in which a program might print a password separately.
pub(super) fn in_value(value: &str) -> Vec<String> {
    let places = in_text(value).into_iter().chain(urls::passwords_in(value));
    let found = Vec::from_iter(places.map(|place| &value[place]));
    // Parts of a match may be the real password: Oracle writes `thin:user/password@host`, and in a list that begins
    // with the password, other settings follow a semicolon.
    let parts = found.iter().flat_map(|whole| {
        [
            if value.starts_with("jdbc:") {
                whole.rsplit('/').next()
            } else {
                None
            },
            whole.split(';').next(),
        ]
    });
    let decoded = found.iter().map(|it| {
        percent_encoding::percent_decode_str(it)
            .decode_utf8_lossy()
            .into_owned()
    });
    found
        .iter()
        .copied()
        .chain(parts.flatten())
        .map(String::from)
        .chain(decoded)
        .collect()
}

/// Whether a key of this name has a secret as its value.
pub(super) fn is_secret_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase().replace('-', "_");
    let letters = key.replace('_', "");
    key == "pass"
        || key.ends_with("_pass")
        || KEY_ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

pub(super) fn is_in_key(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// The value that follows the `=` at `at`, if `is_wanted` accepts its key.
fn after_key(text: &str, at: usize, is_wanted: fn(&str) -> bool) -> Option<Range<usize>> {
    let before = text[..at].trim_end_matches(' ');
    let lead = before.trim_end_matches(is_in_key);
    let key = Some(&before[lead.len()..]).filter(|key| is_wanted(key))?;
    let rest = &text[at + 1..];
    let rest = if before.len() < at {
        rest.trim_start_matches(' ')
    } else {
        rest
    };
    let start = text.len() - rest.len();
    // In a list such as `Password=two words;Server=db` a value ends at the semicolon.
    let is_near = |(_, c): &(usize, char)| *c != '\n';
    let ahead = rest
        .char_indices()
        .take(LONGEST_VALUE)
        .take_while(is_near)
        .find(|(_, c)| matches!(c, ';' | '='));
    let is_in_list =
        lead.trim_end_matches(' ').ends_with(';') || ahead.is_some_and(|(_, c)| c == ';');
    let closing = match rest.chars().next()? {
        // The shell's `PWD` variable is a folder, not a password.
        '/' if key.ends_with("PWD") && !is_in_list => return None,
        '{' => '}',
        quote @ ('"' | '\'') => quote,
        _ => {
            let ends = |c: char| match lead.trim_end_matches(' ').chars().next_back() {
                _ if is_in_list => matches!(c, ';' | '\n' | '\r'),
                Some('?' | '&') => c == '&' || ends_word(c),
                _ => c.is_whitespace(),
            };
            return Some(start..start + rest.find(ends).unwrap_or(rest.len()));
        }
    };
    let mut is_escaped = false;
    let ends =
        |c: char| !std::mem::replace(&mut is_escaped, c == '\\') && c == closing || c == '\n';
    Some(start + 1..start + 1 + rest[1..].find(ends).unwrap_or(rest.len() - 1))
}

/// The password in a word of the form `user:password@host`. A URL's password is not matched here, since it is removed
/// along with the URL's user name.
fn before_host(word: &str) -> Option<Range<usize>> {
    let (credentials, host) = word.rsplit_once('@')?;
    let (lead, password) = credentials.split_once(':')?;
    let user = lead.rsplit(|c| !is_in_key(c)).next()?;
    let is_path = password.contains('/') && user != "jdbc";
    let is_user = user.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !NOT_USER_NAMES.contains(&user);
    (is_user
        && !is_path
        && !password.contains("://")
        && !host.is_empty()
        && !host.starts_with("sha256:"))
    .then_some(lead.len() + 1..credentials.len())
}
