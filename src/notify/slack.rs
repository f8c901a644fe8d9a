//! Slack's incoming webhooks.

use std::time::Duration;

use serde_json::json;
use url::Url;

use super::{Outgoing, message, web};
use crate::sys::http::HttpPost;
use crate::sys::text::clip;

/// The pause between messages. Slack limits a webhook to one message per second.
pub const PACE: Duration = Duration::from_millis(1050);
const MOST_BYTES: usize = 3000;

/// The request that shows a notice in a Slack channel.
pub fn post(url: Url, notice: Outgoing<'_>) -> HttpPost {
    // An unescaped `<!channel>` would notify everyone in the channel.
    let text = clip(&message::text(notice), MOST_BYTES)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    web::json(url, &json!({ "text": text, "mrkdwn": false }))
}
