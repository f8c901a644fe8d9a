//! The second file in which some bots list what they have sent.

use foldhash::HashSet;
use unicode_normalization::UnicodeNormalization;

use crate::config::words::{plain, went_out};
use crate::config::{Format, SentList};
use crate::queue::format::json::lines;
use crate::queue::format::{folder, to_json};
use crate::queue::{Post, Unreadable};
use crate::sys::json::{self, Object};
use crate::sys::table;
use crate::sys::text::{NOT_UTF8, decode};

/// The entries of a list of sent posts. Each entry is a row's id, its file name, or its whole text.
#[derive(Debug, Default)]
pub struct SentIds(HashSet<String>);

impl SentIds {
    /// Reads the entries from a list, an object's keys or a table's column, or one per line from any other file. An
    /// entry that is an object is identified by `id_field`.
    pub fn parse(bytes: &[u8], list: &SentList, id_field: &str) -> Result<Self, Unreadable> {
        let blame = |Unreadable { line, cause }| Unreadable {
            line: 1,
            cause: format!("its list of sent ids, {}:{line}: {cause}", list.path),
        };
        let wrong = |cause: String| blame(Unreadable { line: 1, cause });
        let text = decode(bytes).map_err(|line| {
            blame(Unreadable {
                line,
                cause: NOT_UTF8.into(),
            })
        })?;
        let fields = [id_field, "id", "file", "text"];
        if Format::of(&list.path) == Format::Csv {
            return column(&text, &fields).map(Self::of).map_err(blame);
        }
        let id_of = |entry: &str| {
            let id = if entry.starts_with('{') {
                Object::parse(entry)
                    .ok()
                    .and_then(|entry| fields.iter().find_map(|field| entry.text(field)))
            } else {
                json::scalar(entry)
            };
            id.map(|id| id.trim().to_owned())
                .ok_or_else(|| wrong(format!("an entry has no `{id_field}`")))
        };
        if text.trim().is_empty() || Format::of(&list.path) == Format::JsonLines {
            let of_line = |line: &str| {
                if line.starts_with('{') {
                    id_of(line)
                } else {
                    Ok(line.into())
                }
            };
            return lines(&text)
                .map(of_line)
                .collect::<Result<_, _>>()
                .map(Self::of);
        }
        let whole = to_json(&text, &list.path).map_err(blame)?;
        let holder = match &list.key {
            Some(key) => Object::parse(&whole)
                .map_err(wrong)?
                .get(key)
                .ok_or_else(|| wrong(format!("no `{key}` at the top level")))?,
            None => &whole,
        };
        match json::elements(holder) {
            Ok(entries) => entries
                .into_iter()
                .map(id_of)
                .collect::<Result<_, _>>()
                .map(Self::of),
            Err(_) => {
                let object = Object::parse(holder)
                    .map_err(|_| wrong("it is neither a list nor an object".into()))?;
                let wrapped = object.members.iter().find(|member| {
                    member.value.starts_with(['[', '{']) && names_a_list(&member.name)
                });
                if list.key.is_none()
                    && let Some(member) = wrapped
                {
                    return Err(wrong(format!(
                        "the list seems to be under {0:?}; give `sent` the key = {0:?}",
                        member.name
                    )));
                }
                Ok(Self::of(
                    object
                        .members
                        .into_iter()
                        .map(|member| member.name.into_owned())
                        .collect(),
                ))
            }
        }
    }

    /// Builds the set, adding variants of each entry: a bot may list a post's file with its folder, and a spreadsheet
    /// may save the id 7 as `7.0`.
    fn of(entries: Vec<String>) -> Self {
        let names = entries
            .iter()
            .filter_map(|entry| Some(entry.rsplit_once('/')?.1.to_owned()));
        let names: Vec<_> = names.filter(|name| folder::is_post(name)).collect();
        let whole = |entry: &String| {
            let (number, zeros) = entry.split_once('.')?;
            (number.parse::<u64>().is_ok() && zeros.bytes().all(|digit| digit == b'0'))
                .then(|| number.to_owned())
        };
        let numbers: Vec<_> = entries.iter().filter_map(whole).collect();
        Self(
            entries
                .into_iter()
                .chain(names)
                .chain(numbers)
                .map(|entry| entry.nfc().collect())
                .collect(),
        )
    }

    /// Whether nothing is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the post is listed by its id, its text or, in a folder queue, the name of its `file`.
    pub fn lists(&self, post: &Post, file: Option<&str>) -> bool {
        [&post.id, post.text.trim()]
            .into_iter()
            .chain(file)
            .any(|entry| self.0.contains(&entry.nfc().collect::<String>()))
    }
}

/// Whether a member's name, such as `posted_ids`, suggests that the member holds the list instead of being an entry.
fn names_a_list(name: &str) -> bool {
    let name = plain(name);
    ["", "ids", "files", "posts", "items"]
        .iter()
        .filter_map(|ending| name.strip_suffix(ending))
        .any(|stem| stem.is_empty() || went_out(stem))
}

/// The cells of the column headed by the first of `fields` that is present, or else of the table's only column.
fn column(text: &str, fields: &[&str]) -> Result<Vec<String>, Unreadable> {
    let rows = table::rows(text, &["1".into()])?;
    let rows: Vec<_> = rows
        .iter()
        .filter_map(|row| Object::parse(row.json.as_ref().ok()?).ok())
        .collect();
    let headed = |field: &&str| {
        let mut cells = rows
            .iter()
            .take(table::HEADER_SEARCH_ROWS)
            .flat_map(|row| &row.members);
        cells.find(|cell| json::scalar(cell.value).is_some_and(|text| plain(&text) == plain(field)))
    };
    let is_narrow = || {
        rows.iter()
            .flat_map(|row| &row.members)
            .all(|cell| cell.name == "1")
    };
    let number = match fields.iter().find_map(headed) {
        Some(cell) => &*cell.name,
        None if is_narrow() => "1",
        None => {
            return Err(Unreadable {
                line: 1,
                cause: format!("it has several columns, and none is headed `{}`", fields[0]),
            });
        }
    };
    Ok(rows
        .iter()
        .filter_map(|row| Some(row.text(number)?.trim().to_owned()))
        .collect())
}
