//! The one error type: what happened, where, and what to do next.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Either "could not do it" or, with a `refusal`, "will not do it".
#[derive(Debug, Clone)]
pub struct Error {
    /// The stable name that scripts match on.
    pub refusal: Option<&'static str>,
    pub message: String,
    pub details: Vec<String>,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            refusal: None,
            message: message.into(),
            details: Vec::new(),
            hint: None,
        }
    }

    pub fn refused(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            refusal: Some(reason),
            ..Self::new(message)
        }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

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

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

pub trait Context<T> {
    /// Turns a library's error into ours, after a description of the attempt.
    fn context<S: Display>(self, what: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context<S: Display>(self, what: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{}: {cause}", what())))
    }
}
