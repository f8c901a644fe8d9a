//! Keeping users' text literal on a service that renders Markdown.

use linkify::{LinkFinder, LinkKind, Span};

/// The characters that could start markup from inside a link.
const MARKUP_IN_LINKS: &str = "\\*`|[]<>";

/// Whether a service notifies the person whom an `@name` names.
#[derive(Clone, Copy, PartialEq)]
pub enum Mentions {
    Notify,
    TurnedOff,
}

/// Escapes `text` so that Markdown renders it literally and an `@name` mentions nobody. A web link is percent-encoded
/// instead, because a backslash would become part of its address.
pub fn literal(text: &str, mentions: Mentions) -> String {
    let part = |span: Span<'_>| match span.as_str() {
        link if span.kind().is_some() && link.to_ascii_lowercase().starts_with("http") => {
            encoded(link, mentions)
        }
        prose => escaped(prose),
    };
    let mut finder = LinkFinder::new();
    finder.kinds(&[LinkKind::Url]);
    finder.spans(text).map(part).collect()
}

fn encoded(link: &str, mentions: Mentions) -> String {
    let mut plain = String::with_capacity(link.len());
    for c in link.chars() {
        if MARKUP_IN_LINKS.contains(c) || c == '@' && mentions == Mentions::Notify {
            plain.push_str(percent_encoding::percent_encode_byte(c as u8));
        } else {
            plain.push(c);
        }
    }
    plain
}

fn escaped(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\\' | '*' | '_' | '~' | '`' | '|' | '[' | ']' | '<' | '>' | '#' | '&' => {
                plain.extend(['\\', c])
            }
            '@' => plain.extend(['@', '\u{200b}']),
            _ => plain.push(c),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_keeps_its_address_and_starts_no_markup() {
        use Mentions::{Notify, TurnedOff};
        #[rustfmt::skip]
        let table = [
            ("https://x.test/@my_bot/7",   TurnedOff, "https://x.test/@my_bot/7"),
            ("https://x.test/@my_bot/7",   Notify,    "https://x.test/%40my_bot/7"),
            ("HTTPS://x.test/a_(b)",       Notify,    "HTTPS://x.test/a_(b)"),
            ("https://x.test/?a[]=1&b=2",  Notify,    "https://x.test/?a%5B%5D=1&b=2"),
            ("https://x.test/[a](b)",      TurnedOff, "https://x.test/%5Ba%5D(b)"),
            ("[a](https://x.test/b_c)",    TurnedOff, r"\[a\](https://x.test/b_c)"),
            ("@here *https://x.test/*",    TurnedOff, "@\u{200b}here \\*https://x.test/\\*"),
        ];
        for (text, mentions, expected) in table {
            assert_eq!(literal(text, mentions), expected);
        }
    }
}
