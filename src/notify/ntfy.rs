//! An ntfy topic.

use url::Url;

use super::{Outgoing, message};
use crate::ledger::state::{Notice, NoticeKind, Topic};
use crate::model::Level;
use crate::sys::http::HttpPost;
use crate::sys::text::clip;

/// The maximum message size. ntfy turns a message of 4,096 bytes or more into an attachment.
const MOST_BYTES: usize = 4095;

/// The request that publishes a notice to an ntfy topic.
pub fn post(url: Url, login: Option<(String, String)>, notice: Outgoing<'_>) -> HttpPost {
    let priority = |notice: &Notice| match &notice.topic {
        Topic::Incident(incident) if notice.kind != NoticeKind::Resolved => {
            if incident.level == Level::Alert {
                "5"
            } else {
                "4"
            }
        }
        Topic::Incident(_) | Topic::Deploy(_) => "3",
    };
    let priority = notice.notices.iter().map(priority).fold("3", Ord::max);
    // An HTTP header must be ASCII. Replacing other characters loses nothing, because the body repeats the title.
    let title = message::title(notice)
        .replace(|c: char| !c.is_ascii(), "_")
        .replace("=?", "= ?");
    let mut headers = vec![
        ("Content-Type".into(), "text/plain; charset=utf-8".into()),
        ("Title".into(), title),
        ("Priority".into(), priority.into()),
    ];
    headers.extend(login);
    HttpPost {
        url,
        headers,
        body: clip(&message::text(notice), MOST_BYTES).into_owned(),
    }
}
