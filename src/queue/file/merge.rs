//! Merging two versions of a queue row by row, where git's merge of their lines would conflict.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Queue;
use crate::queue::Document;
use crate::queue::format::{Edits, object};
use crate::queue::rules::sending::sent::SAME_TEXT;
use crate::sys::json::Object;

/// A row's id, and the number of earlier rows with the same id.
type RowKey<'a> = (&'a str, usize);

/// The three-way merge of `ours` and `theirs` from `base`. `None` if the changes conflict or cannot be merged safely.
pub fn merge(
    base: &Document,
    ours: &Document,
    theirs: &Document,
    queue: &Queue,
) -> Option<Document> {
    let versions = [base, ours, theirs];
    if versions
        .iter()
        .any(|it| it.lossy || it.bad_rows().next().is_some())
    {
        return None;
    }
    // The result keeps one side's order, comments and header, so the other side must have left those alone.
    let has_only_rows_changed = |side: &Document| {
        let old = keys(base);
        let new = keys(side);
        let in_old = BTreeSet::from_iter(&old);
        let in_new = BTreeSet::from_iter(&new);
        frame(side, queue) == frame(base, queue)
            && new
                .iter()
                .filter(|it| in_old.contains(it))
                .eq(old.iter().filter(|it| in_new.contains(it)))
    };
    let (kept, other) = [(ours, theirs), (theirs, ours)]
        .into_iter()
        .find(|(_, other)| has_only_rows_changed(other))?;
    let [old_rows, kept_rows, other_rows] =
        [base, kept, other].map(|it| BTreeMap::from_iter(keys(it).into_iter().zip(0..)));

    // Editing the text of a row without an id looks the same as removing one row and adding another.
    let may_have_edited = |side: &Document, rows: &BTreeMap<_, usize>| {
        let lacks_id = |index: usize| side.rows[index].post().is_some_and(|post| !post.has_id);
        rows.iter()
            .any(|(key, index)| !old_rows.contains_key(key) && lacks_id(*index))
    };
    for [(side, rows), (rival, rival_rows)] in [
        [(kept, &kept_rows), (other, &other_rows)],
        [(other, &other_rows), (kept, &kept_rows)],
    ] {
        let is_touched = |key, index: usize| {
            rival_rows
                .get(key)
                .is_none_or(|there| rival.source(*there) != base.source(index))
        };
        if may_have_edited(side, rows)
            && old_rows
                .iter()
                .any(|(key, index)| !rows.contains_key(key) && is_touched(key, *index))
        {
            return None;
        }
    }

    let mut edits = Edits::default();
    for key in keys(other).into_iter().chain(
        keys(base)
            .into_iter()
            .filter(|key| !other_rows.contains_key(key)),
    ) {
        let row = |document, rows: &BTreeMap<_, usize>| {
            rows.get(&key).map(|index| Version {
                document,
                index: *index,
            })
        };
        let merged = merge_row(
            row(base, &old_rows),
            row(kept, &kept_rows),
            row(other, &other_rows),
        )?;
        match kept_rows.get(&key) {
            Some(index) if merged.as_deref() != Some(kept.source(*index)) => {
                edits.rows.insert(*index, merged);
            }
            Some(_) => {}
            None => edits.appended.extend(merged),
        }
    }
    kept.edited(&edits, queue).ok()
}

fn keys(document: &Document) -> Vec<RowKey<'_>> {
    let mut seen = BTreeMap::<&str, usize>::new();
    document
        .rows
        .iter()
        .map(|row| {
            (
                row.id(),
                *seen
                    .entry(row.id())
                    .and_modify(|count| *count += 1)
                    .or_default(),
            )
        })
        .collect()
}

/// The file's text with all rows removed, such as its header and comments.
fn frame(document: &Document, queue: &Queue) -> Option<String> {
    let edits = Edits {
        rows: (0..document.rows.len())
            .map(|index| (index, None))
            .collect(),
        ..Edits::default()
    };
    Some(
        document
            .edited(&edits, queue)
            .ok()?
            .file_text()
            .trim_end()
            .into(),
    )
}

/// One version of one row.
#[derive(Clone, Copy)]
struct Version<'a> {
    document: &'a Document,
    index: usize,
}

impl<'a> Version<'a> {
    fn source(self) -> &'a str {
        self.document.source(self.index)
    }

    fn is_pending(self) -> bool {
        self.document.rows[self.index].post().is_some()
    }

    /// Whether this version's text has been changed so much that it no longer resembles the text of `old`.
    fn rewrites(self, old: Self) -> bool {
        let [new, old] = [self, old].map(|it| it.document.rows[it.index].post());
        new.zip(old).is_some_and(|(new, old)| {
            new.text != old.text && !new.shingles().resembles(old.shingles(), SAME_TEXT)
        })
    }

    /// Whether this version is news that was swapped in for `old`, which makes it a different post.
    fn replaces(self, old: Self) -> bool {
        let [new, old] = [self, old].map(|it| it.document.rows[it.index].post());
        new.zip(old)
            .is_some_and(|(new, old)| new.source != old.source && new.text != old.text)
    }
}

/// The merged row's JSON. `Some(None)` means that the row is removed, and `None` that the versions conflict.
fn merge_row(
    old: Option<Version<'_>>,
    one: Option<Version<'_>>,
    other: Option<Version<'_>>,
) -> Option<Option<String>> {
    let is_over = |row: Option<Version<'_>>| row.is_none_or(|row| !row.is_pending());
    let news = [(one, other), (other, one)]
        .into_iter()
        .find(|(row, rival)| {
            is_over(*rival) && row.zip(old).is_some_and(|(row, old)| row.replaces(old))
        });
    Some(match (old, one, other, news) {
        // One side swapped in news, and the other sent or dropped the displaced post. The news is still unsent.
        (.., Some((news, _))) => news.map(|row| row.source().into()),
        // One side sent or dropped a post that the other side rewrote, which is a conflict.
        (Some(old), ..)
            if (is_over(one) || is_over(other))
                && one.into_iter().chain(other).any(|row| row.rewrites(old)) =>
        {
            return None;
        }
        (_, Some(one), Some(other), _) => Some(merge_fields(
            old.map_or("{}", Version::source),
            one.source(),
            other.source(),
        )?),
        (Some(_), ..) => None,
        (None, one, other, _) => one.or(other).map(|row| row.source().into()),
    })
}

fn merge_fields(old: &str, one: &str, other: &str) -> Option<String> {
    let mut merged = one.to_owned();
    let old = Object::parse(old).ok()?;
    let one = Object::parse(one).ok()?;
    let other = Object::parse(other).ok()?;
    for name in BTreeSet::from_iter(
        old.members
            .iter()
            .chain(&other.members)
            .map(|member| &*member.name),
    ) {
        let [before, ours, theirs] = [&old, &one, &other].map(|row| {
            row.get(name)
                .and_then(|raw| serde_json::from_str::<serde_json::Value>(raw).ok())
        });
        if theirs != before && theirs != ours {
            if ours != before {
                return None;
            }
            merged = other
                .get(name)
                .map_or_else(
                    || object::remove(&merged, name),
                    |value| object::set(&merged, name, value),
                )
                .ok()?;
        }
    }
    Some(merged)
}
