//! Taking secrets out of text: a URL's credentials and query, passwords, and the values of variables.

use std::ops::Range;

use super::passwords;

const MASK: &str = "?***";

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

/// The secrets in the environment. These are each line of the variables that are in `named` or whose names suggest a
/// secret, and the passwords inside any variable's value.
pub fn in_environment(named: &[&str]) -> Vec<String> {
    let is_secret = |name: &str| {
        let upper = name
            .to_uppercase()
            .replace("AUTHOR_", "")
            .replace("_PATH", "");
        named.contains(&name) || SECRET_WORDS.iter().any(|word| upper.contains(word))
    };
    let secrets = std::env::vars_os().flat_map(|(name, value)| {
        let value = value.to_string_lossy();
        let lines = value
            .lines()
            .filter(|_| is_secret(&name.to_string_lossy()))
            .map(|line| line.trim().to_owned());
        Vec::from_iter(lines.chain(passwords::in_value(&value)))
    });
    secrets.filter(|secret| is_worth_masking(secret)).collect()
}

fn is_worth_masking(secret: &str) -> bool {
    secret.len() >= SHORTEST_SECRET && !["true", "false"].contains(&secret)
}

/// `text` with its URLs masked, and with each of `values` and each password replaced by `***`, even where two overlap.
pub fn mask(text: &str, values: &[String]) -> String {
    let masked = mask_exactly(text, values);
    if masked.contains(":/") || masked.contains(r":\/") {
        mask_urls_in(&masked)
    } else {
        masked
    }
}

/// `text` without the passwords of its URLs and connection strings. All else stays as it was typed.
pub fn mask_passwords(text: &str) -> String {
    mask_exactly(text, &passwords::in_value(text))
}

/// `text` without what can only be a password, for text that is compared, such as a version. A guess could make two
/// different values equal: `ticket:1234@jira` and `pageToken=1001` only look like secrets.
pub fn mask_certain_passwords(text: &str) -> String {
    hide(text, passwords::certain(text))
}

/// As [`mask_passwords`], but the whole of `value` is masked if `key` names a secret.
pub fn mask_value_of(key: &str, value: &str) -> String {
    if is_secret_value(key, value) {
        "***".into()
    } else {
        mask_passwords(value)
    }
}

/// Whether the whole of `value` is to be masked, because `key` names a secret.
pub fn is_secret_value(key: &str, value: &str) -> bool {
    is_worth_masking(value) && passwords::is_secret_key(key)
}

fn mask_exactly(text: &str, values: &[String]) -> String {
    let hits = values.iter().flat_map(|value| {
        memchr::memmem::find_iter(text.as_bytes(), value).map(|at| at..at + value.len())
    });
    hide(text, hits.chain(passwords::in_text(text)))
}

/// `text` with `***` in place of each of the byte ranges `hits`, which may overlap.
fn hide(text: &str, hits: impl IntoIterator<Item = Range<usize>>) -> String {
    let mut hits: Vec<_> = hits
        .into_iter()
        .filter(|hit| is_worth_masking(&text[hit.clone()]))
        .collect();
    hits.sort_unstable_by_key(|hit| hit.start);
    let (mut masked, mut done) = (String::new(), 0);
    for hit in hits {
        if hit.start >= done {
            masked.extend([&text[done..hit.start], "***"]);
        }
        done = done.max(hit.end);
    }
    masked + &text[done..]
}

/// As [`mask`], for a program's output. Bytes that are not valid UTF-8 are kept. Colour codes are kept too, except on a
/// line that has a secret, since a code may split the secret.
pub fn mask_output(output: &[u8], values: &[String]) -> Vec<u8> {
    let mask_line = |line: &str| {
        let plain = anstream::adapter::strip_str(line).to_string();
        Some(mask(&plain, values))
            .filter(|masked| *masked != plain)
            .unwrap_or_else(|| mask(line, values))
    };
    let mut masked = Vec::with_capacity(output.len());
    for chunk in output.utf8_chunks() {
        match chunk.valid() {
            text if text.contains('\x1b') => masked.extend(
                text.split_inclusive('\n')
                    .flat_map(|line| mask_line(line).into_bytes()),
            ),
            "" => {}
            text => masked.extend(mask(text, values).as_bytes()),
        }
        masked.extend(chunk.invalid());
    }
    masked
}

/// `text` without a user name, password or query. Anything else stays as it was typed.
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
            format!("{scheme}{path}{MASK}")
        }
        _ => format!("{scheme}{rest}"),
    }
}

/// `text` with [`mask_url`] applied to each URL in it. A line of JSON stays valid.
pub fn mask_urls_in(text: &str) -> String {
    let ends_a_url = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '<' | '>');
    let mask_word = |piece: &str| {
        let word = piece.trim_end_matches(ends_a_url).trim_end_matches('\\');
        // Some JSON writers escape each slash.
        let plain = word.replace(r"\/", "/");
        let masked = Some(&plain)
            .filter(|plain| plain.contains("://"))
            .map(|plain| mask_url(plain));
        match masked.filter(|masked| *masked != plain) {
            Some(masked) => masked + &piece[word.len()..],
            None => piece.to_owned(),
        }
    };
    text.split_inclusive(ends_a_url).map(mask_word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compared_text_loses_only_what_is_certain_to_be_a_password() {
        #[rustfmt::skip]
        let table = [
            ("postgres://app:postgres@db/postgres", "postgres://app:***@db/postgres"),
            ("postgres://me@host:wal'nut==@db/a@b", "postgres://me@host:***@db/a@b"),
            ("Server=db;Password=a walnut;Port=1",  "Server=db;Password=***;Port=1"),
            ("host=db password=walnut user=app",    "host=db password=*** user=app"),
        ];
        for (typed, stored) in table {
            assert_eq!(mask_certain_passwords(typed), stored);
        }
        for whole in [
            "https://npm.test:4873/v1/app@latest",
            "https://x.test/doc?at=10:15:00Z&by=ann@x.test",
            "https://x.test/?pageToken=1001",
            "git+ssh://git.test:team/site.git@main",
            "postgres://h1:5432,h2:5432/orders?user=ann@corp",
            "{'url':'https://ci.test:8443','rev':'41','by':'ann@x.test'}",
            "docker://app:1.2.3@sha512:ab",
            "ticket:1234@jira",
            "pwd=/srv/releases/41",
            "reset-password=1.4.0",
        ] {
            assert_eq!(mask_certain_passwords(whole), whole);
        }
    }

    #[test]
    fn credentials_and_queries_go_and_the_rest_stays() {
        for (typed, shown) in [
            (
                "https://u:p@example.com/a?key=k#top",
                "https://example.com/a?***",
            ),
            ("https://u:p/q@example.com/", "https://example.com/"),
            ("https://example.com/@name", "https://example.com/@name"),
            ("https://example.com?to=a@b", "https://example.com?***"),
            ("u:p@example.com/a?key=k", "example.com/a?***"),
            ("git@example.com:site.git", "git@example.com:site.git"),
            ("why?", "why?"),
        ] {
            assert_eq!(mask_url(typed), shown);
        }
        assert_eq!(
            mask_urls_in(
                r#"{"a":"see \"https:\/\/x.test\/?k=1\u0026b=2\"","b":"https:\/\/x.test"}"#
            ),
            r#"{"a":"see \"https://x.test/?***\"","b":"https:\/\/x.test"}"#
        );
    }
}
