//! The `sync` keys: how clones share one journal.

use serde::Deserialize;

use crate::git::{DEFAULT_REF, is_ref_name};
use crate::time::Span;

/// Where the journal is shared, and on what terms.
#[derive(Debug, Clone)]
pub struct Syncing {
    /// A remote's name, a URL or a path.
    pub remote: String,
    /// The full name of the ref on it.
    pub reference: String,
    pub timeout: Option<Span>,
    /// Whether any command may create the ref, and not only `journal sync`.
    pub may_create: bool,
    /// Whether even a person's `run` or `queue next` stops when the remote cannot be reached.
    pub required: bool,
}

impl Syncing {
    /// The defaults, with this remote.
    pub fn through(remote: &str) -> Self {
        Self {
            remote: remote.into(),
            reference: DEFAULT_REF.into(),
            timeout: None,
            may_create: true,
            required: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct RefName(pub String);

impl Default for RefName {
    fn default() -> Self {
        Self(DEFAULT_REF.into())
    }
}

impl TryFrom<String> for RefName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match is_ref_name(&name) {
            true => Ok(Self(name)),
            false => Err(format!(
                "{name:?} is not the full name of a ref; write it as \"refs/heads/ledger\""
            )),
        }
    }
}
