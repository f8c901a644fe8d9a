//! The TOML reader's complaints, in the words of the manual.

use crate::sys::text::excerpt;

/// The reader's names for Rust's types, and what a config's author calls them.
const TYPES: &[(&str, &str)] = &[
    ("a nonzero u32", "a whole number from 1 up"),
    ("usize", "a whole number"),
    ("u8", "a whole number from 0 to 255"),
    ("u16", "a whole number"),
    ("u32", "a whole number"),
    ("u64", "a whole number"),
    ("f64", "a number"),
    ("a sequence", "a list"),
    ("a map", "a table"),
    ("a boolean", "true or false"),
    ("string or table", "a string"),
];

/// The reader's message, with the value left out where its type is wrong, since a value may be a secret.
pub(super) fn in_plain_words(message: &str) -> String {
    let complaint = message.strip_prefix("invalid ");
    let expected = complaint.and_then(|it| Some(it.rsplit_once("expected ")?.1));
    let Some(expected) = expected.or(message.strip_prefix("wanted ")) else {
        return message
            .replace("unknown field", "unknown key")
            .replace("missing field", "missing key")
            .replace("unknown variant", "unknown value");
    };
    let expected = match TYPES.iter().find(|(name, _)| *name == expected) {
        Some((_, words)) => words,
        None if expected.starts_with("struct ") => "a table",
        None => expected,
    };
    format!("expected {expected}")
}

/// The line of `text` that has the mistake at `offset`, without its values, since one may be a secret. In an inline
/// table, the key of the wrong value is shown too.
pub(super) fn keys_at(text: &str, offset: usize) -> Option<String> {
    let before = text.get(..offset)?;
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next()?;
    let Some((key, _)) = line.split_once('=') else {
        return Some(excerpt(line, 80));
    };
    let mut shown = format!("{}= …", excerpt(key, 80));
    if let Some(rest) = before[start..].trim_end().strip_suffix('=')
        && let Some((_, inner)) = rest.rsplit_once(['{', ','])
    {
        shown += &format!(" {} = …", excerpt(inner.trim(), 40));
    }
    Some(shown)
}
