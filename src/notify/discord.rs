//! Discord's webhooks.

use serde_json::json;
use url::Url;

use super::markdown::{self, Mentions};
use super::{Outgoing, message, web};
use crate::sys::http::HttpPost;
use crate::sys::text::clip;

/// The maximum message size. Discord's limit counts characters, so the same number of bytes is always within it.
const MOST_BYTES: usize = 2000;

/// The request that shows a notice in a Discord channel.
pub fn post(mut url: Url, notice: Outgoing<'_>) -> HttpPost {
    // Without `wait=true`, Discord returns no error when it fails to save a message.
    let others: Vec<_> = url
        .query_pairs()
        .into_owned()
        .filter(|(key, _)| key != "wait")
        .collect();
    url.query_pairs_mut()
        .clear()
        .extend_pairs(others)
        .append_pair("wait", "true");
    let text = markdown::literal(&message::text(notice), Mentions::TurnedOff);
    web::json(
        url,
        &json!({ "content": clip(&text, MOST_BYTES), "allowed_mentions": { "parse": [] } }),
    )
}
