//! Taking secrets out of text: a URL's credentials and query, and the values of variables.

const MASK: &str = "?***";

/// In a variable's name, each of these suggests a secret.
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
/// Masking a shorter value would garble the text, and hide little.
const SHORTEST_SECRET: usize = 4;

/// The values of the variables in `named`, and of those whose names suggest a secret. Each line of a
/// value counts by itself too.
pub fn in_environment(named: &[&str]) -> Vec<String> {
    let is_secret = |name: &str| {
        let upper = name
            .to_uppercase()
            .replace("AUTHOR_", "")
            .replace("_PATH", "");
        named.contains(&name) || SECRET_WORDS.iter().any(|word| upper.contains(word))
    };
    let values = std::env::vars_os().filter(|(name, _)| is_secret(&name.to_string_lossy()));
    let lines = values.flat_map(|(_, value)| {
        Vec::from_iter(
            value
                .to_string_lossy()
                .lines()
                .map(|line| line.trim().to_owned()),
        )
    });
    lines
        .filter(|line| line.len() >= SHORTEST_SECRET && !["true", "false"].contains(&line.as_str()))
        .collect()
}

/// `text` with `***` in the place of each of `values`, even where two overlap.
pub fn mask_values(text: &str, values: &[String]) -> String {
    let hits = values
        .iter()
        .filter(|value| !value.is_empty())
        .flat_map(|value| text.match_indices(value.as_str()));
    let mut hits: Vec<_> = hits
        .map(|(start, value)| (start, start + value.len()))
        .collect();
    hits.sort_unstable();
    let (mut masked, mut done) = (String::new(), 0);
    for (start, end) in hits {
        if start >= done {
            masked.extend([&text[done..start], "***"]);
        }
        done = done.max(end);
    }
    masked + &text[done..]
}

/// `text` without a user name, password or query. Anything else stays as it was typed.
pub fn mask_url(text: &str) -> String {
    let (scheme, rest) = match text.split_once("://") {
        Some((scheme, rest)) => (format!("{scheme}://"), rest),
        None => (String::new(), text),
    };
    let is_url = url::Url::parse(text).is_ok_and(|url| url.has_host());
    // A password with a `/` in it is no URL to a parser, yet still a password to a reader.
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
