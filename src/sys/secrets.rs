//! Taking out of a URL the two parts that hold keys: its credentials and its query.

const MASK: &str = "?***";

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
