//! What a row's status and flags mean: by the queue's `pending` and `posted`, or else by their plain sense.

use super::queue::{Assignments, Format, Queue, leaves, plain};
use super::words;
use crate::time::{self, DateOrder};

/// What one field of a row says about whether to send it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowStatus {
    /// The field does not keep the row back.
    Pending,
    Sent,
    /// The row is kept back on purpose, as a draft is.
    Held,
    /// The status means nothing to kittyclaw, so the row is kept back in doubt.
    Unknown,
}

impl Queue {
    /// These settings, under which only `pending` and `posted` keep a row back. `init` learns what the statuses mean
    /// from the history, and must see every row for that.
    pub(super) fn with_listed_statuses_only(self) -> Self {
        Self {
            has_listed_statuses_only: true,
            ..self
        }
    }

    /// The plain sense of a field's value, where the config has not said which values are pending.
    pub fn usual_status(&self, field: &str, value: &str) -> RowStatus {
        match self.of_field(field, value) {
            RowStatus::Pending => RowStatus::Pending,
            _ if self.is_of_another_network(field) => RowStatus::Pending,
            status => status,
        }
    }

    /// Whether this field is about one network, while the queue marks its own posts in the fields of another. A queue
    /// with a general mark, such as `status`, may be for any network.
    fn is_of_another_network(&self, field: &str) -> bool {
        let Some(network) = words::network_in(field) else {
            return false;
        };
        let is_sent_value =
            |it: &String| it == "*" || words::went_out(it) || words::as_flag(it) == Some(true);
        let listed = self
            .posted
            .iter()
            .filter(|(_, values)| values.iter().any(is_sent_value));
        let marks = self.mark.keys().chain(listed.map(|(name, _)| name));
        let own = Vec::from_iter(marks.filter_map(|mark| words::network_in(mark)));
        !own.is_empty() && !own.contains(&network) && self.marking_field(field).is_none()
    }

    fn of_field(&self, field: &str, value: &str) -> RowStatus {
        if self.has_listed_statuses_only || self.is_pending_field(field) {
            RowStatus::Pending
        } else if words::is_status_field(field)
            || self.pending.is_empty() && words::is_narrow_status_field(field)
        {
            self.of_status(field, value)
        } else if self.needs_approval_in(field) {
            self.of_approval(value)
        } else if let Some(field) = self.marking_field(field) {
            self.of_marking_field(field, value)
        } else if self.pending.is_empty() {
            self.of_any_flag(field, value)
        } else {
            self.of_unmistakable_flag(field, value)
        }
    }

    /// Whether this field may keep its row back by something other than a yes or a no.
    pub fn is_telling_field(&self, field: &str) -> bool {
        words::is_telling_field(field) || self.marking_field(field).is_some()
    }

    /// The fields, or dotted paths, that `posted` and `mark` name.
    pub fn marking_fields(&self) -> impl Iterator<Item = &str> {
        self.posted
            .keys()
            .chain(self.mark.keys())
            .map(String::as_str)
    }

    /// This field as `posted` or `mark` spells it, if either names it.
    fn marking_field(&self, field: &str) -> Option<&str> {
        self.marking_fields()
            .find(|name| name.eq_ignore_ascii_case(field))
    }

    fn is_pending_field(&self, field: &str) -> bool {
        self.pending
            .keys()
            .any(|name| name.eq_ignore_ascii_case(field))
    }

    /// Whether a row that has this field goes out only once the field says yes. A blank there holds the row.
    pub fn needs_approval_in(&self, field: &str) -> bool {
        words::is_approval_field(field)
            && !self.has_listed_statuses_only
            && !self.is_pending_field(field)
            && (!self.has_use_for(field) || self.means_sent(field, "false"))
    }

    fn of_approval(&self, value: &str) -> RowStatus {
        let is_date = || {
            [DateOrder::Mdy, DateOrder::Dmy]
                .into_iter()
                .any(|order| time::parse_ordered(value, self.zone, Some(order)).is_ok())
        };
        if words::gives_approval(value) || is_date() {
            RowStatus::Pending
        } else if words::withholds_approval(value) {
            RowStatus::Held
        } else {
            RowStatus::Unknown
        }
    }

