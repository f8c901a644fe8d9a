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
