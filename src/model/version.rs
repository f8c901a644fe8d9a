//! Comparing the versions that receipts are bound to.

use crate::time::{self, Form, UTC};

/// Whether two versions are equal. Two date-times compare as instants, to the nanosecond. A date-time with no offset is
/// read as UTC, since a database may return a timestamp without its `Z`. Anything else compares as text.
pub fn same_version(one: &str, other: &str) -> bool {
    let instant = |text| {
        time::parse(text, UTC)
            .ok()
            .filter(|read| read.form == Form::DateTime)
            .map(|read| read.instant)
    };
    one == other || instant(one).is_some_and(|one| Some(one) == instant(other))
}
