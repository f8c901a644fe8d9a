//! Sets one field of a row in YAML or TOML. The parsers supply byte positions, and only the bytes of that value change,
//! so comments and layout are preserved. The caller parses the result again to verify it.
//!
//! `toml_edit` would change other bytes: it turns CRLF into LF, regroups dotted keys and adds a final newline.

use std::ops::Range;

use saphyr_parser::{Event, Marker, Parser, ScalarStyle};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use super::yaml;
use crate::config::Format;
use crate::sys::json::quote;

/// A parsed value and its byte range in the text.
struct Node {
    span: Range<usize>,
    shape: Shape,
}

enum Shape {
    Scalar,
    List(Vec<Node>),
    /// A mapping, as each member's name, the byte range of its key, and its value.
    Map(Vec<(String, Range<usize>, Node)>),
}

/// The location of a row within a file.
#[derive(Clone, Copy)]
pub enum RowAt<'a> {
    /// The whole file is a single row.
    Whole,
    /// The row at this index in a list. The string is the queue's `rows` key, if that is set.
    Listed(Option<&'a str>, usize),
}

impl Node {
    fn members(&self) -> &[(String, Range<usize>, Node)] {
        if let Shape::Map(members) = &self.shape {
            members
        } else {
            &[]
        }
    }

    fn member(&self, name: &str) -> Option<&(String, Range<usize>, Node)> {
        self.members()
            .iter()
            .rfind(|(key, ..)| key.eq_ignore_ascii_case(name))
    }

    fn row(&self, at: RowAt<'_>) -> Option<&Self> {
        let RowAt::Listed(key, index) = at else {
            return Some(self);
        };
        let lists = Vec::from_iter(
            self.members()
                .iter()
                .filter(|(.., value)| matches!(value.shape, Shape::List(_))),
        );
        let holder = match (key, &self.shape, &lists[..]) {
            (Some(key), Shape::Map(_), _) => key
                .split('.')
                .try_fold(self, |node, name| Some(&node.member(name)?.2))?,
            (None, _, [(.., only)]) => only,
            _ => self,
        };
        match &holder.shape {
            Shape::List(rows) => rows.get(index),
            _ => holder.members().get(index).map(|(.., row)| row),
        }
    }
}

/// Returns `text` with the row's `field`, which may be a dotted path, set to `value`. `None` if it cannot be set.
pub fn set(
    text: &str,
    format: Format,
    at: RowAt<'_>,
    field: &str,
    value: &Value,
) -> Option<String> {
    let is_toml = format == Format::Toml;
    let root = if is_toml {
        of_toml(
            &DeValue::Table(DeTable::parse(text).ok()?.into_inner()),
            0..0,
        )
    } else {
        of_yaml(text)?
    };
    let mut map = root.row(at)?;
    let mut name = field;
    while let Some(((.., inner), rest)) = name
        .split_once('.')
        .and_then(|(head, rest)| Some((map.member(head)?, rest)))
    {
        map = inner;
        name = rest;
    }
    let splice = |range: Range<usize>, with: &str| {
        Some([text.get(..range.start)?, with, text.get(range.end..)?].concat())
    };
    let spell = |old: &str| {
        if is_toml {
            Some(toml::Value::try_from(value).ok()?.to_string())
        } else {
            Some(spell_in_yaml(value, old))
        }
    };
    match map.member(name) {
        Some((_, key, old)) if old.span.is_empty() => {
            let colon = key.end + text[key.end..].find(':')? + 1;
            splice(colon..colon, &format!(" {}", spell("")?))
        }
        Some((.., old)) => splice(old.span.clone(), &spell(text.get(old.span.clone())?)?),
        None => {
            let key = |name: &str| {
                if name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
                {
                    name.into()
                } else {
                    quote(name)
                }
            };
            let member = if is_toml {
                format!("{} = {}", key(name), spell("")?)
            } else {
                let mut names = name.rsplit('.');
                let leaf = format!("{}: {}", key(names.next()?), spell("")?);
                names.fold(leaf, |inner, name| format!("{}: {{{inner}}}", key(name)))
            };
            let (at, lead) = place_for_member(text, map, is_toml)?;
            splice(
                at..at,
                &if at == 0 {
                    format!("{member}{lead}")
                } else {
                    format!("{lead}{member}")
                },
            )
        }
    }
}

/// The offset at which to insert a new member of `map`, and the separator to put between it and its neighbour.
fn place_for_member(text: &str, map: &Node, is_toml: bool) -> Option<(usize, String)> {
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    // TOML sub-tables with their own headers are ignored, because a plain key must come before them.
    let starts_line = |at: usize| text[..at].rsplit('\n').next().unwrap_or_default();
    let own = map
        .members()
        .iter()
        .filter(|(_, key, _)| !is_toml || !starts_line(key.start).trim_start().starts_with('['));
    let Some((_, key, last)) = own.max_by_key(|(_, key, _)| key.start) else {
        return map.members().is_empty().then(|| (0, line_end.into()));
    };
    if text[map.span.start..].starts_with('{') {
        return Some((last.span.end, ", ".into()));
    }
    let indent = starts_line(key.start).chars().count();
    let end_of_line = |at: usize| at + text[at..].find(['\r', '\n']).unwrap_or(text.len() - at);
    let mut end = end_of_line(if is_toml { last.span.end } else { key.end });
    // A YAML value continues while its lines are indented deeper than its key, or are items of its list.
    let mut at = end;
    let later_lines = if is_toml { "" } else { &text[end..] };
    for line in later_lines.split_inclusive('\n') {
        let depth = line.len() - line.trim_start().len();
        let content = line.trim();
        if !content.is_empty() && (depth > indent || depth == indent && content.starts_with("- ")) {
            end = end_of_line(at);
        } else if !content.is_empty() && !content.starts_with('#') {
            break;
        }
        at += line.len();
    }
    Some((end, format!("{line_end}{}", " ".repeat(indent))))
}

