//! What the words in a row's flags and statuses usually mean.

const SENT: &[&str] = &[
    "posted",
    "sent",
    "published",
    "done",
    "used",
    "tweeted",
    "tooted",
    "success",
    "completed",
    "complete",
    "投稿済み",
    "投稿済",
    "済",
];
const DROPPED: &[&str] = &[
    "failed",
    "error",
    "expired",
    "skipped",
    "skip",
    "cancelled",
    "canceled",
    "rejected",
    "deleted",
    "archived",
    "draft",
    "hold",
    "onhold",
    "paused",
    "disabled",
];

const STATUS_FIELDS: &[&str] = &[
    "status",
    "state",
    "post_status",
    "poststatus",
    "post status",
    "publish_status",
    "publishstatus",
    "publish status",
    "approval_status",
    "approvalstatus",
    "approval status",
    "ステータス",
    "状態",
];
/// The fields in which any value is likely to be someone's mark against sending. `published` is not among them, since
/// it often holds the date of the article that a post links to.
const MARK_FIELDS: &[&str] = &[
    "posted",
    "posted_at",
    "postedat",
    "posted at",
    "posted_on",
    "postedon",
    "posted on",
    "sent",
    "sent_at",
    "sentat",
    "sent at",
    "sent_on",
    "senton",
    "sent on",
    "tweeted",
    "tweeted_at",
    "tweetedat",
    "tooted",
    "done",
    "draft",
    "skip",
    "hold",
    "cancelled",
    "canceled",
];
const APPROVAL_FIELDS: &[&str] = &["approved", "is_approved", "ready", "is_ready"];
const SWITCHES: &[&str] = &["enabled", "active"];
const APPROVALS: &[&str] = &["approved", "ready"];
/// The ways to say yes, besides those of [`as_flag`]. An `x` is not among them, since it may be a cross.
const TICKS: &[&str] = &["ok", "✓", "✔", "✔\u{fe0f}", "✅", "☑", "☑\u{fe0f}"];
const WAITING: &[&str] = &[
    "",
    "pending",
    "queued",
    "scheduled",
    "waiting",
    "new",
    "unposted",
    "unsent",
    "notposted",
    "notsent",
    "未投稿",
];
/// The statuses of a row that a person is still working on, or that another job is sending.
const IN_PROGRESS: &[&str] = &[
    "idea",
    "wip",
    "review",
    "inreview",
    "needsreview",
    "inprogress",
    "processing",
    "publishing",
    "posting",
    "sending",
    "下書き",
];

/// Normalises a name to lower case without separators, so that `posted_at` and `postedAt` compare equal.
pub fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-', ' '], "")
}

fn is_among(words: &[&str], word: &str) -> bool {
    words.contains(&plain(word).trim_start_matches("is"))
}

/// Whether a flag of this name, or a status of this value, says that the post went out.
pub fn went_out(word: &str) -> bool {
    is_among(SENT, word)
}

/// Whether a flag name or status value says that the row was never posted and must not be.
pub fn is_shelved(word: &str) -> bool {
    is_among(DROPPED, word)
}

/// Whether a field of this name holds a row's status.
pub fn is_status_field(name: &str) -> bool {
    is_named(STATUS_FIELDS, name)
}

/// Whether a field of this name is one that people tick, or fill in with a date or a link, to keep a row from going out.
pub fn is_mark_field(name: &str) -> bool {
    is_named(MARK_FIELDS, name)
}

/// Whether this field's value is such a mark. `posted: pending` is none, but `hold: pending` is one.
pub fn is_mark(field: &str, value: &str) -> bool {
    is_mark_field(field) && !value.is_empty() && (is_shelved(field) || !is_waiting(value))
}

/// This runs on every field of every row, so it does not allocate as [`plain`] does.
fn is_named(names: &[&str], name: &str) -> bool {
    let name = name.trim();
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether a flag of this name turns its row on and off.
pub fn is_switch(name: &str) -> bool {
    is_among(SWITCHES, name)
}

/// Whether a flag of this name, or a status of this value, says that someone has approved the row.
pub fn is_approval(word: &str) -> bool {
    is_among(APPROVALS, word)
}

/// Whether a field of this name says whether someone has approved the row.
pub fn is_approval_field(name: &str) -> bool {
    is_named(APPROVAL_FIELDS, name)
}

/// Whether this value, in a field such as `approved`, is a plain yes.
pub fn gives_approval(value: &str) -> bool {
    as_flag(value) == Some(true) || is_approval(value) || is_among(TICKS, value)
}

/// Whether this value, in a field such as `approved`, says that approval has not been given.
pub fn withholds_approval(value: &str) -> bool {
    as_flag(value) == Some(false)
        || is_among(WAITING, value)
        || is_in_progress(value)
        || is_shelved(value)
}

/// Whether a status of this value plainly says that the row is waiting to be sent.
pub fn is_waiting(value: &str) -> bool {
    is_among(WAITING, value) || is_approval(value) || as_flag(value) == Some(false)
}

/// Whether a status of this value says that the row is in someone else's hands.
pub fn is_in_progress(value: &str) -> bool {
    is_among(IN_PROGRESS, value)
}

/// The yes or no that `value` spells, in JSON, YAML or a spreadsheet.
pub fn as_flag(value: &str) -> Option<bool> {
    let is_any = |spellings: [&str; 4]| {
        spellings
            .iter()
            .any(|word| word.eq_ignore_ascii_case(value.trim()))
    };
    if is_any(["true", "yes", "y", "1"]) {
        Some(true)
    } else if is_any(["false", "no", "n", "0"]) {
        Some(false)
    } else {
        None
    }
}
