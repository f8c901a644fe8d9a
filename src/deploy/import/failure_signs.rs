//! Signs that an imported log entry was not a success. Any sign prevents the entry from being assumed successful.

use crate::sys::json::{self, Object};
use crate::sys::text::excerpt;

/// Field names whose value says whether the deploy succeeded. All field names here are compared as [`plain_name`]
/// normalises them.
const VERDICTS: &[&str] = &[
    "ok",
    "success",
    "succeeded",
    "successful",
    "passed",
    "deployed",
    "healthy",
    "completed",
    "done",
];
const OUTCOMES: &[&str] = &["status", "result", "outcome", "conclusion", "state"];
const EXIT_CODES: &[&str] = &["exit", "exitcode", "exitstatus", "returncode", "retcode"];
const TROUBLES: &[&str] = &[
    "err",
    "exception",
    "abort",
    "cancel",
    "timedout",
    "skip",
    "rollback",
    "rolledback",
    "dryrun",
    "fail",
];
/// Field names that describe what was deployed. A word such as "error" in their values says nothing about the outcome.
const DESCRIPTIONS: &[&str] = &[
    "commit", "branch", "ref", "tag", "title", "subject", "url", "path", "file", "author",
];

/// The statuses that count as good, along with `VERDICTS`. This is an allowlist, because bad statuses
/// cannot all be listed.
const GOOD_STATUSES: &[&str] = &[
    "",
    "true",
    "yes",
    "y",
    "okay",
    "pass",
    "complete",
    "finished",
    "live",
    "active",
    "ready",
    "green",
    "good",
    "published",
    "released",
    "shipped",
];
/// The only phrases that suggest failure anywhere in a sentence. "error" is not among them, because "fix the error
/// page" may describe a successful deploy.
const PHRASES: &[&str] = &[
    "failed",
    "failure",
    "aborted",
    "cancelled",
    "canceled",
    "crashed",
    "unsuccessful",
    "timed out",
    "rolled back",
];
/// Words that suggest failure when they begin a value, as in `ERROR: no space left` and `"level": "fatal"`.
const OPENINGS: &[&str] = &[
    "error", "err", "fatal", "fail", "panic", "timeout", "rollback",
];

/// The first field, at any depth, that suggests failure, with its value.
pub fn in_fields(object: &Object<'_>) -> Option<String> {
    object
        .members
        .iter()
        .find_map(|member| in_value(&member.name, member.value))
}

fn in_value(name: &str, value: &str) -> Option<String> {
    let key = plain_name(name);
    let text = json::scalar(value).map(|text| text.trim().to_lowercase());
    let is_trouble = TROUBLES.iter().any(|word| key.starts_with(word))
        || ["error", "errors", "failed", "failures"]
            .iter()
            .any(|word| key.ends_with(word));
    let is_outcome = OUTCOMES.iter().any(|word| key.ends_with(word));
    // `commit_status` and `refresh_error` start with a description prefix (`commit`, `ref`), but report an outcome.
    if !is_trouble && !is_outcome && DESCRIPTIONS.iter().any(|word| key.starts_with(word)) {
        return None;
    }
    let is_omen = match text.as_deref() {
        text if is_trouble => json::is_set(value) && !text.is_some_and(is_no),
        Some(text) => scalar_suggests_failure(&key, text),
        None if value.starts_with('{') => return in_fields(&Object::parse(value).ok()?),
        None => {
            return json::elements(value)
                .ok()?
                .into_iter()
                .find_map(|element| in_value(name, element));
        }
    };
    is_omen.then(|| format!("`{}` is {}", excerpt(name, 40), excerpt(value, 40)))
}

fn scalar_suggests_failure(key: &str, text: &str) -> bool {
    let number = text.parse::<i64>().ok();
    // A name such as `webhook` ends in `ok`, but is not a verdict.
    let is_verdict = VERDICTS.iter().any(|word| key.ends_with(word)) && !key.ends_with("ook");
    if is_verdict {
        is_no(text) || is_bad_status(text) && !is_figure(text)
    } else if key == "timeout" {
        // A `timeout` value other than `true` is the configured limit, not a report of a timeout.
        text == "true"
    } else if is_exit_code(key) {
        !["0", ""].contains(&text)
    } else if OUTCOMES.iter().any(|word| key.ends_with(word))
        || ["code", "statuscode", "httpcode"].contains(&key) && number.is_some()
    {
        is_bad_status(text)
    } else {
        let words = words(text);
        has_phrase(&words)
            || OPENINGS
                .iter()
                .any(|word| text.contains(&format!(" {word}:")))
            || has_bad_exit(&words)
            || words.first().is_some_and(|first| OPENINGS.contains(first))
            || !text.contains(' ') && words.last().is_some_and(|last| OPENINGS.contains(last))
    }
}

/// Whether a lower-case status rules out assuming success. A number is read as an exit code or an HTTP status.
pub fn is_bad_status(status: &str) -> bool {
    match status.parse::<i64>() {
        Ok(code) => code != 0 && !(200..400).contains(&code),
        Err(_) => !VERDICTS.contains(&status) && !GOOD_STATUSES.contains(&status),
    }
}

/// Whether `text` looks like a count, a time, a version or a commit id, none of which says anything about the outcome.
fn is_figure(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
        && text
            .chars()
            .all(|c| c.is_ascii_hexdigit() || "-+:./ tvz".contains(c))
}

/// Whether a field name denotes an exit code. `rc` must be the whole name, because many words end in those letters.
fn is_exit_code(key: &str) -> bool {
    key == "rc" || EXIT_CODES.iter().any(|name| key.ends_with(name))
}

/// Whether the words report a non-zero exit code, as in `exit=1`, `rc 2` and `exited with code 3`.
fn has_bad_exit(words: &[&str]) -> bool {
    let telling = words
        .iter()
        .filter(|word| !["with", "code", "status"].contains(word));
    telling.clone().zip(telling.skip(1)).any(|(name, value)| {
        (*name == "exited" || is_exit_code(&plain_name(name)))
            && value.parse::<u32>().is_ok_and(|code| code != 0)
    })
}

/// Describes the word or exit code that suggests failure in a line of plain text. A word inside a longer name, as in
/// `fix-failed-login`, does not count.
pub fn in_text(line: &str) -> Option<String> {
    let line = line.to_lowercase();
    let words: Vec<_> = line
        .split_whitespace()
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
        .flat_map(|word| word.split('='))
        .collect();
    let sentence = format!(" {} ", words.join(" "));
    PHRASES
        .iter()
        .chain(OPENINGS)
        .find(|phrase| sentence.contains(&format!(" {phrase} ")))
        .map(|phrase| format!("it says \"{phrase}\""))
        .or_else(|| has_bad_exit(&words).then(|| "it gives an exit code other than 0".into()))
}

/// A field's name in lower case, with only its letters.
pub fn plain_name(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphabetic)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

fn is_no(text: &str) -> bool {
    ["false", "no", "n", "0", "none", "null", "nil", "-"].contains(&text)
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect()
}

/// Whether the words contain any of `PHRASES`. "0 failed" does not count, because it reports success.
fn has_phrase(words: &[&str]) -> bool {
    let sentence = format!(" {} ", words.join(" ")).replace(" 0 failed ", " ");
    PHRASES
        .iter()
        .any(|phrase| sentence.contains(&format!(" {phrase} ")))
}
