//! Finding the credentials and the queries of URLs.

use std::ops::Range;

use linkify::{LinkFinder, LinkKind};

use super::{MASK, ends_word, suggests_secret};

/// The names of query parameters that hold a key, besides the names that would suggest a secret in a variable.
const KEY_PARAMETERS: [&str; 8] = ["k", "sig", "code", "jwt", "hmac", "pwd", "sid", "session"];
/// The length from which a run of letters and digits is taken for a token.
const SHORTEST_TOKEN: usize = 16;
/// How far past `://` to look for the `@` that ends a password.
const LONGEST_CREDENTIALS: usize = 4096;

/// One address, such as a remote's or a probe's, without its user name, password and query.
pub fn mask_url(text: &str) -> String {
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) => (format!("{scheme}://"), rest),
        None => (String::new(), text),
    };
    let is_url = url::Url::parse(text).is_ok_and(|url| url.has_host());
    // A URL whose password contains `/` does not parse, but the password must still be removed.
    let authority = match rest.find(['/', '?', '#']) {
        Some(end) if is_url => &rest[..end],
        _ => rest,
    };
    let rest = match authority.rfind('@') {
        Some(at) if !scheme.is_empty() || authority[..at].contains(':') => &rest[at + 1..],
        _ => rest,
    };
    match rest.split_once('?') {
        Some((path, query)) if !scheme.is_empty() || query.contains('=') => {
            format!("{scheme}{path}?{MASK}")
        }
        _ => format!("{scheme}{rest}"),
    }
}

/// `text` without the credentials and queries of its URLs, for a message that quotes addresses.
pub fn mask_urls_in(text: &str) -> String {
    mask_each(text, |_| true)
}

/// `text` without the credentials of its URLs, and without the queries that may hold a key.
pub(super) fn mask_printed(text: &str) -> String {
    mask_each(text, may_hold_key)
}

/// The byte ranges of the passwords of the URLs in `text`.
pub(super) fn passwords_in(text: &str) -> Vec<Range<usize>> {
    credentials_in(text).map(|found| found.secret).collect()
}

/// The part of a URL between its `://` and the `@` before its host.
struct Credentials {
    start: usize,
    /// The password, or a user name that is a token. It ends at the `@`.
    secret: Range<usize>,
}

/// A link finder gives up on the very passwords that people forget to encode, so these are found from the `://` on.
fn credentials_in(text: &str) -> impl Iterator<Item = Credentials> {
    memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(|at| {
        let start = at + "://".len();
        let near = &text[start..text.floor_char_boundary(start + LONGEST_CREDENTIALS)];
        let word = near.split(|c| ends_word(c) && c != '\'').next()?;
        let is_web = text[..at].ends_with("http") || text[..at].ends_with("https");
        let secret = secret_in(word.split("://").next()?, is_web)?;
        Some(Credentials {
            start,
            secret: start + secret.start..start + secret.end,
        })
    })
}

/// The secret in `rest`, which is what follows a URL's `://`.
fn secret_in(rest: &str, is_web: bool) -> Option<Range<usize>> {
    let last_at = rest.rfind('@')?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let Some((user, _)) = rest[..last_at.min(authority.len())].split_once(':') else {
        let (user, _) = authority.rsplit_once('@')?;
        return is_token(user).then_some(0..user.len());
    };
    if user.contains([',', ';', '|', '(', ')', '[', ']', '\'']) {
        return None;
    }
    let start = user.len() + 1;
    let end = match authority.rsplit_once('@') {
        Some((credentials, host)) if credentials.len() >= start && is_host(host) => {
            credentials.len()
        }
        _ => last_at,
    };
    let password = &rest[start..end];
    let after_digits = password.trim_start_matches(|c: char| c.is_ascii_digit());
    let may_be_port = after_digits.len() < password.len()
        && after_digits.starts_with(['/', '?', '#', ',', ';', '|', ')', ']', '\'']);
    let is_port = may_be_port
        && (is_web
            || is_host(user)
            || password.ends_with('/')
            || password.ends_with('=')
            || password
                .split_once('?')
                .is_some_and(|(_, query)| query.contains('=')));
    let is_image_digest = ["@sha256:", "@sha512:"]
        .iter()
        .any(|mark| rest[end..].starts_with(mark));
    (!is_port && !is_image_digest).then_some(start..end)
}

/// Whether `text` is surely a host, and not a user name or a piece of a password.
fn is_host(text: &str) -> bool {
    text.contains('.') || text.starts_with("localhost")
}

fn is_token(text: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= SHORTEST_TOKEN && !run.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    let is_uuid = text.len() == 36 && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uuid
        || text.starts_with("glpat-")
        || text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_random)
}

fn may_hold_key(query: &str) -> bool {
    query.split(['&', ';', '#']).any(|parameter| {
        let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
        let name = name
            .to_lowercase()
            .replace("keyword", "")
            .replace("author", "");
        KEY_PARAMETERS.contains(&name.as_str()) || suggests_secret(&name) || is_token(value)
    })
}

/// `text` without its URLs' credentials, and without each query that `is_secret`. A line of JSON stays valid.
fn mask_each(text: &str, is_secret: fn(&str) -> bool) -> String {
    if !text.contains("://") && !text.contains(r":\/") {
        return text.into();
    }
    let mut masked = String::with_capacity(text.len());
    for piece in text.split_inclusive(ends_word) {
        if !piece.contains("://") && !piece.contains(r":\/") {
            masked.push_str(piece);
            continue;
        }
        let word = piece.trim_end_matches(ends_word).trim_end_matches('\\');
        // Some JSON writers escape each slash.
        let plain = word.replace(r"\/", "/");
        let kept = without_queries(&without_credentials(&plain), is_secret);
        masked.push_str(if kept == plain { word } else { &kept });
        masked.push_str(&piece[word.len()..]);
    }
    masked
}

fn without_credentials(word: &str) -> String {
    let mut kept = String::new();
    let mut done = 0;
    for found in credentials_in(word) {
        kept.push_str(&word[done..found.start]);
        done = found.secret.end + 1;
    }
    kept + &word[done..]
}

fn without_queries(word: &str, is_secret: fn(&str) -> bool) -> String {
    let mut finder = LinkFinder::new();
    finder.kinds(&[LinkKind::Url]);
    let mut links = Vec::from_iter(finder.links(word).map(|link| link.start()..link.end()));
    if links.is_empty() {
        // The finder rejects some hosts that work, such as a container's name with an underscore.
        links.extend(word.find("://").map(|start| start..word.len()));
    }
    let mut kept = String::new();
    let mut done = 0;
    for link in links {
        let Some(mark) = word[link.clone()].find('?') else {
            continue;
        };
        let start = link.start + mark + 1;
        // The finder takes a mask at the end of a link for punctuation.
        let end = word.len() - word[link.end..].trim_start_matches('*').len();
        if is_secret(&word[start..end]) {
            kept.extend([&word[done..start], MASK]);
            done = end;
        }
    }
    kept + &word[done..]
}
