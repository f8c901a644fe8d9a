//! The names that records hold. Each kind of name has its own type, so that the compiler catches a mix-up.
//!
//! A short name needs no allocation, which matters when millions of records are replayed.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::ops::Deref;

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sys::digest;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(CompactString);

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, text: &str) -> bool {
                self.0 == text
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        /// Formats the name in quotes, like a string.
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name! {
    /// The name of one thing that gets deployed, as in `[channel.NAME]`.
    ChannelName
}

name! {
    /// The name of a queue of posts, as in `[queue.NAME]`.
    QueueName
}

name! {
    /// The name of a notifier, as in `[notify.NAME]`.
    NotifierName
}

name! {
    /// The id that ties together the receipts of one run. The caller may choose it.
    RunId
}

name! {
    /// What a run's work is about, such as a ticket. It comes from `--subject`.
    WorkSubject
}

name! {
    /// The id that a notice keeps however often it is sent.
    NoticeId
}

name! {
    /// A random token that makes a claim unique. Without it, two runners could write identical bytes, and each would
    /// mistake the other's claim for its own.
    ClaimId
}

impl RunId {
    /// An id that no other run has.
    pub fn fresh() -> Result<Self> {
        Ok(Self(format_compact!("r-{:016x}", digest::random()?)))
    }
}

impl ClaimId {
    /// A token that no other claim has.
    pub fn fresh() -> Result<Self> {
        Ok(Self(format_compact!("{:016x}", digest::random()?)))
    }
}

impl QueueName {
    /// The channel that holds the receipts of this queue's posts. It has the queue's name.
    pub fn channel(&self) -> ChannelName {
        ChannelName(self.0.clone())
    }
}
