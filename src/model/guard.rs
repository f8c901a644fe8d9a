//! Authors, signatures, freezes and seals: the records that protect a repository from its own callers.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{ChannelName, NotifierName, QueueName, RecordId};
use crate::time::Instant;

/// The self-reported author of a record, and where it was written. None of this is verified.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    pub actor: Option<String>,
    pub host: Option<String>,
    /// The URL of the CI job's page.
    pub job_url: Option<String>,
}

/// Formats as `ann on web-1`, followed by the job's URL if there is one.
impl Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.actor.as_deref().unwrap_or("someone"))?;
        self.host
            .iter()
            .try_for_each(|host| write!(f, " on {host}"))?;
        self.job_url
            .iter()
            .try_for_each(|url| write!(f, " ({url})"))
    }
}

/// A valid signature on a record. The fold decides whether its key is trusted.
#[derive(Debug, Clone)]
pub struct Endorsement {
    pub key: String,
    /// The hash of the signed content, which is the same in a copy of the record.
    pub content: RecordId,
}

/// The start or the early end of a period in which nothing is to be deployed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Freeze {
    /// The frozen channel; `None` for all channels.
    pub channel: Option<ChannelName>,
    /// When the freeze ends. `None` makes this a record that lifts freezes.
    pub until: Option<Instant>,
    /// The ids of the freezes that this record lifts. If the key is absent, it lifts all that sort before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends: Option<Vec<RecordId>>,
    pub message: Option<String>,
    /// Who wrote the record. The key is written as part of every record's [`Author`], so this field is only read.
    #[serde(skip_serializing)]
    pub actor: Option<String>,
}

/// A record that seals or unseals the guards.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum SealChange {
    Sealed {
        rules: SealedRules,
        /// The keys to trust, in addition to the signer's key and the keys of the previous seal.
        #[serde(default)]
        trust: Vec<String>,
        /// The latest write time among the records that the signer had. A record written after this time is under this
        /// seal, wherever it sorts.
        horizon: Instant,
    },
    Unsealed,
}

/// The part of a config that a seal covers. Any setting that can hold a secret is stored only as a digest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SealedRules {
    /// The salt of each digest, so that a precomputed table of likely texts cannot reverse a digest.
    pub salt: String,
    pub channels: BTreeMap<ChannelName, SealedChannel>,
    pub queues: BTreeMap<QueueName, String>,
    pub notifiers: BTreeMap<NotifierName, String>,
    pub sync: Option<String>,
    /// The digest of the other top-level keys, if any differs from its default.
    pub others: Option<String>,
    /// Whether the seal covers every setting. A partial seal leaves out some, including many of a queue's.
    #[serde(rename = "complete")]
    pub is_complete: bool,
}

/// One channel under a seal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SealedChannel {
    /// The keys of the channel's table that differ from the defaults, and that hold no secret.
    pub settings: BTreeMap<String, serde_json::Value>,
    pub command: Option<String>,
    /// The digest of the channel's probes, `verify` and `deps`.
    pub checks: String,
}

impl SealedRules {
    /// The names of the config sections in which `self` and `other` differ.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        fn differing<N: Ord + Display, T: PartialEq>(
            section: &str,
            one: &BTreeMap<N, T>,
            other: &BTreeMap<N, T>,
        ) -> Vec<String> {
            let names = std::collections::BTreeSet::from_iter(one.keys().chain(other.keys()));
            names
                .into_iter()
                .filter(|name| one.get(name) != other.get(name))
                .map(|name| format!("[{section}.{name}]"))
                .collect()
        }
        let sync = Vec::from_iter(
            (self.sync != other.sync || self.others != other.others).then(|| "`sync`".into()),
        );
        let channels = differing("channel", &self.channels, &other.channels);
        let queues = differing("queue", &self.queues, &other.queues);
        [
            sync,
            channels,
            queues,
            differing("notify", &self.notifiers, &other.notifiers),
        ]
        .concat()
    }
}
