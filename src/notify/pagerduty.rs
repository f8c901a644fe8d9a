//! PagerDuty's Events API v2. An incident is one alert there, whose key is the incident's id.

use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use super::{Failure, Outgoing, message, web};
use crate::ledger::state::{Incident, NoticeKind, Topic};
use crate::model::Level;
use crate::sys::text::{clip, join, visible};

/// PagerDuty's limit counts characters, so the same number of bytes is always within it.
const MOST_SUMMARY: usize = 1024;
const MOST_NAME: usize = 255;
/// The most bytes of a notice's text. PagerDuty refuses an event of more than 512 KB.
const MOST_DETAILS: usize = 16 << 10;

/// Triggers, acknowledges or resolves the incident's alert. Repeating an event does no harm, since the key is the same.
pub fn send(
    url: &Url,
    routing_key: &str,
    notice: Outgoing<'_>,
    limit: Duration,
) -> Result<(), Failure> {
    let Topic::Incident(incident) = &notice.topic else {
        return Err("PagerDuty cannot be told of a deploy".to_owned().into());
    };
    let post = |mut event: Value| {
        event["routing_key"] = json!(routing_key);
        event["dedup_key"] = json!(incident.id);
        enqueue(url, routing_key, &event, limit)
    };
    // An acknowledged alert pages nobody, whatever triggers follow, but a trigger after a resolve opens a new one. If the
    // trigger is never sent, the notice is still owed, and both are sent again.
    if notice.ends_acknowledgement {
        post(json!({ "event_action": "resolve" }))?;
    }
    post(match notice.kind {
        NoticeKind::Acknowledged => json!({ "event_action": "acknowledge" }),
        NoticeKind::Resolved => json!({ "event_action": "resolve" }),
        _ => {
            json!({ "event_action": "trigger", "client": "kittyclaw", "payload": payload(notice, incident) })
        }
    })
}

fn enqueue(url: &Url, routing_key: &str, event: &Value, limit: Duration) -> Result<(), Failure> {
    let post = web::json(endpoint(url), event);
    let reply = web::post_patiently(&post, limit, web::retry_after)?;
    let wait = web::retry_after(&reply);
    let mut secrets = web::secrets_in(url, &post.headers);
    secrets.push(routing_key.to_owned());
    web::accepted(reply, wait, &post.url, secrets).map(drop)
}

/// A URL that names only a host, as that of another service region may, gets the API's usual path.
fn endpoint(url: &Url) -> Url {
    if url.path() == "/" {
        web::under(url, ["v2", "enqueue"])
    } else {
        url.clone()
    }
}

fn payload(notice: Outgoing<'_>, incident: &Incident) -> Value {
    // A text message or a phone call has only the summary, so the summary says what is wrong.
    let summary = format!("{}: {}", message::title(notice), visible(&incident.message));
    json!({
        "summary": clip(&summary, MOST_SUMMARY),
        "source": clip(notice.repository, MOST_NAME),
        "severity": if incident.level == Level::Alert { "critical" } else { "warning" },
        "component": clip(&incident.subject.to_string(), MOST_NAME),
        "class": clip(&join(&incident.reasons, ", "), MOST_NAME),
        "custom_details": { "text": clip(&message::body(notice), MOST_DETAILS) },
    })
}
