//! The order in which ready rows go out.

use std::cmp::Ordering;

use crate::config::{OrderBy, Queue, Undated};
use crate::queue::Post;
use crate::sys::json::Object;
use crate::time;

/// A row's value in a field that the queue is ordered by. Numbers and times sort before text.
#[derive(Debug, Clone, PartialEq, PartialOrd)]
pub(in crate::queue) enum SortValue {
    Number(f64),
    Text(String),
}

/// The row's value for each key of the queue's `order` that is a field.
pub(in crate::queue) fn values(row: &Object<'_>, queue: &Queue) -> Box<[Option<SortValue>]> {
    let read = |field: &str| {
        let text = row.text(field)?;
        let number = text
            .trim()
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite());
        let number =
            number.or_else(|| Some(time::parse(&text, queue.zone).ok()?.instant.unix() as f64));
        Some(number.map_or_else(
            || SortValue::Text(text.trim().to_lowercase()),
            SortValue::Number,
        ))
    };
    let fields = queue.order.iter().filter_map(|key| match &key.by {
        OrderBy::Field(name) => Some(name),
        OrderBy::Label | OrderBy::File => None,
    });
    fields.map(|field| read(field)).collect()
}

/// Compares two ready rows by send order. Each row comes with its index in the file.
pub(in crate::queue) fn compare(
    queue: &Queue,
    (i, one): (usize, &Post),
    (j, other): (usize, &Post),
) -> Ordering {
    let is_last = |post: &Post| queue.undated == Undated::Last && post.label.is_none();
    let mut values = one.sort_values.iter().zip(&other.sort_values);
    let by_keys = queue.order.iter().map(|key| {
        let ascending = match &key.by {
            OrderBy::Label => one.due().cmp(&other.due()),
            OrderBy::File => i.cmp(&j),
            OrderBy::Field(_) => match values.next() {
                Some((Some(a), Some(b))) => a.partial_cmp(b).unwrap_or(Ordering::Equal),
                // A row that lacks the field goes last, in either direction.
                Some((a, b)) => return a.is_none().cmp(&b.is_none()),
                None => Ordering::Equal,
            },
        };
        if key.is_descending {
            ascending.reverse()
        } else {
            ascending
        }
    });
    let mut orderings = [is_last(one).cmp(&is_last(other))]
        .into_iter()
        .chain(by_keys);
    orderings
        .find(|ordering| ordering.is_ne())
        .unwrap_or(i.cmp(&j))
}