    fn of_status(&self, field: &str, value: &str) -> RowStatus {
        let is_configured = self.pending.keys().any(|name| words::is_status_field(name));
        // Mastodon calls a post's text its status.
        if is_configured || self.reads_post_from(field) || self.reads_inside(field) {
            RowStatus::Pending
        } else {
            self.of_word(field, value)
        }
    }

    fn of_word(&self, field: &str, value: &str) -> RowStatus {
        let is_for_new_rows = || {
            self.new_row
                .iter()
                .any(|(name, new)| name.eq_ignore_ascii_case(field) && plain(new) == value)
        };
        if words::is_waiting(value) {
            RowStatus::Pending
        } else if words::went_out(value) {
            RowStatus::Sent
        } else if words::holds_back(value) {
            RowStatus::Held
        } else if is_for_new_rows() {
            RowStatus::Pending
        } else {
            RowStatus::Unknown
        }
    }

    /// The sense of a value that `posted` does not list, in a field that `posted` or `mark` names.
    fn of_marking_field(&self, field: &str, value: &str) -> RowStatus {
        let listed = self.posted.get(field).map_or(&[][..], Vec::as_slice);
        let lists_flag = |flag| listed.iter().any(|it| words::as_flag(it) == Some(flag));
        let is_flag =
            words::is_sent_field(field) || words::is_hold_field(field) || lists_flag(true);
        // Any other field may be a filter such as a category, or a note that `mark` leaves, so only a known word counts.
        let is_status = field.split('.').any(words::is_status_field)
            || listed.iter().any(|it| words::went_out(it))
            || !listed.is_empty() && self.mark.contains_key(field);
        let is_filter = !is_flag
            && !is_status
            && !listed.is_empty()
            && !listed.iter().any(|it| words::holds_back(it));
        match words::as_flag(value) {
            _ if self.reads_post_from(field) => RowStatus::Pending,
            // The flag is the other way round, as in `posted = { enabled = [false] }`.
            Some(false) if lists_flag(false) => RowStatus::Held,
            Some(true) if lists_flag(false) => RowStatus::Pending,
            Some(true) if words::is_hold_field(field) => RowStatus::Held,
            Some(true) if is_flag => RowStatus::Sent,
            _ => match self.of_word(field, value) {
                RowStatus::Unknown if !is_flag && !is_status => RowStatus::Pending,
                // In a filter, "success" or "book review" may be a topic as well as a status.
                RowStatus::Sent | RowStatus::Held if is_filter && !words::is_shelved(value) => {
                    RowStatus::Unknown
                }
                status => status,
            },
        }
    }

    /// The sense of a flag in a queue that lists `pending`. A row that passes that list may still say `draft: true`.
    fn of_unmistakable_flag(&self, field: &str, value: &str) -> RowStatus {
        // A queue that goes by a flag of its own may share its rows with another, whose mark says nothing of this one.
        let has_own_flag = || !self.pending.keys().all(|it| words::is_status_field(it));
        match words::as_flag(value) {
            Some(true) if !words::is_mark_field(field) => RowStatus::Pending,
            Some(true) if words::is_hold_field(field) => RowStatus::Held,
            Some(true) if !has_own_flag() => RowStatus::Sent,
            Some(false) if words::is_switch(field) => RowStatus::Held,
            _ => RowStatus::Pending,
        }
    }

    fn of_any_flag(&self, field: &str, value: &str) -> RowStatus {
        match words::as_flag(value) {
            Some(true) if words::is_sent_field(field) => RowStatus::Sent,
            Some(true) if words::is_hold_field(field) => RowStatus::Held,
            Some(false) if words::is_switch(field) => RowStatus::Held,
            None if words::is_mark(field, value) && !self.has_use_for(field) => RowStatus::Unknown,
            _ => RowStatus::Pending,
        }
    }

    /// The paths in a row that the config reads a post from.
    fn post_paths(&self) -> impl Iterator<Item = &String> {
        let fields = &self.fields;
        (fields.text.iter()).chain(&fields.planned_for).chain([
            &fields.id,
            &fields.not_before,
            &fields.source_published,
        ])
    }

