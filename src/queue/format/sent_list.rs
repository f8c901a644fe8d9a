//! The second file in which some bots list what they have sent.

use foldhash::HashSet;

use super::{json::lines, to_json};
use crate::config::{Format, SentList};
use crate::queue::{Post, Unreadable};
use crate::sys::json::{self, Object};
use crate::sys::text::{NOT_UTF8, decode};

/// The entries of such a file. Each is a row's id, its file's name, or its whole text.
#[derive(Debug, Default)]
pub struct SentIds(HashSet<String>);

impl SentIds {
    /// Reads a list or an object's keys or, from any file but JSON, YAML and TOML, an entry a line.
    /// An entry that is an object is known by `id_field`.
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
        let id_of = |entry: &str| {
            let id = match entry.starts_with('{') {
                true => Object::parse(entry).ok().and_then(|entry| {
                    [id_field, "id", "file", "text"]
                        .iter()
                        .find_map(|field| entry.text(field))
                }),
                false => json::scalar(entry),
            };
            id.map(|id| id.trim().to_owned())
                .ok_or_else(|| wrong(format!("an entry has no `{id_field}`")))
        };
        if text.trim().is_empty()
            || matches!(Format::of(&list.path), Format::JsonLines | Format::Csv)
        {
            let of_line = |line: &str| {
                if line.starts_with('{') {
                    id_of(line)
                } else {
                    Ok(line.into())
                }
            };
            return lines(&text)
                .into_iter()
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

    /// A bot may list a post's file with its folder.
    fn of(entries: Vec<String>) -> Self {
        let names = entries
            .iter()
            .filter_map(|entry| Some(entry.rsplit_once('/')?.1.to_owned()));
        let names: Vec<_> = names.filter(|name| super::folder::is_post(name)).collect();
        Self(entries.into_iter().chain(names).collect())
    }

    /// Whether nothing is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the post, which may have a `file` of its own, is listed.
    pub fn lists(&self, post: &Post, file: Option<&str>) -> bool {
        [&post.id, post.text.trim()]
            .into_iter()
            .chain(file)
            .any(|entry| self.0.contains(entry))
    }
}
