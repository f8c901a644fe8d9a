//! How a receipt is laid out in the journal, including the fields that earlier releases stored in `meta`.
//!
//! No other module gives a key of `meta` any meaning.

use std::collections::BTreeMap;

use super::{Matching, PostKey, Receipt};
use crate::time::{self, UTC};

const JOB: &str = "job";
const POST_ID: &str = "postId";
const PLANNED_FOR: &str = "plannedFor";
const POSTED_AT: &str = "postedAt";
const MATCH_TEXT: &str = "matchText";

/// Declares [`Receipt`] from its parts, each written as `field: Type { fields }`.
///
/// A receipt is nested in the code and flat in the journal. Reading it through `#[serde(flatten)]` would buffer every
/// value, which doubles the time of a replay. So the macro also declares `FlatReceipt`, which has the fields of all the
/// parts side by side, and is what is deserialized. A field's key is its name in camel case, and may be absent.
macro_rules! receipt_parts {
    ($(
        $(#[$part_attribute:meta])*
        $part:ident: $Part:ident {
            $($(#[$attribute:meta])* pub $field:ident: $Type:ty,)*
        }
    )*) => {
        /// A record that one run of one channel started or ended. In the journal, its parts form one flat object.
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[serde(from = "FlatReceipt")]
        pub struct Receipt {
            pub channel: ChannelName,
            pub run: RunId,
            /// The attempt's number, from 1. Only `run` makes attempts, so other receipts have `None`.
            pub attempt: Option<u32>,
            pub status: Status,
            $(#[serde(flatten)] pub $part: $Part,)*
        }

        $(
            $(#[$part_attribute])*
            #[derive(Debug, Clone, Default, Serialize)]
            #[serde(rename_all = "camelCase")]
            pub struct $Part {
                $($(#[$attribute])* pub $field: $Type,)*
            }
        )*

        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct FlatReceipt {
            channel: ChannelName,
            run: RunId,
            attempt: Option<u32>,
            status: Status,
            $($($(#[$attribute])* #[serde(default)] $field: $Type,)*)*
        }

        impl From<FlatReceipt> for Receipt {
            fn from(flat: FlatReceipt) -> Self {
                let mut receipt = Self {
                    channel: flat.channel,
                    run: flat.run,
                    attempt: flat.attempt,
                    status: flat.status,
                    $($part: $Part { $($field: flat.$field,)* },)*
                };
                receipt.fill_from_meta();
                receipt
            }
        }
    };
}
pub(super) use receipt_parts;

/// The post that `meta` describes, in the keys that the first release and scripts written for it use. A `postId` with
/// neither `plannedFor` nor `postedAt` is only a user's note.
fn post_in(meta: &BTreeMap<String, String>) -> Option<Box<PostKey>> {
    let id = meta.get(POST_ID)?;
    let label = meta.get(PLANNED_FOR);
    label.or(meta.get(POSTED_AT))?;
    let label = label.and_then(|label| time::parse(label, UTC).ok());
    Some(Box::new(PostKey {
        id: id.clone(),
        label: label.map(|label| label.instant),
        matching: if meta.contains_key(MATCH_TEXT) {
            Matching::Text
        } else {
            Matching::Label
        },
        ..PostKey::default()
    }))
}

impl Receipt {
    /// Fills in the job and the post of a receipt that has them only in `meta`, as the first release wrote them.
    pub(super) fn fill_from_meta(&mut self) {
        if self.work.job.is_none() && self.attempt.is_some() {
            self.work.job = self.notes.meta.get(JOB).cloned();
        }
        if self.work.post.is_none() {
            self.work.post = post_in(&self.notes.meta);
        }
    }

    /// Sets a user's `--meta` pairs, and interprets them just as a later read from the journal will.
    pub fn set_meta(&mut self, meta: BTreeMap<String, String>) {
        self.work.post = post_in(&meta);
        self.notes.meta = meta;
    }
}