/// Formats `value` as YAML, with the same quoting or boolean style as the `old` value.
fn spell_in_yaml(value: &Value, old: &str) -> String {
    let is_word = |text: &str| {
        text.starts_with(char::is_alphabetic)
            && text
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    match value {
        Value::Bool(flag) if ["yes", "no"].contains(&old) => {
            if *flag { "yes" } else { "no" }.into()
        }
        Value::String(text) if old.starts_with('\'') && !text.contains(['\'', '\n']) => {
            format!("'{text}'")
        }
        Value::String(text)
            if !old.starts_with('"') && is_word(text) && yaml::scalar(text) == quote(text) =>
        {
            text.clone()
        }
        other => other.to_string(),
    }
}

fn of_toml(value: &DeValue<'_>, span: Range<usize>) -> Node {
    let shape = match value {
        DeValue::Array(items) => Shape::List(
            items
                .iter()
                .map(|item| of_toml(item.get_ref(), item.span()))
                .collect(),
        ),
        DeValue::Table(table) => Shape::Map(
            table
                .iter()
                .map(|(key, value)| {
                    (
                        key.get_ref().to_string(),
                        key.span(),
                        of_toml(value.get_ref(), value.span()),
                    )
                })
                .collect(),
        ),
        _ => Shape::Scalar,
    };
    Node { span, shape }
}

/// A YAML scalar in single or double quotes.
static QUOTED: std::sync::LazyLock<regex_lite::Regex> = std::sync::LazyLock::new(|| {
    regex_lite::Regex::new(r#"(?s)^(?:'(?:[^']|'')*'|"(?:[^"\\]|\\.)*")"#)
        .expect("the pattern is valid")
});

/// Parses `text` into a node for its single document, or a list of nodes if there are several documents.
fn of_yaml(text: &str) -> Option<Node> {
    let lines = Vec::from_iter(
        [0].into_iter()
            .chain(text.match_indices('\n').map(|(at, _)| at + 1)),
    );
    let offset = |marker: Marker| {
        let start = lines
            .get(marker.line().saturating_sub(1))
            .copied()
            .unwrap_or(text.len());
        text[start..]
            .char_indices()
            .nth(marker.col())
            .map_or(text.len(), |(at, _)| start + at)
    };
    // The stack of open collections. Each has its start offset, whether it is a mapping, and its items so far.
    let mut open = vec![(0, false, Vec::<(String, Node)>::new())];
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        let start = offset(span.start);
        let end = offset(span.end);
        let item = match event {
            Event::Scalar(value, style, ..) => {
                let written = text.get(start..end).unwrap_or_default();
                let len = match style {
                    ScalarStyle::Plain
                        if !written.starts_with(&*value) && yaml::scalar(&value) == "null"
                            || value.is_empty() && style == ScalarStyle::Plain =>
                    {
                        0
                    }
                    // The parser's span may run on into a comment.
                    ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => {
                        QUOTED.find(written)?.end()
                    }
                    _ => written.trim_end().len(),
                };
                (
                    value.into_owned(),
                    Node {
                        span: start..start + len,
                        shape: Shape::Scalar,
                    },
                )
            }
            Event::Alias(_) => (
                String::new(),
                Node {
                    span: start..end,
                    shape: Shape::Scalar,
                },
            ),
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                open.push((start, matches!(event, Event::MappingStart(..)), Vec::new()));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let (start, is_mapping, items) = open.pop()?;
                let mut items = items.into_iter();
                let shape = if is_mapping {
                    Shape::Map(
                        std::iter::from_fn(|| items.next().zip(items.next()))
                            .map(|((name, key), (_, value))| (name, key.span, value))
                            .collect(),
                    )
                } else {
                    Shape::List(items.map(|(_, item)| item).collect())
                };
                (
                    String::new(),
                    Node {
                        span: start..end,
                        shape,
                    },
                )
            }
            _ => continue,
        };
        open.last_mut()?.2.push(item);
    }
    let mut documents = Vec::from_iter(
        open.pop()?
            .2
            .into_iter()
            .map(|(_, node)| node)
            .filter(|node| !matches!(node.shape, Shape::Scalar)),
    );
    match documents.len() {
        0 => Some(Node {
            span: 0..0,
            shape: Shape::Map(Vec::new()),
        }),
        1 => documents.pop(),
        _ => Some(Node {
            span: 0..0,
            shape: Shape::List(documents),
        }),
    }
}
