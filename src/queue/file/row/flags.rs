//! Whether a row's status or flags keep it from being sent.

use super::Flagged;
use crate::config::{Queue, RowStatus, words};
use crate::sys::json::{self, Object};
use crate::sys::text::excerpt;

/// The row as one that is not pending, if its fields say so.
pub(super) fn flagged(row: &Object<'_>, id: &str, queue: &Queue) -> Option<Flagged> {
    let (was_sent, unknown_status) = by_posted(row, queue)
        .map(|was_sent| (was_sent, None))
        .or_else(|| by_pending(row, queue))
        .or_else(|| by_plain_sense(row, queue))?;
    Some(Flagged {
        id: id.into(),
        was_sent,
        unknown_status,
    })
}

/// Whether the row was posted, as opposed to shelved. `None` if it has no value that `posted` lists.
fn by_posted(row: &Object<'_>, queue: &Queue) -> Option<bool> {
    let mut listed = queue
        .posted
        .keys()
        .filter_map(|field| Some((field, row.text(field)?)))
        .filter(|(field, value)| queue.means_sent(field, value))
        .peekable();
    listed.peek()?;
    Some(!listed.any(|(field, value)| words::is_shelved(field) || words::is_shelved(&value)))
}

/// For a row that lacks a value which `pending` needs: whether it was posted, and a sentence if that looks like a slip.
fn by_pending(row: &Object<'_>, queue: &Queue) -> Option<(bool, Option<String>)> {
    let (field, value) = queue
        .pending
        .keys()
        .map(|field| (field, row.text(field).unwrap_or_default()))
        .find(|(field, value)| !queue.allows(field, value))?;
    let is_marked = queue
        .mark
        .get(field)
        .is_some_and(|mark| mark.as_str() == Some(&value));
    if is_marked || words::went_out(field) || words::went_out(&value) {
        return Some((true, None));
    }
    let slip = queue
        .misspelled(field, &value)
        .map(|meant| format!("`{field}` is {value:?} and not {meant:?}"));
    Some((false, slip))
}

/// As [`by_pending`], for the values of which the config says nothing.
fn by_plain_sense(row: &Object<'_>, queue: &Queue) -> Option<(bool, Option<String>)> {
    let members = row
        .members
        .iter()
        .map(|member| (&*member.name, member.value));
    let nested = queue
        .marking_fields()
        .filter(|path| path.contains('.'))
        .filter_map(|path| Some((path, row.get(path)?)));
    members.chain(nested).find_map(|(field, source)| {
        let value = if queue.is_telling_field(field) {
            match json::scalar(source) {
                Some(value) => value,
                // Airtable and Notion export a choice as a list or an object.
                None if json::is_set(source) => source.into(),
                None => "".into(),
            }
        } else if source.len() <= 16 {
            // Any other field counts only as a yes or a no, and decoding every text would slow down a large queue.
            json::scalar(source).filter(|value| words::as_flag(value).is_some())?
        } else {
            return None;
        };
        match queue.usual_status(field, value.trim()) {
            RowStatus::Pending => None,
            RowStatus::Sent => Some((true, None)),
            RowStatus::Held => Some((false, None)),
            RowStatus::Unknown => {
                let value = excerpt(&value, 40);
                Some((
                    false,
                    Some(format!(
                        "`{field}` is {value:?}, which is not known to mean pending"
                    )),
                ))
            }
        }
    })
}
