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
    "poststatus",
    "publishstatus",
    "approvalstatus",
    "ステータス",
    "状態",
];
/// The statuses of one step or one network. Each may belong to another queue that shares the file.
const NARROW_STATUS_FIELDS: &[&str] = &[
    "reviewstatus",
    "tweetstatus",
    "tootstatus",
    "sendstatus",
    "postingstatus",
    "publishingstatus",
    "publicationstatus",
    "poststate",
];
/// The fields in which any value is likely to be someone's mark that the row was sent. `published` is not among them,
/// since it often holds the date of the article that a post links to.
const SENT_FIELDS: &[&str] = &[
    "posted",
    "postedat",
    "postedon",
    "sent",
    "sentat",
    "senton",
    "tweeted",
    "tweetedat",
    "tooted",
    "done",
];
/// The fields in which any value is likely to be someone's mark against sending.
const HOLD_FIELDS: &[&str] = &["draft", "skip", "hold", "onhold", "cancelled", "canceled"];
/// For each network, the words by which a field's name says that the field is about it.
const NETWORKS: &[&[&str]] = &[
    &["twitter", "tweet"],
    &["mastodon", "toot"],
    &["bluesky", "bsky"],
    &["linkedin"],
    &["facebook"],
    &["instagram"],
    &["telegram"],
    &["discord"],
];
/// The words that may stand before a field's name without changing its sense, as in `already_posted`.
const PREFIXES: &[&str] = &["is", "was", "already"];
/// The length in bytes that no known name of a field exceeds, with its prefix.
const LONGEST_NAME: usize = 32;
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
    "drafting",
    "notyet",
    "notready",
    "notapproved",
    "unapproved",
    "unreviewed",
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
    is_named(&[STATUS_FIELDS], name)
}

/// Whether a field of this name holds the status of one step or one network, as `review_status` does.
pub fn is_narrow_status_field(name: &str) -> bool {
    is_named(&[NARROW_STATUS_FIELDS], name)
}

/// The network that a field's name ties the field to, such as `twitter` for `tweeted_at`.
pub fn network_in(name: &str) -> Option<&'static str> {
    let name = plain(name);
    let is_named = |words: &&&[&str]| words.iter().any(|word| name.contains(word));
    NETWORKS.iter().find(is_named).map(|words| words[0])
}

/// Whether a field of this name may keep its row back by something other than a yes or a no.
pub fn is_telling_field(name: &str) -> bool {
    is_named(
        &[
            STATUS_FIELDS,
            NARROW_STATUS_FIELDS,
            SENT_FIELDS,
            HOLD_FIELDS,
            APPROVALS,
        ],
        name,
    )
}

/// Whether a yes in a field of this name keeps back a row that has not been posted.
pub fn is_hold_field(name: &str) -> bool {
    is_named(&[HOLD_FIELDS, DROPPED], name)
}

/// Whether a yes in a field of this name says that the post went out.
pub fn is_sent_field(name: &str) -> bool {
    is_named(&[SENT_FIELDS, SENT], name)
}

/// Whether a field of this name is one that people tick, or fill in with a date or a link, to keep a row from going out.
pub fn is_mark_field(name: &str) -> bool {
    is_named(&[SENT_FIELDS, HOLD_FIELDS], name)
}

/// Whether this field's value is such a mark. `posted: pending` is none, but `hold: pending` is one.
pub fn is_mark(field: &str, value: &str) -> bool {
    is_mark_field(field) && !value.is_empty() && (is_hold_field(field) || !is_waiting(value))
}

/// Whether a field's name is in one of `lists`, apart from its case, separators, question mark and prefix. This runs on
/// every field of every row, so it does not allocate as [`plain`] does.
fn is_named(lists: &[&[&str]], name: &str) -> bool {
    let mut letters = [0; LONGEST_NAME];
    let mut length = 0;
    for byte in name.bytes() {
        if matches!(byte, b'_' | b'-' | b' ' | b'\t' | b'?') {
            continue;
        }
        if length == LONGEST_NAME {
            return false;
        }
        letters[length] = byte.to_ascii_lowercase();
        length += 1;
    }
    let name = &letters[..length];
    let name = PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix.as_bytes()))
        .unwrap_or(name);
    lists
        .iter()
        .any(|list| list.iter().any(|known| known.as_bytes() == name))
}

/// Whether a flag of this name turns its row on and off.
pub fn is_switch(name: &str) -> bool {
    is_named(&[SWITCHES], name)
}

/// Whether a flag of this name, or a status of this value, says that someone has approved the row.
pub fn is_approval(word: &str) -> bool {
    is_among(APPROVALS, word)
}

/// Whether a field of this name says whether someone has approved the row.
pub fn is_approval_field(name: &str) -> bool {
    is_named(&[APPROVALS], name)
}

/// Whether this value, in a field such as `approved`, is a plain yes.
pub fn gives_approval(value: &str) -> bool {
    as_flag(value) == Some(true) || is_approval(value) || is_among(TICKS, value)
}

/// Whether this value, in a field such as `approved`, says that approval has not been given.
pub fn withholds_approval(value: &str) -> bool {
    as_flag(value) == Some(false) || is_among(WAITING, value) || holds_back(value)
}

/// Whether the plain sense of a status is that its row must not go out.
pub fn holds_back(status: &str) -> bool {
    is_shelved(status) || is_in_progress(status)
}

/// Whether a status of this value plainly says that the row is waiting to be sent.
pub fn is_waiting(value: &str) -> bool {
    is_among(WAITING, value) || is_approval(value) || as_flag(value) == Some(false)
}

/// Whether a status of this value says that the row is in someone else's hands, as `needs_edit` does. One such as
/// `needs_posting` does not.
pub fn is_in_progress(value: &str) -> bool {
    let word = plain(value);
    is_among(IN_PROGRESS, value)
        || word.starts_with("needs") && !word.contains("post")
        || word.ends_with("review") && word != "preview"
        || word.ends_with("approval")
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
