//! How long a post is, as each service counts.

use linkify::{LinkFinder, LinkKind};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::UnicodeEmoji;
use unicode_segmentation::UnicodeSegmentation;

use crate::config::{Count, Queue};

/// Bluesky allows ten bytes for each of its 300 graphemes.
const BYTES_PER_GRAPHEME: usize = 10;
const LEAST_BYTE_LIMIT: usize = 3000;
/// The length that X and Mastodon count for a link, whatever its real length.
const LINK: usize = 23;

/// A description of how `text` exceeds the queue's length limit. `None` if the text fits.
pub(in crate::queue) fn excess(text: &str, queue: &Queue) -> Option<String> {
    let of_network = |network: &crate::config::Network| {
        Some(format!(
            "for {}, {}",
            network.name,
            own_excess(text, &queue.on(network))?
        ))
    };
    if queue.targets.is_empty() {
        own_excess(text, queue)
    } else {
        queue.targets.iter().find_map(of_network)
    }
}

fn own_excess(text: &str, queue: &Queue) -> Option<String> {
    let over = |length: usize, unit, most| {
        (length > most).then(|| format!("{length} {unit}, and the limit is {most}"))
    };
    let most = queue.longest();
    match queue.count {
        Count::X => over(on_x(text), "characters as X counts them", most),
        Count::Mastodon => over(
            on_mastodon(text),
            "characters as Mastodon counts them",
            most,
        ),
        // The remaining units never count more than the bytes, so a text that fits in bytes fits in any of them.
        _ if text.len() <= most => None,
        Count::Bytes => over(text.len(), "bytes", most),
        Count::Utf16 => over(text.encode_utf16().count(), "UTF-16 units", most),
        Count::Graphemes => over(text.graphemes(true).count(), "graphemes", most).or_else(|| {
            over(
                text.len(),
                "bytes",
                most.saturating_mul(BYTES_PER_GRAPHEME)
                    .max(LEAST_BYTE_LIMIT),
            )
        }),
    }
}

/// The length of `text` on X, by the weights of twitter-text version 3. An emoji counts as two, and so does any
/// character outside the narrow scripts and common punctuation.
fn on_x(text: &str) -> usize {
    let weight = |c| match c {
        '\0'..='\u{10ff}'
        | '\u{2000}'..='\u{200d}'
        | '\u{2010}'..='\u{201f}'
        | '\u{2032}'..='\u{2037}' => 1,
        _ => 2,
    };
    let is_sequence = |cluster: &str| {
        let mut chars = cluster.chars();
        // A digit is an emoji only in a keycap sequence, and a sequence cannot end with a zero-width joiner.
        chars.next().is_some_and(|first| {
            first.is_emoji_char() && (!first.is_ascii() || cluster.ends_with('\u{20e3}'))
        }) && !chars.as_str().is_empty()
            && !cluster.ends_with('\u{200d}')
            && chars.all(UnicodeEmoji::is_emoji_char_or_emoji_component)
    };
    let of_cluster = |cluster: &str| {
        if is_sequence(cluster) {
            2
        } else {
            cluster.chars().map(weight).sum()
        }
    };
    with_links(&text.nfc().collect::<String>(), false, |prose| {
        prose.graphemes(true).map(of_cluster).sum()
    })
}

/// The length of `text` on Mastodon, which counts graphemes but not the server name in a mention.
fn on_mastodon(text: &str) -> usize {
    let server = |word: &str| {
        let (user, rest) = word
            .trim_start_matches(['(', '"'])
            .strip_prefix('@')?
            .split_once('@')?;
        let host = rest
            .split(|c: char| !c.is_alphanumeric() && !".-".contains(c))
            .next()?;
        (!user.is_empty()).then(|| 1 + host.trim_end_matches(['.', '-']).graphemes(true).count())
    };
    with_links(text, true, |prose| {
        prose.graphemes(true).count() - prose.split_whitespace().filter_map(server).sum::<usize>()
    })
}

/// The length of `text`, with each link counted as `LINK` and the text between links measured by `prose`.
fn with_links(text: &str, needs_scheme: bool, prose: impl Fn(&str) -> usize) -> usize {
    let is_link = |found: &str| {
        let with_scheme = found.split_once("://");
        let host = with_scheme
            .map_or(found, |(_, rest)| rest)
            .split(['/', ':', '?', '#'])
            .next()
            .unwrap_or_default();
        let is_web = with_scheme.map_or(!needs_scheme && !host.contains('@'), |(scheme, _)| {
            ["http", "https"].contains(&&*scheme.to_lowercase())
        });
        is_web
            && host
                .rsplit_once('.')
                .is_some_and(|(_, top)| tld::exist(&top.to_lowercase()))
    };
    let mut finder = LinkFinder::new();
    finder
        .kinds(&[LinkKind::Url])
        .url_must_have_scheme(needs_scheme);
    // On Mastodon only white space ends a link. On X so does any letter that is neither Latin nor Cyrillic.
    let ends_link = |c: char| {
        c.is_whitespace()
            || !needs_scheme
                && !c.is_ascii()
                && !matches!(c, '\u{c0}'..='\u{24f}' | '\u{400}'..='\u{52f}' | '\u{1e00}'..='\u{1eff}')
    };
    let links = text
        .split(ends_link)
        .flat_map(|word| finder.links(word))
        .map(|link| link.as_str())
        .filter(|link| is_link(link));
    let mut length = 0;
    let mut measured = 0;
    for link in links.map(|link| crate::sys::json::span(text, link)) {
        length += prose(&text[measured..link.start]) + LINK;
        measured = link.end;
    }
    length + prose(&text[measured..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x_weighs_wide_characters_emoji_and_links() {
        for (text, length) in [
            ("cafe\u{301} — “ok”", 11),
            ("あいう…", 8),
            ("👨‍👩‍👧‍👦🇯🇵👍🏽1️⃣", 8),
            ("see https://example.com/a/very/long/path/indeed.", 28),
            ("see example.com, not Node.js", 40),
            ("詳細https://example.com/aです", 31),
            ("me@example.com", 14),
            ("https://example.com/a\u{3000}記事です#AI", 36),
            ("https://example.com/a記事です#AI", 34),
        ] {
            assert_eq!(on_x(text), length, "{text}");
        }
    }

    #[test]
    fn mastodon_counts_no_server_name_and_no_bare_domain() {
        for (text, length) in [
            ("@ann@example.social, hi 👨‍👩‍👧‍👦", 10),
            ("example.com https://a.org", 35),
        ] {
            assert_eq!(on_mastodon(text), length, "{text}");
        }
    }
}
