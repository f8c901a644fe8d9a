//! The records that say who wrote something, and that guard a repository against its own callers.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::{ChannelName, NotifierName, QueueName, RecordId};
use crate::time::Instant;

/// Who says that they wrote a record, and where. Nothing proves it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    pub actor: Option<String>,
    pub host: Option<String>,
    /// The page of the CI job.
    pub job_url: Option<String>,
}

/// `ann on web-1`, with the job's link if there is one.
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

/// A true signature on a record. Whether its key is trusted is for the fold to say.
#[derive(Debug, Clone)]
pub struct Endorsement {
    pub key: String,
    /// The hash of what was signed, which a copy shares.
    pub content: RecordId,
}

/// The start or the early end of a time in which nothing is to be deployed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Freeze {
    /// Absent for every channel.
    pub channel: Option<ChannelName>,
    /// Null lifts the freezes.
    pub until: Option<Instant>,
    /// The freezes that it lifts. Without this key, those are all that sort before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends: Option<Vec<RecordId>>,
    pub message: Option<String>,
    /// It is written as every record's is, and read back here.
    #[serde(skip_serializing)]
    pub actor: Option<String>,
}

/// The sealing of the guards, or its end.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum SealChange {
    Sealed {
        rules: SealedRules,
        /// The keys to trust, beside the signer's and those of the seal before.
        #[serde(default)]
        trust: Vec<String>,
        /// The latest time at which any record that the signer had was written. A record that is
        /// later is under this seal, wherever it sorts.
        horizon: Instant,
    },
    Unsealed,
}

/// The guarding part of a config. Whatever can hold a secret is there only as a digest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SealedRules {
    /// It goes into each digest, so that no table of likely texts can reverse one.
    pub salt: String,
    pub channels: BTreeMap<ChannelName, SealedChannel>,
    pub queues: BTreeMap<QueueName, String>,
    pub notifiers: BTreeMap<NotifierName, String>,
    pub sync: Option<String>,
    /// The other keys of the top level, if any differs from its default.
    pub others: Option<String>,
    /// Whether it covers every setting. A seal without this covers only some of a queue's.
    #[serde(rename = "complete")]
    pub is_complete: bool,
}

/// One channel under a seal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SealedChannel {
    /// The keys of its table that differ from the defaults, and that hold no secret.
    pub settings: BTreeMap<String, serde_json::Value>,
    pub command: Option<String>,
    /// Its probes, `verify` and `deps`.
    pub checks: String,
}

impl SealedRules {
    /// The names of the parts in which the two differ.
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
        let (channels, queues) = (
            differing("channel", &self.channels, &other.channels),
            differing("queue", &self.queues, &other.queues),
        );
        [
            sync,
            channels,
            queues,
            differing("notify", &self.notifiers, &other.notifiers),
        ]
        .concat()
    }
}
