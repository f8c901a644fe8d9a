//! The keys of the config file. They are read from the manual's page, which a test compares with the parser.

use serde::Serialize;

use crate::sys::terminal::{Text, Tone};

const PAGE: &str = include_str!("../../../docs/config.md");

/// One row of the page's tables.
#[derive(Serialize)]
pub struct ConfigKey {
    /// The heading of the key's table, such as `[channel.NAME]`.
    table: &'static str,
    key: String,
    default: String,
    meaning: String,
}

pub fn all() -> Vec<ConfigKey> {
    let mut keys = Vec::new();
    let mut table = "";
    for line in PAGE.lines() {
        if let Some(heading) = line.strip_prefix("## ") {
            table = heading;
        } else if let ["", key, default, meaning, ""] =
            Vec::from_iter(line.split('|').map(str::trim))[..]
            && key.starts_with('`')
        {
            keys.push(ConfigKey {
                table,
                key: key.replace('`', ""),
                default: default.replace('`', ""),
                meaning: without_links(meaning),
            });
        }
    }
    keys
}

pub fn listing() -> Text {
    let mut text = Text::default();
    for keys in all().chunk_by(|one, next| one.table == next.table) {
        text = text.tagged(Tone::Strong, keys[0].table, "");
        for ConfigKey {
            key,
            default,
            meaning,
            ..
        } in keys
        {
            let default = if default.is_empty() {
                String::new()
            } else {
                format!(" [default: {default}]")
            };
            text = text
                .line(format!("  {key}{default}"))
                .line(format!("      {meaning}"));
        }
        text = text.line("");
    }
    text
}

/// Markdown with each link replaced by its text.
fn without_links(markdown: &str) -> String {
    let link = regex_lite::Regex::new(r"\[([^\]]*)\]\([^)]*\)").expect("the pattern is valid");
    link.replace_all(markdown, "$1").into_owned()
}
