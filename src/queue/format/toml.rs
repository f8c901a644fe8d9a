//! Converts TOML to JSON. The TOML parser has its own nesting limit, which is lower than kittyclaw's.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Aligned;
use crate::sys::json::quote;
use crate::sys::rows::{Unreadable, check_size};
use crate::sys::text::{LineCounter, line_at};

/// Converts `text` to JSON. Line numbers are preserved for the top-level list named `rows`, or else for the first list.
pub(super) fn to_json(text: &str, rows: Option<&str>) -> Result<String, Unreadable> {
    let table = DeTable::parse(text).map_err(|error| Unreadable {
        line: line_at(text, error.span().map_or(0, |span| span.start)),
        cause: format!("not valid TOML ({})", error.message().trim_end()),
    })?;
    let mut out = Aligned::new();
    let mut lines = LineCounter::new(text);
    let mut members: Vec<_> = table.get_ref().iter().collect();
    members
        .sort_by_key(|(key, value)| (Some(&**key.get_ref()) != rows, !value.get_ref().is_array()));
    write_table(members, &mut out, &mut lines);
    check_size(out.json.len(), 1)?;
    Ok(out.json)
}

fn write_table<'a, K: AsRef<str> + 'a>(
    members: impl IntoIterator<Item = (&'a Spanned<K>, &'a Spanned<DeValue<'a>>)>,
    out: &mut Aligned,
    lines: &mut LineCounter<'_>,
) {
    out.json.push('{');
    for (n, (key, value)) in members.into_iter().enumerate() {
        out.json.extend([
            if n > 0 { "," } else { "" },
            &quote(key.get_ref().as_ref()),
            ":",
        ]);
        write(value.get_ref(), out, lines);
    }
    out.json.push('}');
}

fn write<'a>(value: &'a DeValue<'a>, out: &mut Aligned, lines: &mut LineCounter<'_>) {
    let number = |text: String| {
        text.parse::<serde_json::Number>()
            .map_or_else(|_| quote(&text), |_| text.clone())
    };
    match value {
        DeValue::String(text) => out.json += &quote(&text.replace("\r\n", "\n")),
        DeValue::Integer(integer) => out.json += &number(integer.to_string()),
        DeValue::Float(float) => out.json += &number(float.to_string()),
        DeValue::Boolean(flag) => out.json += &flag.to_string(),
        DeValue::Datetime(time) => out.json += &quote(&time.to_string()),
        DeValue::Table(table) => write_table(table, out, lines),
        DeValue::Array(items) => {
            out.json.push('[');
            for (n, item) in items.iter().enumerate() {
                if n > 0 {
                    out.json.push(',');
                }
                out.move_to(lines.at(item.span().start));
                write(item.get_ref(), out, lines);
            }
            out.json.push(']');
        }
    }
}
