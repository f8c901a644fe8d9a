//! The one error type: what happened, where, and what to do next.

use std::fmt::{self, Display};

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Either "could not do it" or, with a `refusal`, "will not do it".
#[derive(Debug, Clone)]
pub struct Error {
    /// The stable name that scripts match on.
    pub refusal: Option<Refusal>,
    /// Whether the refusal ends with time, so that nobody need do anything.
    pub is_wait: bool,
    /// Whether `--override` would lift the refusal.
    pub may_override: bool,
    /// When the refusal ends, if that is known.
    pub available_at: Option<chrono::DateTime<chrono::Utc>>,
    pub message: String,
    pub details: Vec<String>,
    /// Whether the details only quote the line of a file that the message is about.
    pub quotes_source: bool,
    pub hint: Option<String>,
}

/// Why a command will not do what it was asked. Scripts match on these names, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    // Of any effect.
    Damaged,
    ClockSkew,
    Unsealed,
    // Of whatever would loosen a guard.
    Sealed,
    // Of a run.
    Running,
    OutcomeUnknown,
    Blocked,
    BackingOff,
    Stopped,
    Frozen,
    WrongBranch,
    Dirty,
    OverBudget,
    Outdated,
    RolledBack,
    NotPromoted,
    Irreversible,
    // Of a receipt, its consumption, or an acknowledgement.
    FutureTime,
    AlreadySucceeded,
    NoReceipt,
    NotSuccessful,
    AlreadyConsumed,
    StaleContext,
    Resolved,
    // Of a change to a queue.
    ReadOnly,
    NotSwapped,
    PartlySent,
    Parse,
    Alternation,
    StaleTimely,
    Duplicate,
    DuplicateId,
    Length,
    MissingMedia,
    SameSlot,
    OffSlot,
    Placeholder,
    Drift,
    WillExpire,
    // Of setting up.
    Exists,
    HookExists,
    GlobalHooks,
    GeneratedHooks,
}

impl Error {
    /// A failure to do something.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            refusal: None,
            is_wait: false,
            may_override: false,
            available_at: None,
            message: message.into(),
            details: Vec::new(),
            quotes_source: false,
            hint: None,
        }
    }

    /// A decision not to do something.
    pub fn refused(reason: Refusal, message: impl Into<String>) -> Self {
        Self {
            refusal: Some(reason),
            is_wait: matches!(
                reason,
                Refusal::Running | Refusal::BackingOff | Refusal::Frozen
            ),
            ..Self::new(message)
        }
    }

    /// Adds what the reader can do about it.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    /// Says when a refusal ends.
    pub fn until(self, time: impl Into<chrono::DateTime<chrono::Utc>>) -> Self {
        Self {
            available_at: Some(time.into()),
            ..self
        }
    }

    /// Adds lines to show under the message.
    pub fn details(self, details: impl IntoIterator<Item = String>) -> Self {
        Self {
            details: details.into_iter().collect(),
            ..self
        }
    }

    /// Puts what was being done in front of the cause.
    pub fn within(self, what: impl Display) -> Self {
        Self {
            message: format!("{what}: {}", self.message),
            ..self
        }
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::new(message)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Converts other libraries' errors.
pub trait Context<T> {
    /// Turns a library's error into ours, after a description of the attempt.
    fn context<S: Display>(self, what: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context<S: Display>(self, what: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{}: {}", what(), in_words(&cause))))
    }
}

/// A library's error for people, without the number that the standard library adds to the system's own words.
pub fn in_words(cause: &dyn Display) -> String {
    let text = cause.to_string();
    match text.split_once(" (os error ") {
        Some((words, rest)) => format!(
            "{words}{}",
            rest.split_once(')').map_or("", |(_, after)| after)
        ),
        None => text,
    }
}
