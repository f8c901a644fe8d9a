//! The TOML reader's complaints, in the words of the manual.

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
    let Some((_, expected)) = complaint.and_then(|it| it.rsplit_once("expected ")) else {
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