    /// Those paths, and the ones that the config uses to tell whether a post was sent.
    fn paths(&self) -> impl Iterator<Item = &String> {
        self.post_paths()
            .chain(self.pending.keys())
            .chain(self.posted.keys())
            .chain(self.mark.keys())
    }

    fn reads_post_from(&self, field: &str) -> bool {
        self.post_paths()
            .any(|path| path.eq_ignore_ascii_case(field))
    }

    /// Whether the config names a path within this field, such as `status.name`.
    fn reads_inside(&self, field: &str) -> bool {
        self.paths()
            .filter_map(|path| path.split_once('.'))
            .any(|(head, _)| head.eq_ignore_ascii_case(field))
    }

    fn has_use_for(&self, field: &str) -> bool {
        self.reads_inside(field) || self.paths().any(|path| path.eq_ignore_ascii_case(field))
    }

    /// Whether a row with these values is not pending.
    pub(super) fn is_flagged_by(&self, values: &Assignments) -> bool {
        leaves(values.clone())
            .iter()
            .any(|(f, v)| self.means_sent(f, &plain(v)) || !self.allows(f, &plain(v)))
    }

    /// Whether sending a row of this queue would also remove the row from `other`, or mark it as not pending there.
    pub(super) fn takes_rows_of(&self, other: &Self) -> bool {
        let is_apart = self.pending.iter().any(|(field, values)| {
            !self.mark.contains_key(field)
                && values
                    .iter()
                    .all(|value| value != "*" && !other.allows(field, value))
        });
        let is_list = matches!(Format::of(&self.path), Format::Json | Format::Csv)
            || self.path.ends_with("jsonl")
            || self.path.ends_with("ndjson");
        let removes = self.move_to.is_some() || self.mark.is_empty() && is_list;
        let marks_in_plain_words = self
            .mark
            .iter()
            .any(|(field, value)| other.usual_status(field, &plain(value)) != RowStatus::Pending);
        (&self.path, &self.rows) == (&other.path, &other.rows)
            && self.sent.is_none()
            && !is_apart
            && (removes || other.is_flagged_by(&self.mark) || marks_in_plain_words)
    }

    /// The value in `pending` of which `value` looks like a misspelling.
    pub fn misspelled(&self, field: &str, value: &str) -> Option<&str> {
        let value = value.trim().to_lowercase();
        let is_near = |listed: &&String| {
            let most = listed.len().div_ceil(6);
            let listed = listed.to_lowercase();
            listed.len() > 2
                && listed.chars().next() == value.chars().next()
                && listed.len().abs_diff(value.len()) <= most
                && strsim::osa_distance(&listed, &value) <= most
        };
        self.pending
            .get(field)?
            .iter()
            .find(is_near)
            .map(String::as_str)
    }

    /// Whether `posted` lists this value of a field.
    pub fn means_sent(&self, field: &str, value: &str) -> bool {
        self.posted
            .get(field)
            .is_some_and(|flags| is_listed(flags, value))
    }

    /// Whether `pending` allows this value in a field. An absent field is passed as `""`.
    pub fn allows(&self, field: &str, value: &str) -> bool {
        self.pending
            .get(field)
            .is_none_or(|flags| is_listed(flags, value))
    }
}

/// Whether `value` matches any of `flags`. `"*"` matches any value except false, null or blank, which suits a field
/// such as `posted_at`.
fn is_listed(flags: &[String], value: &str) -> bool {
    // YAML and spreadsheets also spell booleans as "yes" and "no".
    fn truth(text: &str) -> &str {
        [("yes", "true"), ("no", "false")]
            .into_iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(text))
            .map_or(text, |(_, truth)| truth)
    }
    let value = truth(value.trim());
    let is_set = || {
        !["false", "null", ""]
            .iter()
            .any(|unset| unset.eq_ignore_ascii_case(value))
    };
    flags
        .iter()
        .any(|flag| truth(flag).eq_ignore_ascii_case(value) || flag == "*" && is_set())
}
