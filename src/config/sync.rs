//! The `sync` keys: how clones share one journal.

use serde::Deserialize;

use crate::git::{DEFAULT_REF, is_ref_name};
use crate::time::Span;

/// The remote through which the journal is shared, and the settings for syncing with it.
#[derive(Debug, Clone)]
pub struct Syncing {
    /// A remote's name, a URL or a path.
    pub remote: String,
    /// The full name of the journal's ref on the remote.
    pub reference: String,
    pub timeout: Option<Span>,
    /// The value of `sync_create`, if the file sets it. `required` is the same for `sync_required`.
    pub create: Option<bool>,
    pub required: Option<bool>,
}

impl Syncing {
    /// The default settings for syncing through `remote`.
    pub fn through(remote: &str) -> Self {
        Self {
            remote: remote.into(),
            reference: DEFAULT_REF.into(),
            timeout: None,
            create: None,
            required: None,
        }
    }

    /// Whether a missing ref counts as an empty journal. Otherwise the ref may have been deleted, so no
    /// claim is allowed.
    pub fn may_create(&self) -> bool {
        self.create.unwrap_or(false)
    }

    /// Whether even a person's `run` or `queue next` stops when the remote cannot be reached.
    pub fn is_required(&self) -> bool {
        self.required.unwrap_or(true)
    }
}

/// The value of `sync`: a remote, or `None` for `false`.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct RemoteName(pub Option<String>);

impl TryFrom<serde_json::Value> for RemoteName {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value {
            serde_json::Value::String(remote) => Ok(Self(Some(remote))),
            serde_json::Value::Bool(false) => Ok(Self(None)),
            _ => Err("expected a git remote, such as \"origin\", or false"),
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
        if is_ref_name(&name) {
            Ok(Self(name))
        } else {
            Err(format!(
                "{name:?} is not the full name of a ref; write it as \"refs/heads/journal\""
            ))
        }
    }
}
